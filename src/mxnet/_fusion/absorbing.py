"""Moves the conversions that follow a quantized layer into it, so that int32 is never stored."""

from collections.abc import Callable, Sequence
from typing import Any

from mxnet._fusion.operators import Fused, FusedConvolution
from mxnet.symbol.editing import Readers, make_node, rebuilt, title_of
from mxnet.symbol.nodes import Output, SymbolNode
from remx.ops.quantization.layers import QuantizedAdd, QuantizedMultiply

RANGE_KEYS = ("min_calib_range", "max_calib_range")


def _changed(node: SymbolNode, attrs: dict[str, str]) -> SymbolNode:
    return make_node(title_of(node), node.name, attrs, node.inputs)


def absorb_conversions(heads: Sequence[Output]) -> list[Output]:
    readers = Readers(heads)

    def rule(node: SymbolNode, find: Callable[[Output], Output]) -> SymbolNode | None:
        title = title_of(node)
        if title not in ("_contrib_requantize", "_contrib_dequantize"):
            return None
        source, layer = node.inputs[0][0], find(node.inputs[0])[0]
        if readers.only(source) is not node:
            return None
        if title == "_contrib_dequantize":
            if title_of(layer) == "_contrib_requantize":  # one that is not calibrated
                if readers.only(source.inputs[0][0]) is not source:
                    return None
                layer = layer.inputs[0][0]
            # MXNet's convolution has no float output.
            if isinstance(layer.op, Fused | QuantizedMultiply) and not isinstance(
                layer.op, FusedConvolution
            ):
                attrs = {key: text for key, text in layer.attrs.items() if key not in RANGE_KEYS}
                return _changed(layer, attrs | {"enable_float_output": "True"})
        elif (
            isinstance(layer.op, Fused | QuantizedAdd | QuantizedMultiply)
            and RANGE_KEYS[0] in node.attrs
        ):
            return _changed(layer, layer.attrs | {key: node.attrs[key] for key in RANGE_KEYS})
        return None

    return _with_shared_ranges(rebuilt(heads, rule))


def _with_shared_ranges(heads: Sequence[Output]) -> list[Output]:
    """Convolutions that only feed one concatenation get its range, and so are rounded only once."""
    readers, ranges = Readers(heads), {}
    for node in readers.nodes:
        op: Any = node.op
        if title_of(node) == "_contrib_quantized_concat":
            parts: list[Any] = [source for source, _ in node.inputs[: op.num_args]]
            if all(
                isinstance(x.op, FusedConvolution) and x.op.calibrated and readers.only(x)
                for x in parts
            ):
                lows, highs = zip(*(part.op.calibrated for part in parts))
                ends = dict(zip(RANGE_KEYS, map(repr, (min(lows), max(highs)))))
                ranges.update(dict.fromkeys(parts, ends))

    def rule(node: SymbolNode, find: Callable[[Output], Output]) -> SymbolNode | None:
        if node not in ranges:
            return None
        inputs = list(map(find, node.inputs))
        return make_node(title_of(node), node.name, node.attrs | ranges[node], inputs)

    return rebuilt(heads, rule)
