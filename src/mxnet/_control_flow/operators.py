"""The control-flow nodes of a graph. Each holds bodies, which are compiled once and called in turn.

Everything that a body captures is an input of the node. The `*_locs` attributes, which are those of
MXNet's files, say which of the node's inputs are which of the body's.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from mxnet import autograd
from mxnet import ndarray as nd
from mxnet.context import cpu
from mxnet.ndarray.wrapping import wrapper_for
from mxnet.symbol.core import Symbol
from mxnet.symbol.inference import Interface
from mxnet.symbol.lowering import lower
from mxnet.symbol.serialization import from_json
from remx.core.cache import cached_property
from remx.core.dtypes import DType
from remx.core.errors import MXNetError
from remx.core.types import DENSE, UNKNOWN, Implied, Shape, Shapes, same_shape
from remx.graph.attributes import Ints
from remx.graph.gradient_storage import gradient_stypes, infer_gradient_stypes
from remx.graph.inference import infer_stypes
from remx.graph.ir import Value
from remx.graph.op import Mode
from remx.graph.rules import output_types
from remx.runtime.array import Array
from remx.runtime.autograd.aliasing import DETACHED
from remx.runtime.autograd.tape import live_entry
from remx.runtime.compiled import CompiledFunction
from remx.runtime.procedure import Procedure, tied_to
from remx.runtime.state import state

# The positions of inputs that get a gradient, each with the storage type of one of its terms.
Terms = set[tuple[int, str]]


class _Body:
    def __init__(self, text: str, sources: Sequence[int], mode: Mode) -> None:
        """`sources` gives the node's input for each of the body's."""
        self.symbol, self.sources, self.mode = Symbol(from_json(text)), sources, mode
        self.interface = Interface(self.symbol, mode.np_shape)
        self.inputs = list(self.interface.variables.values())
        if len(self.inputs) != len(sources):
            raise MXNetError(
                f"a body has {len(self.inputs)} inputs, but {len(sources)} are located"
            )

    @cached_property
    def function(self) -> CompiledFunction:
        return CompiledFunction(lower(self.symbol, self.mode), range(len(self.inputs)))

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        return self.function([arrays[i] for i in self.sources], wrapper_for(cpu()), state.recording)

    def infer(self, rule: str, facts: Sequence[Any]) -> tuple[dict[int, Any], list[Any]]:
        """What follows for the node's inputs, by position, and for the body's outputs."""
        known = {v: facts[i] for v, i in zip(self.inputs, self.sources) if facts[i] is not None}
        found = getattr(self.interface, rule)(known)
        inputs = {i: found[value] for value, i in zip(self.inputs, self.sources)}
        return inputs, [found[value] for value in self.interface.outputs]

    def _stypes(self, inputs: Sequence[str]) -> dict[Value, str]:
        given = {value: inputs[i] for value, i in zip(self.inputs, self.sources)}
        return infer_stypes(self.interface.graph, given)

    def output_stypes(self, inputs: Sequence[str]) -> list[str]:
        return list(map(self._stypes(inputs).__getitem__, self.interface.outputs))

    def gradient_terms(self, heads: Sequence[str], inputs: Sequence[str]) -> Terms:
        found = infer_gradient_stypes(self.interface.graph, self._stypes(inputs), heads)
        return {(i, found[value]) for value, i in zip(self.inputs, self.sources) if value in found}


class _ControlFlow(Procedure):
    # The bodies' JSON, as a JSON list.
    subgraphs: str
    num_args: int
    num_outputs: int
    training: bool = False

    def body_sources(self) -> Sequence[Ints]:
        raise NotImplementedError

    @cached_property
    def bodies(self) -> list[_Body]:
        texts, mode = (
            map(json.dumps, json.loads(self.subgraphs)),
            Mode(self.training, self.np_shape),
        )
        return [
            _Body(text, own, mode) for text, own in zip(texts, self.body_sources(), strict=True)
        ]

    def check(self) -> None:
        count = self.num_args - len(self.body_sources())
        located = {i for sources in self.body_sources() for i in sources}
        if (
            len(json.loads(self.subgraphs)) != len(self.body_sources())
            or count > len(located) + 1024
        ):
            raise MXNetError("its subgraphs do not match its attributes")
        if not located.issubset(range(count)) or len(self.bodies[-1].symbol) != self.num_outputs:
            raise MXNetError("its subgraphs do not match its inputs and outputs")

    def __repr__(self) -> str:
        return self.title()

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"data{i}" for i in range(self.num_args - len(self.body_sources())))

    def output_names(self) -> tuple[str, ...]:
        count = self.num_outputs
        return ("output",) if count == 1 else tuple(f"output{i}" for i in range(count))

    @property
    def own_dtype(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.input_names()

    @property
    def auxiliary(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(
            f"data{source}"
            for body in self.bodies
            for value, source in zip(body.inputs, body.sources)
            if value in body.interface.states
        )

    def dtypes(self, shared: None, *inputs: DType | None) -> Any:  # type: ignore[override]
        return self.bodies[-1].infer("dtypes", inputs)[1]

    def _inferred(self, inputs: Shapes) -> tuple[list[Shape | None], list[Shape | None]]:
        """The node's input shapes as the bodies refine them, and the last body's output shapes."""
        shapes = list(inputs)
        outputs: list[Shape | None] = []
        for body in self.bodies:
            found, outputs = body.infer("shapes", shapes)
            for position, shape in found.items():
                shapes[position] = same_shape(shapes[position], shape)
        return shapes, outputs

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        return dict(zip(self.input_names(), self._inferred(inputs)[0]))

    def gradient_terms(self, heads: Sequence[str], inputs: Sequence[str]) -> Terms:
        raise NotImplementedError

    def run(self, inputs: Sequence[Array], recording: bool, node: str) -> list[Array]:
        wrap = wrapper_for(cpu())
        with autograd.Scope(recording, self.training):
            results = self._run([wrap(x.tensor, live_entry(x) or DETACHED) for x in inputs])
        return tied_to(results, inputs) if recording else results

    def _run(self, arrays: list[Any]) -> list[Any]:
        raise NotImplementedError


@gradient_stypes.register(_ControlFlow)
def _from_bodies(op: _ControlFlow, heads: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """A gradient is sparse if all its terms are stored alike."""
    found: dict[int, str] = {}
    for position, stype in op.gradient_terms(heads, inputs):
        found[position] = DENSE if position in found else stype
    return [found.get(position, DENSE) for position in range(len(inputs))]


class _Loop(_ControlFlow):
    # How many outputs are stacked; the rest are the last states.
    num_out_data: int

    def state_positions(self) -> Sequence[int]:
        raise NotImplementedError

    def _inferred(self, inputs: Shapes) -> tuple[list[Shape | None], list[Shape | None]]:
        shapes, outputs = super()._inferred(inputs)
        for position, shape in zip(self.state_positions(), outputs[self.num_out_data :]):
            shapes[position] = same_shape(shapes[position], shape)  # a state keeps its shape
        return super()._inferred(shapes) if None in inputs else (shapes, outputs)

    def _later_stypes(self, inputs: Sequence[str]) -> list[str]:
        """The inputs' storage types after some steps. A state whose type keeps changing is dense."""

        def stepped(before: Sequence[str]) -> list[str]:
            states = self.bodies[-1].output_stypes(before)[self.num_out_data :]
            after = dict(zip(self.state_positions(), states))
            return [after.get(position, stype) for position, stype in enumerate(before)]

        once = stepped(inputs)
        return [a if a == b else DENSE for a, b in zip(once, stepped(once))]

    def stypes(self, *inputs: str) -> list[str]:
        later = self._later_stypes(inputs)
        return [DENSE] * self.num_out_data + [later[i] for i in self.state_positions()]

    def gradient_terms(self, heads: Sequence[str], inputs: Sequence[str]) -> Terms:
        body, stacked = self.bodies[-1], [DENSE] * self.num_out_data
        last = body.gradient_terms([*stacked, *heads[len(stacked) :]], self._later_stypes(inputs))
        by_position = dict(last)
        passed = [by_position.get(position, DENSE) for position in self.state_positions()]
        return last | body.gradient_terms([*stacked, *passed], inputs)

    def _stacked(self, length: int, outputs: Shapes) -> list[Shape | None]:
        stacked = [None if s is None else (length, *s) for s in outputs[: self.num_out_data]]
        return [*stacked, *outputs[self.num_out_data :]]

    def _step(self, arrays: list[Any], states: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        for position, value in zip(self.state_positions(), states):
            arrays[position] = value
        results = self.bodies[-1](arrays)
        return results[: self.num_out_data], results[self.num_out_data :]


class ForEach(_Loop):
    """Its inputs are the data, the states and then what the body captures."""

    names = ("_foreach",)
    in_state_locs: Ints
    in_data_locs: Ints
    remain_locs: Ints

    def body_sources(self) -> Sequence[Ints]:
        locations = self.in_data_locs + self.in_state_locs + self.remain_locs
        return [tuple(sorted(range(len(locations)), key=locations.__getitem__))]

    def state_positions(self) -> Sequence[int]:
        return range(len(self.in_data_locs), len(self.in_data_locs) + len(self.in_state_locs))

    def _items(self, inputs: Shapes) -> Iterator[Shape | None]:
        for position, shape in enumerate(inputs):
            if position >= len(self.in_data_locs) or shape is None:
                yield shape
            else:
                yield shape[1:] or (() if self.np_shape else (1,))

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        count, found = len(self.in_data_locs), self._inferred(list(self._items(inputs)))[0]
        length = next((shape[0] for shape in inputs[:count] if shape), UNKNOWN)
        for position, (given, item) in enumerate(zip(inputs[:count], found)):
            is_vector = item is None or (given is not None and len(given) == 1)
            found[position] = given if is_vector else (length, *(item or ()))
        return dict(zip(self.input_names(), found))

    def shapes(self, *inputs: Shape) -> Any:
        return self._stacked(inputs[0][0], self._inferred(list(self._items(inputs)))[1])

    def gradient_terms(self, heads: Sequence[str], inputs: Sequence[str]) -> Terms:
        of_data = {(position, DENSE) for position in range(len(self.in_data_locs))}
        return of_data | super().gradient_terms(heads, inputs)

    def _run(self, arrays: list[Any]) -> list[Any]:
        count = len(self.in_data_locs)

        def body(items: list[Any], states: list[Any]) -> Any:
            return self._step(items + arrays[count:], states)

        outputs, states = nd.contrib.foreach(
            body, arrays[:count], [arrays[i] for i in self.state_positions()]
        )
        return [*outputs, *states]


class WhileLoop(_Loop):
    names = ("_while_loop",)
    max_iterations: int
    cond_input_locs: Ints
    func_input_locs: Ints
    func_var_locs: Ints

    def body_sources(self) -> Sequence[Ints]:
        return self.cond_input_locs, self.func_input_locs

    def state_positions(self) -> Sequence[int]:
        return [self.func_input_locs[location] for location in self.func_var_locs]

    def shapes(self, *inputs: Shape) -> Any:
        return self._stacked(self.max_iterations, self._inferred(inputs)[1])

    def _run(self, arrays: list[Any]) -> list[Any]:
        def goes_on(*states: Any) -> Any:
            given = dict(zip(self.state_positions(), states))
            with autograd.pause(self.training):
                return self.bodies[0]([given.get(i, x) for i, x in enumerate(arrays)])[0]

        first = [arrays[position] for position in self.state_positions()]
        outputs, states = nd.contrib.while_loop(
            goes_on, lambda *states: self._step(list(arrays), states), first, self.max_iterations
        )
        if states is first:  # there was no step
            types = output_types(self, [array.tensor.type for array in arrays])
            outputs = [nd.zeros(t.shape, dtype=t.dtype) for t in types[: self.num_out_data]]
            states = list(map(nd.identity, first))
        return [*outputs, *states]


class Cond(_ControlFlow):
    names = ("_cond",)
    cond_input_locs: Ints
    then_input_locs: Ints
    else_input_locs: Ints

    def body_sources(self) -> Sequence[Ints]:
        return self.cond_input_locs, self.then_input_locs, self.else_input_locs

    def shapes(self, *inputs: Shape) -> Any:
        branches = (body.infer("shapes", inputs)[1] for body in self.bodies[1:])
        return [same_shape(*pair) for pair in zip(*branches, strict=True)]

    def stypes(self, *inputs: str) -> list[str]:
        """As in MXNet, the first branch decides how an executor stores the results."""
        return self.bodies[1].output_stypes(inputs)

    def gradient_terms(self, heads: Sequence[str], inputs: Sequence[str]) -> Terms:
        return {term for body in self.bodies[1:] for term in body.gradient_terms(heads, inputs)}

    def _run(self, arrays: list[Any]) -> list[Any]:
        with autograd.pause(self.training):
            is_true = bool(self.bodies[0](arrays)[0])
        return self.bodies[1 if is_true else 2](arrays)
