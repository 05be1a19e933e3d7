"""Infers a Symbol's shapes and dtypes, and translates them from and to the user's spelling."""

import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mxnet.symbol.attributes import internal_shape, user_shape
from mxnet.symbol.base import SymbolBase
from mxnet.symbol.composition import abridged
from mxnet.symbol.lowering import lower
from mxnet.symbol.nodes import ordered, split_variables
from remx.core.dtypes import DType, as_dtype, float32, user_dtype
from remx.core.errors import MXNetError
from remx.core.types import DENSE, PartialType, Shape, is_known
from remx.graph.inference import infer_dtypes, infer_shapes, infer_stypes, with_more_dtypes
from remx.graph.ir import Value
from remx.graph.op import Mode
from remx.runtime.state import state

# For the arguments, the outputs and the auxiliary states.
Inferred = tuple[Any, Any, Any]


class Interface:
    """A symbol lowered for prediction, with its inputs sorted into arguments and states."""

    def __init__(self, symbol: SymbolBase, np_shape: bool) -> None:
        self.np_shape = np_shape
        self.program = lower(symbol, Mode(training=False, np_shape=np_shape))
        self.graph = self.program.graph
        nodes = ordered(symbol._heads)
        # In the order of the Program's inputs.
        self.variables = dict(zip((node for node in nodes if node.op is None), self.graph.inputs))
        arguments, states = split_variables(nodes)
        self.arguments = [self.variables[node] for node in arguments]
        self.states = [self.variables[node] for node in states]
        self.outputs = self.graph.outputs[: self.program.result_count]

    def by_name(self, given: Mapping[str, Any]) -> dict[Value, Any]:
        return {
            value: given[value.name] for value in self.variables.values() if value.name in given
        }

    def shapes(self, known: Mapping[Value, Shape | None]) -> dict[Value, Shape | None]:
        """Every value's shape. One that is given overrides what its variable declares."""
        return infer_shapes(self.graph, {v: known.get(v, v.type.shape) for v in self.graph.inputs})

    def dtypes(self, known: Mapping[Value, DType | None]) -> dict[Value, DType | None]:
        return infer_dtypes(self.graph, {v: known.get(v, v.type.dtype) for v in self.graph.inputs})

    def complete(
        self,
        shapes: Mapping[Value, Shape | None],
        dtypes: Mapping[Value, DType | None],
        stypes: Mapping[Value, str],
    ) -> dict[Value, PartialType]:
        """The types to bind with. Inputs whose dtype nothing decides are float32."""
        found_shapes, found_dtypes = self.shapes(shapes), self.dtypes(dtypes)
        inputs = self.variables.values()
        missing = [value.name for value in inputs if not is_known(found_shapes[value])]
        if missing:
            raise MXNetError(f"cannot infer the shapes of {abridged(missing)}; give them by name")
        undecided = {value: float32 for value in inputs if found_dtypes[value] is None}
        if undecided:
            found_dtypes = with_more_dtypes(self.graph, found_dtypes, undecided)
        stored = {value: stypes.get(value) or value.type.stype or DENSE for value in inputs}
        found_stypes = infer_stypes(self.graph, stored)
        return {
            value: PartialType(found_shapes[value], found_dtypes[value], found_stypes[value])
            for value in (*inputs, *self.outputs)
        }


def given_shape(name: str, shape: Any, np_shape: bool) -> Shape | None:
    try:
        dims = tuple(map(operator.index, shape))
    except TypeError:
        raise TypeError(f"the shape of {name} must be a tuple of integers, not {shape!r}") from None
    return internal_shape(dims, np_shape)


def infer_shape(
    symbol: SymbolBase, partial: bool, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Inferred:
    np_shape = state.mode.np_shape
    interface = Interface(symbol, np_shape)
    given = _given(interface, args, kwargs)
    found = interface.shapes({v: given_shape(v.name, x, np_shape) for v, x in given.items()})
    return _report(interface, found, partial, "shape", is_known, lambda x: user_shape(x, np_shape))


def infer_type(
    symbol: SymbolBase, partial: bool, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Inferred:
    interface = Interface(symbol, state.mode.np_shape)
    found = interface.dtypes({v: as_dtype(x) for v, x in _given(interface, args, kwargs).items()})
    return _report(
        interface,
        found,
        partial,
        "type",
        lambda dtype: dtype is not None,
        lambda dtype: None if dtype is None else user_dtype(dtype),
    )


def _given(
    interface: Interface, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[Value, Any]:
    if args and kwargs:
        raise ValueError("give what is known either by position or by name, not both")
    names = [value.name for value in interface.variables.values()]
    if len(args) > len(interface.arguments) or not set(names).issuperset(kwargs):
        wrong = ", ".join(sorted(set(kwargs).difference(names))) or f"{len(args)} values"
        raise MXNetError(f"the symbol takes {abridged(names)}, but got {wrong}")
    given = interface.by_name(kwargs) | dict(zip(interface.arguments, args))
    return {value: fact for value, fact in given.items() if fact is not None}


def _report(
    interface: Interface,
    found: Mapping[Value, Any],
    partial: bool,
    what: str,
    is_complete: Callable[[Any], bool],
    spell: Callable[[Any], Any],
) -> Inferred:
    groups = interface.arguments, interface.outputs, interface.states
    missing = [v for group in groups for v in group if not is_complete(found[v])]
    if missing and not partial:
        listed = abridged([f"{value.name}: {spell(found[value])}" for value in missing])
        warnings.warn(f"Cannot decide {what} for {listed}", stacklevel=4)
        return None, None, None
    arguments, outputs, states = ([spell(found[value]) for value in group] for group in groups)
    return arguments, outputs, states
