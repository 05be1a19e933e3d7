"""Replaces a graph's layers with quantized ones, and puts conversions between the two kinds."""

import itertools
import json
import math
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mxnet import ndarray as nd
from mxnet._fusion.absorbing import RANGE_KEYS
from mxnet._fusion.operators import Fused, FusedDense
from mxnet.symbol import Symbol
from mxnet.symbol.editing import make_node, rebuilt, title_of, with_inputs
from mxnet.symbol.nodes import Output, SymbolNode, ordered, output_names
from remx.core.errors import MXNetValueError
from remx.formats.symbol_json import SUBGRAPHS, is_annotation
from remx.ops.quantization.layers import QuantizedAdd, QuantizedMultiply

Range = tuple[float, float]

# Only these are quicker in int8. The others are worth it where they save a conversion.
_PRODUCTS = {"Convolution": "conv", "FullyConnected": "fully_connected"}
_OTHERS = {
    "Activation": "act",
    "BatchNorm": "batch_norm",
    "Concat": "concat",
    "Flatten": "flatten",
    "Pooling": "pooling",
    "Embedding": "embedding",
    "elemwise_add": "elemwise_add",
    "elemwise_mul": "elemwise_mul",
}
_WEIGHT_ROLES = ("weight", "bias")
_PREFIX, _STORED = "quantized_", ("_quantize", "_quantize_min", "_quantize_max")


@dataclass(frozen=True)
class Choices:
    dtype: str
    mode: str
    granularity: str
    excluded_names: Collection[str] = ()
    excluded_operators: Collection[str] = ()

    def __post_init__(self) -> None:
        options = {
            "quantized_dtype": (self.dtype, ("int8", "uint8", "auto")),
            "quantize_mode": (self.mode, ("smart", "full")),
            "quantize_granularity": (self.granularity, ("tensor-wise", "channel-wise")),
        }
        for name, (value, allowed) in options.items():
            if value not in allowed:
                raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")


def layers_in(node: SymbolNode) -> list[tuple[str, str]]:
    """The name and the operator of a node, and of each layer that was fused into it."""
    inner = json.loads(node.attrs[SUBGRAPHS])[0]["nodes"] if isinstance(node.op, Fused) else []
    return [
        (node.name, title_of(node)),
        *((x["name"], x["op"]) for x in inner if x["op"] != "null"),
    ]


def with_distinct_names(sym: Symbol, excluded: Collection[str] = ()) -> tuple[Symbol, list[str]]:
    """Ranges are kept by name, and a block that is called twice repeats its nodes' names. This
    numbers the repeats, so that each call gets its own range, and adds them to `excluded`."""
    nodes = ordered(sym._heads)
    reserved = {node.name for node in nodes}
    # Of the outputs: one of "a" is "a_output", and a variable may have that name too.
    taken = {node.name for node in nodes if node.op is None}
    numbers, excluded = itertools.count(1), list(excluded)

    def rule(node: SymbolNode, find: Callable[[Output], Output]) -> SymbolNode | None:
        if node.op is None:
            return None
        twin = with_inputs(node, list(map(find, node.inputs)))
        if not node.name or taken.intersection(output_names(twin.outputs())):
            while twin.name in reserved or taken.intersection(output_names(twin.outputs())):
                twin.name = f"{node.name}_call{next(numbers)}"
            if node.name in excluded:
                excluded.append(twin.name)
        taken.update(output_names(twin.outputs()))
        return twin

    return sym._like(rebuilt(sym._heads, rule)), excluded


def _has_quantized_form(op: Any) -> bool:
    if isinstance(op, Fused):
        return not op.quantized
    return op.title() in _PRODUCTS | _OTHERS and (
        getattr(op, "act_type", "relu") == "relu"
        and getattr(op, "pool_type", "max") in ("max", "avg")
        and not getattr(op, "output_mean_var", False)
    )


class _Quantizer:
    def __init__(self, choices: Choices, stored: Collection[str]) -> None:
        self.choices, self.stored = choices, stored
        # What each old output has become, in either form or both.
        self.reals: dict[Output, Output] = {}
        self.codes: dict[Output, tuple[Output, ...]] = {}
        self.weights: dict[Output, tuple[Output, ...]] = {}
        self.quantized: set[SymbolNode] = set()

    def real(self, output: Output) -> Output:
        if output not in self.reals:
            name = f"{output[0].name}_dequantize"
            self.reals[output] = make_node("_contrib_dequantize", name, {}, self.codes[output]), 0
        return self.reals[output]

    def _encoded(self, output: Output, dtype: str) -> tuple[Output, ...]:
        name, attrs = f"{output_names([output])[0]}_quantize", {"out_type": dtype}
        return make_node("_contrib_quantize_v2", name, attrs, [self.real(output)]).outputs()

    def coded(self, output: Output, role: str) -> tuple[Output, ...]:
        source = output[0]
        if role not in _WEIGHT_ROLES:
            if output not in self.codes:
                self.codes[output] = self._encoded(output, self.choices.dtype)
            return self.codes[output]
        if output not in self.weights and source.op is None and source.name in self.stored:
            self.weights[output] = tuple(
                (SymbolNode(None, source.name + x, {}), 0) for x in _STORED
            )
        elif output not in self.weights:
            self.weights[output] = self._encoded(output, "int8")
        return self.weights[output]

    def _is_chosen(self, node: SymbolNode) -> bool:
        choices = self.choices
        if node.op is None or not _has_quantized_form(node.op):
            return False
        for name, title in layers_in(node):
            if name in choices.excluded_names or title in choices.excluded_operators:
                return False
        if choices.mode == "full" or isinstance(node.op, Fused) or title_of(node) in _PRODUCTS:
            return True
        data = node.inputs[:1] if title_of(node) == "BatchNorm" else node.inputs
        return all(source in self.quantized for source, _ in data)

    def _quantized_node(self, node: SymbolNode) -> SymbolNode:
        title = title_of(node)
        attrs = {key: text for key, text in node.attrs.items() if not is_annotation(key)}
        if isinstance(node.op, Fused):
            attrs["quantized"] = "true"
            if isinstance(node.op, FusedDense) and self.choices.granularity == "channel-wise":
                attrs["channel_wise_quantize"] = "true"
        else:
            title = f"_contrib_quantized_{(_PRODUCTS | _OTHERS)[title]}"
            attrs = attrs if node.op and node.op.attributes() else {}
        new = make_node(title, _PREFIX + node.name, attrs, [])
        op: Any = new.op
        old = dict(zip(op.real_names(), node.inputs))
        codes = {role: self.coded(old[role], role) for role in op.coded_names()}
        first = [codes[role][0] if role in codes else self.real(x) for role, x in old.items()]
        new.inputs = (*first, *(end for _, *ends in codes.values() for end in ends))
        return new

    def add(self, node: SymbolNode) -> None:
        if not self._is_chosen(node):
            twin = with_inputs(node, list(map(self.real, node.inputs)))
            self.reals.update(zip(node.outputs(), twin.outputs()))
            return
        new = self._quantized_node(node)
        if (
            isinstance(new.op, Fused | QuantizedAdd | QuantizedMultiply)
            or title_of(node) in _PRODUCTS
        ):
            # A layer's result may be negative even if its data is not.
            attrs = {"out_type": "int8" if self.choices.dtype == "int8" else "auto"}
            new = make_node("_contrib_requantize", f"requantize_{node.name}", attrs, new.outputs())
        self.codes[node, 0] = new.outputs()
        self.quantized.add(node)


def quantized_symbol(sym: Symbol, choices: Choices, stored: Collection[str]) -> Symbol:
    """Weights among `stored` become int8 variables; others are quantized by the graph."""
    nodes = ordered(sym._heads)
    known = {name for node in nodes for name, _ in layers_in(node)}
    if unknown := sorted(set(choices.excluded_names) - known):
        warnings.warn(
            f"there is no layer to exclude by the name {', '.join(unknown)}", stacklevel=4
        )
    quantizer = _Quantizer(choices, stored)
    for node in nodes:
        quantizer.add(node)
    return sym._like(list(map(quantizer.real, sym._heads)))


def _watched_by(node: SymbolNode) -> str | None:
    """The output of the float graph whose range a node needs."""
    title = title_of(node)
    if title == "_contrib_quantize_v2":
        return node.name.removesuffix("_quantize")
    if title == "_contrib_requantize":
        return node.name.removeprefix("requantize_") + "_output"
    return (
        node.name.removeprefix(_PREFIX) + "_output"
        if title.endswith("quantized_batch_norm")
        else None
    )


def outputs_to_calibrate(qsym: Symbol) -> list[str]:
    nodes = [node for node in ordered(qsym._heads) if RANGE_KEYS[0] not in node.attrs]
    return list(dict.fromkeys(filter(None, map(_watched_by, nodes))))


def calibrated_symbol(qsym: Symbol, ranges: Mapping[str, Range]) -> Symbol:
    def rule(node: SymbolNode, find: Callable[[Output], Output]) -> SymbolNode | None:
        ends = ranges.get(_watched_by(node) or "")
        if ends is None:
            return None
        if not all(map(math.isfinite, ends)):
            raise MXNetValueError(f"the range of {_watched_by(node)} is not finite: {ends}")
        if node.attrs.get("out_type") == "uint8" and ends[0] < 0:
            advice = "which uint8 makes 0; quantized_dtype='auto' keeps them"
            warnings.warn(f"{_watched_by(node)} has negative values, {advice}", stacklevel=6)
        attrs = node.attrs | {key: repr(float(end)) for key, end in zip(RANGE_KEYS, ends)}
        return make_node(title_of(node), node.name, attrs, list(map(find, node.inputs)))

    return qsym._like(rebuilt(qsym._heads, rule))


def quantized_parameters(qsym: Symbol, params: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a quantized graph, from those of the float one."""
    found = {}
    for name in qsym.list_arguments():
        if name in params:
            found[name] = params[name]
        elif (original := name.removesuffix(_STORED[0])) in params:
            parts = nd.contrib.quantize_v2(params[original].as_nd_ndarray(), out_type="int8")
            found.update(zip((original + suffix for suffix in _STORED), parts))
    return found
