"""Writes a symbol's nodes: MXNet's own operators where they will do, and `_onnx` otherwise."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import dtype_flag, is_floating, uint64
from remx.core.errors import MXNetError, located
from remx.core.types import UNKNOWN, PartialType, Shape
from remx.formats.models import symbol_json
from remx.formats.models.symbol_json import GraphRecord, NodeRecord, Reference
from remx.formats.onnx.importing.converters import Step
from remx.formats.onnx.importing.deferred import OnnxNode
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.programs import Application, written
from remx.formats.onnx.importing.traced import (
    Deferred,
    OpenSize,
    Traced,
    common_shape,
    is_open,
    is_same,
)
from remx.formats.onnx.names import Names
from remx.graph.op import Op, find_op
from remx.graph.rules import place, refine_dtypes, refine_shapes
from remx.ops.primitives.basic import BroadcastTo, ReshapeTo
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.tensor.pointwise import Select


class Recorder(Folder):
    """A payload is a Reference into `nodes`, which also keeps the nodes of attempts that failed.

    In a symbol, a tensor of rank 0 may have the shape (1,).
    """

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[NodeRecord] = []
        self.parameters: dict[str, np.ndarray] = {}
        # New nodes are named after it.
        self.scope = ""
        self._names = Names(reserved)
        # The tensor that each node's output is.
        self._tensors: dict[Reference, Traced] = {}
        self._states: dict[int, tuple[Traced, Reference]] = {}

    def tensor(self, shape: Any, dtype: Any, source: Reference | None = None) -> Traced:
        """Its UNKNOWN dimensions become open sizes."""
        shape = shape and tuple(OpenSize() if dim is UNKNOWN else dim for dim in shape)
        x = Traced(self, shape, dtype, source)
        for axis, dim in enumerate(shape or ()):
            if is_open(dim) and dim.place is None:
                dim.place = x, axis
        if source is not None:
            self._tensors[source] = x
        return x

    def variable(self, name: str, shape: Any, dtype: Any, **attrs: str) -> Traced:
        self.nodes.append(NodeRecord(None, name, {"__dtype__": str(dtype_flag(dtype))} | attrs, []))
        return self.tensor(shape, dtype, (len(self.nodes) - 1, 0))

    def reference(self, x: Traced) -> Reference:
        if x.payload is None:
            x.payload = self._made(x).payload
        return x.payload

    def _made(self, x: Traced) -> Traced:
        if x.derivation is not None or x.size == 0:
            return self.copied(x, x.shape)
        if not x.is_constant:  # a converter has made it of open sizes
            raise Deferred
        if x.size > 1 or x.dtype == uint64 or (x.ndim and is_floating(x.dtype)):
            return self._parameter(x)
        op = _op("_full", shape=x.shape or (1,), dtype=x.dtype, value=x.value.item())
        return self._record(op, [], [x.shape])[0]

    def copied(self, x: Traced, shape: Any) -> Traced:
        """By an `_onnx` node. With the shape None, a scalar keeps its rank in every mode."""
        return self.deferred(Application(Step("Identity", 1, {}), [x]), [(shape, x.dtype)])[0]

    def _parameter(self, x: Traced) -> Traced:
        is_free = x.name and x.name not in self.parameters
        name = x.name if is_free else self._names.fresh(x.name or f"{self.scope}_constant")
        array = self.parameters[name] = np.atleast_1d(x.value)
        return self.variable(name, x.shape, x.dtype, __shape__=str(array.shape))

    def _state(self, x: Traced) -> Reference:
        """A variable cannot be both an argument and an auxiliary state."""
        if id(x) not in self._states:
            self._states[id(x)] = x, self._parameter(x).payload
        return self._states[id(x)][1]

    def deferred(
        self, node: Application, types: Sequence[Any], bodies: Sequence[GraphRecord] = ()
    ) -> list[Traced]:
        """Adds an `_onnx` node. `types` are its results' shapes and dtypes."""
        program, inputs = written(node)
        attrs = {
            "num_args": str(len(inputs)),
            "program": program,
            "input_dtypes": f"({','.join(x.dtype.name for x in inputs)})",
            "output_dtypes": f"({','.join(dtype.name for _, dtype in types)})",
            "scalar_inputs": str(tuple(i for i, x in enumerate(inputs) if x.shape == ())),
            "scalar_outputs": str(tuple(i for i, (shape, _) in enumerate(types) if shape == ())),
        }
        if bodies:
            graphs = [json.loads(symbol_json.dumps(body)) for body in bodies]
            attrs[symbol_json.SUBGRAPHS] = json.dumps(graphs)
        return self._added(OnnxNode.parse(attrs), attrs, list(map(self.reference, inputs)), types)

    def _added(self, op: Op, attrs: Any, sources: list[Reference], types: Any) -> list[Traced]:
        self.nodes.append(NodeRecord(op, self.scope, attrs, sources))
        return [self.tensor(x[0], x[1], (len(self.nodes) - 1, i)) for i, x in enumerate(types)]

    # --- operators ---

    def __getattr__(self, name: str) -> Callable[..., Any]:
        plain = super().__getattr__(name)

        def apply(*inputs: Traced, **attributes: Any) -> Any:
            if is_open(list(attributes.values())):
                raise Deferred
            return plain(*inputs, **attributes)

        return apply

    def emit(self, op: Any, inputs: Sequence[Traced]) -> list[Traced]:
        if type(op) is ReshapeTo:
            return self._reshaped(inputs[0], op.shape)
        if type(op) is BroadcastTo:
            return self._broadcast(inputs[0], op.shape)
        if type(op) is Select:
            return self._selected(*inputs)
        is_plain = op.names and not (op.internal or op.title().startswith(("_npi", "_npx")))
        has_scalar = not isinstance(op, Elementwise) and any(x.shape == () for x in inputs)
        if not is_plain or has_scalar or is_open(op.key) or is_open(op.scalars):
            raise Deferred
        try:
            return self._record(op, inputs, _output_shapes(op, [x.shape for x in inputs]))
        except MXNetError as error:
            raise located(error, place(op, [PartialType(*x.type) for x in inputs])) from None

    def _record(self, op: Op, inputs: Sequence[Traced], shapes: Sequence[Any]) -> list[Traced]:
        dtypes = refine_dtypes(op, [x.dtype for x in inputs], [None] * len(shapes))[1]
        attrs = {
            name: value.name if isinstance(value, np.dtype) else str(value)
            for name, attribute in op.attributes().items()
            if repr(value := getattr(op, name)) != repr(attribute.default) or name == op.variadic
        }
        sources = [
            self._state(x) if role in op.auxiliary else self.reference(x)
            for x, role in zip(inputs, op.input_names(), strict=True)
        ]
        return self._added(op, attrs, sources, list(zip(shapes, dtypes)))

    def _selected(self, condition: Traced, *choices: Traced) -> list[Traced]:
        shape, inputs = common_shape(*[x.shape for x in (condition, *choices)]), [condition]
        for x, other in (choices, choices[::-1]):
            is_number = x.is_constant and not x.ndim and is_floating(x.dtype)
            # Made of the other, a number has its dtype even after the model is cast.
            follows = is_number and other.value is None
            inputs.append(self.zeros_like(other) + float(x.value) if follows else x)
        return self._record(_op("where"), [x.broadcast_to(shape) for x in inputs], [shape])

    def _reshaped(self, x: Traced, shape: tuple[Any, ...]) -> list[Traced]:
        if any(is_same(dim, 0) for dim in shape):  # it would be read as a code
            raise Deferred
        kept = [i < x.ndim and dim is x.shape[i] for i, dim in enumerate(shape)]
        codes = [dim if not is_open(dim) else 0 if same else -1 for dim, same in zip(shape, kept)]
        if codes.count(-1) < 2:
            op = _op("Reshape", shape=codes or [1])
            _output_shapes(op, [x.shape or (1,)])
            return self._record(op, [x], [shape])
        for dim in filter(is_open, shape):
            if dim.place is not None and is_same(dim.place[0].shape, shape):
                return self._record(_op("reshape_like"), [x, dim.place[0]], [shape])
        raise Deferred

    def _broadcast(self, x: Traced, shape: tuple[Any, ...]) -> list[Traced]:
        if not x.ndim and x.is_constant and x.dtype != uint64:  # so that it is no parameter
            x = self.tensor((), x.dtype, self.reference(x))
        x = x.reshape((1,) * len(shape)) if not x.ndim else x
        while x.ndim < len(shape):
            x = self.expand_dims(x, axis=0)
        for axis, dim in enumerate(shape):
            if is_same(dim, x.shape[axis]):
                continue
            if not is_open((dim, x.shape[axis])) and dim > 0:
                op, inputs = _op("broadcast_axis", axis=axis, size=dim), [x]
            elif is_open(dim) and dim.place is not None:
                like, other = dim.place
                op, inputs = _op("broadcast_like", lhs_axes=axis, rhs_axes=other), [x, like]
            else:
                raise Deferred
            (x,) = self._record(op, inputs, [shape[: axis + 1] + x.shape[axis + 1 :]])
        return [x]

    # --- graphs ---

    def graphs(
        self, heads: Sequence[Sequence[Reference]], start: int = 0, formal: int = 0
    ) -> tuple[list[GraphRecord], list[Traced]]:
        """A graph for each list of heads, and what they capture, which is all before `start`.

        Bodies' variables are the `formal` nodes from `start` on, and then all that is captured.
        """
        owned, captured = [], {}
        for own in heads:
            live, positions = set(own), []
            for position in reversed(range(start + formal, len(self.nodes))):
                op, _, _, inputs = self.nodes[position]
                count = 1 if op is None else len(op.output_names())
                is_live = any((position, index) in live for index in range(count))
                if is_live and not (op is None and start):  # a body's parameters are its node's
                    live.update(inputs)
                    positions.append(position)
            owned.append(positions[::-1])
            inside = {*positions, *range(start, start + formal)}
            captured.update(dict.fromkeys(sorted(x for x in live if x[0] not in inside)))
        variables = [(position, 0) for position in range(start, start + formal)] + list(captured)
        records = [self._graph(variables, *pair) for pair in zip(owned, heads)]
        return records, [self._tensors[source] for source in captured]

    def _graph(
        self, variables: list[Reference], positions: list[int], heads: Sequence[Reference]
    ) -> GraphRecord:
        nodes = []
        for number, (position, _) in enumerate(variables):
            op, _, attrs, _ = self.nodes[position]
            nodes.append(NodeRecord(None, f"input{number}", attrs if op is None else {}, []))
        given = {source: (number, 0) for number, source in enumerate(variables)}
        numbers = {position: number for number, position in enumerate(positions, len(nodes))}

        def moved(sources: Sequence[Reference]) -> list[Reference]:
            return [given.get(source) or (numbers[source[0]], source[1]) for source in sources]

        own = [self.nodes[position] for position in positions]
        # Backwards, so that the node that gives an ONNX node's result has its name.
        names = [x.name if x.op is None else self._names.fresh(x.name) for x in reversed(own)]
        nodes += [x._replace(name=names.pop(), inputs=moved(x.inputs)) for x in own]
        return GraphRecord(nodes, moved(heads), False)


def _op(name: str, **attributes: Any) -> Op:
    return find_op(name).parse(attributes)


def _output_shapes(op: Op, shapes: Sequence[Shape]) -> Sequence[Any]:
    """Open sizes are followed through the operator's rules, unless those ask about them."""
    unknown = [None] * len(op.output_names())
    if isinstance(op, Elementwise):
        return [common_shape(*shapes)] * len(unknown)
    for followed in (slice(None), slice(-1), slice(1), slice(0)):
        given = [
            (*x[followed], *[UNKNOWN if is_open(dim) else dim for dim in x[len(x[followed]) :]])
            for x in shapes
        ]
        try:
            found = refine_shapes(op, given, unknown)[1]
        except Deferred:
            continue
        if None not in found:
            return found
    if op.title() == "batch_dot":  # as in MXNet, its rule waits for the matrices' sizes
        return [shapes[0][:-1] + shapes[1][-1:]]
    raise Deferred
