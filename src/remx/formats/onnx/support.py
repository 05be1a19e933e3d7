"""Lists the operators that can be exported."""

from remx.formats.onnx import to_onnx  # noqa: F401
from remx.formats.onnx.exporter import is_supported
from remx.graph.op import registry

# Compositions and formulas with a part that ONNX lacks.
_INCOMPLETE: frozenset[str] = frozenset()


def supported_operators() -> list[str]:
    return sorted(
        name
        for name, kind in registry.items()
        if is_supported(kind) and not kind.internal and kind.title() not in _INCOMPLETE
    )
