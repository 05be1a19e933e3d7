"""What keeps a quantized model's products on the int8 kernels."""

from typing import Any

_VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def coded_factors(graph: Any) -> set[str]:
    """The names of the weights' codes in products whose data is dequantized too."""
    codes: dict[str, str] = {}
    found = set()
    for node in graph.node:
        first, second = [*node.input, "", ""][:2]
        if node.op_type == "DequantizeLinear":
            codes.update(dict.fromkeys(node.output, first))
        elif node.op_type in _VIEWS and first in codes:
            codes.update(dict.fromkeys(node.output, codes[first]))
        elif node.op_type in ("Conv", "Gemm", "MatMul") and first in codes and second in codes:
            found.add(codes[second])
    return found
