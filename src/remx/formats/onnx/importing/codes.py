"""What keeps a quantized model's products on the int8 kernels."""

from collections.abc import Sequence
from typing import Any

from remx.formats.onnx.importing.traced import Traced

# By operator, the position of its last input, which is a zero point.
_LAST_ZERO_POINT = {"DequantizeLinear": 2, "MatMulInteger": 3}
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


def without_zeros(kind: str, inputs: Sequence[Traced | None]) -> list[Any]:
    """Drops a last zero point that is all 0. As a parameter, every call would subtract it."""
    last = _LAST_ZERO_POINT.get(kind, len(inputs))
    is_idle = all(x is None or (x.is_constant and not x.value.any()) for x in inputs[last:])
    return list(inputs[:last] if is_idle else inputs)
