"""Compiles one eager call, or its gradient. Calls that differ in sizes and numbers share plans."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends.selection import fuses_in_loop, is_acceleratable, is_loadable
from remx.compiler.executable import Interpreted, Planned
from remx.compiler.function import Specialization, Specializer, signature
from remx.core.cache import LRU
from remx.core.dtypes import float32, float64, int32, int64
from remx.core.quiet import quietly
from remx.core.settings import settings
from remx.core.sizes.symbols import symbols_in
from remx.core.sizes.trace import Sizes
from remx.core.tensor import Tensor
from remx.core.types import TensorType
from remx.graph.builder import GraphBuilder
from remx.graph.differentiate import trace_pullback
from remx.graph.ir import Graph, Node, Value
from remx.graph.numbers import split_numbers, with_numbers
from remx.graph.op import Op
from remx.ops.primitives.basic import BroadcastTo, Cast
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.fused import ScalarsAsInputs, Subgraph
from remx.ops.tensor.broadcasting import Repeat, Tile
from remx.ops.tensor.matmul import FullyConnected

# Below this many elements, NumPy has finished before a Plan has started.
_LARGE = 1 << 14
_TINY = 256

_specializers: LRU[Specializer] = LRU(1024)
_NOTHING = np.empty((0, 0), float32)


def is_worth_planning(op: Op, types: Sequence[TensorType]) -> bool:
    sizes = [type_.size for type_ in types if is_acceleratable(type_)]
    if not settings.accelerate:
        return False
    if isinstance(op, Elementwise) and op.is_special and 16 * max(sizes, default=0) >= _LARGE:
        return _is_loop(op, types)
    if not sizes and (op.strided or isinstance(op, Repeat | Tile)):
        return types[0].dtype in (int32, int64) and types[-1].size >= 4 * _LARGE
    if not sizes or (isinstance(op, Elementwise) and types[0].dtype == float64):
        # In these NumPy keeps pace with one thread, so there must be enough for several.
        return any(type_.nbytes >= 64 * _LARGE for type_ in types) and _is_loop(op, types)
    if op.heavy or max(sizes) < _LARGE:
        return op.heavy and (max(sizes) > _TINY or not op.one_numpy_call)
    if isinstance(op, Cast) or (isinstance(op, Elementwise) and op.scalars):
        return _is_loop(op, types)
    return op.defines("expand") or op.memory_bound or op.strided


def _is_loop(op: Op, types: Sequence[TensorType]) -> bool:
    return all(map(is_loadable, types)) and fuses_in_loop(op, [type_.dtype for type_ in types])


class _Compiled(NamedTuple):
    executable: Interpreted | Planned
    sizes: Sizes = ()
    # For the inputs that the graph has after the caller's.
    extra: Sequence[np.ndarray] = ()


class SingleOperator:
    """Runs an operator that is either worth planning or has no NumPy kernel of its own."""

    def __init__(self, op: Op, types: Sequence[TensorType], planned: bool) -> None:
        self._types, self.planned = types, planned
        self._has_scalars = bool(op.scalars)
        self._by_scalars: LRU[_Compiled] = LRU(4)
        self._latest: tuple[Any, Any, Any] = None, None, None
        # A learning rate changes at every step, and as an input it costs not even a new binding.
        self._passes_scalars = (
            planned
            and self._has_scalars
            and isinstance(op, Elementwise)
            and {type_.dtype for type_ in types} in ({float32}, {float64})
        )

    def run(self, op: Op, inputs: Sequence[Tensor]) -> list[np.ndarray]:
        latest, scalars, found = self._latest
        if op is not latest:
            own = op.scalars if self._has_scalars else ()
            if own != scalars:
                found = self._for_scalars(op, own)
            self._latest = op, own, found
        executable, sizes, extra = found
        return executable.run(inputs, extra, None, sizes)

    def _for_scalars(self, op: Op, scalars: tuple[float, ...]) -> _Compiled:
        key = () if self._passes_scalars else scalars
        found = self._by_scalars.get(key) or self._by_scalars.put(key, self._compile(op))
        if not self._passes_scalars:
            return found
        row = quietly(np.array, scalars, self._types[0].dtype)
        return _Compiled(found.executable, found.sizes, [row[i, ...] for i in range(len(row))])

    def _compile(self, op: Op) -> _Compiled:
        types = list(self._types)
        if not self.planned:
            return _Compiled(Interpreted(_one_node(op, types)))
        if self._passes_scalars:
            assert isinstance(op, Elementwise)
            types += [TensorType((), types[0].dtype)] * len(op.scalars)
            op = ScalarsAsInputs(op=op.with_scalars(*[None] * len(op.scalars)))
        # A few rows gain nothing from a packed copy of a dense layer's weight.
        is_thin = isinstance(op, FullyConnected) and types[0].size < 16 * types[1].shape[1]
        names = op.input_names() if op.weight_inputs and not op.updates() and not is_thin else ()
        weights = frozenset(i for i, name in enumerate(names) if name in op.weight_inputs)
        found = _specialized(_one_node, op, types, weights)
        extra = [_NOTHING] * (len(found.typed.graph.inputs) - len(types))
        return _Compiled(found.inference, found.sizes, extra)


def _one_node(op: Op, types: Sequence[TensorType]) -> Graph:
    F = GraphBuilder()
    return F.finish(F.all(op, *map(F.input, types)))


class _GradientGraph(Graph):
    def __init__(self, op: Op, types: Sequence[TensorType], *flags: Any) -> None:
        graph, self.operands, self.positions = trace_pullback(op, types, *flags)
        super().__init__(graph.inputs, graph.nodes, graph.outputs)


class SingleGradient:
    """An operator's whole gradient. The arguments, `operands` and `positions` are a Pullback's."""

    def __init__(
        self,
        op: Op,
        types: Sequence[TensorType],
        wanted: Sequence[bool],
        arrived: Sequence[bool],
        uniform: Sequence[TensorType] = (),
    ) -> None:
        """`uniform` has the heads' types, if one number stands for each."""
        flags = (*wanted,), (*arrived,), bool(uniform)
        self._found = _specialized(_GradientGraph, op, types, frozenset(), *flags)
        self._graph = graph = self._found.typed.graph
        assert isinstance(graph, _GradientGraph)
        self.operands, self.positions = graph.operands, graph.positions
        self.output_types, self._uniform = self._found.output_types, uniform
        steps = [i for i, x in enumerate(graph.nodes) if not (uniform and _repeats_input(graph, x))]
        # Step by step, a composition's gradient would first run its forward pass again.
        is_several = len(steps) > 1 or not op.defines("gradient")
        self._only_step = None if is_several or not steps else steps[0]
        # As an eager call, a single step can keep its weights packed.
        is_quicker = is_several or any(not graph.nodes[i].op.weight_inputs for i in steps)
        self.is_worth_running_whole = is_quicker and bool(graph.outputs)
        self._compiled: _Compiled | None = None

    def run(self, inputs: Sequence[Tensor]) -> list[np.ndarray]:
        if self._compiled is None:
            found, types = self._found, [tensor.type for tensor in inputs]
            if self._only_step is None:
                whole = (*types, *self._uniform, *self.output_types)
                planned = is_worth_planning(Subgraph(body=self._graph), whole)
            else:
                node = found.graph.nodes[self._only_step]
                planned = is_worth_planning(node.op, [x.type for x in node.inputs + node.outputs])
            empties = [_NOTHING] * (len(self._graph.inputs) - len(types))
            executable = found.inference if planned else Interpreted(found.graph)
            self._compiled = _Compiled(executable, found.sizes, empties)
        executable, sizes, extra = self._compiled
        return executable.run(inputs, extra, None, sizes)


def _repeats_input(graph: Graph, node: Node) -> bool:
    return isinstance(node.op, BroadcastTo) and node.inputs[0] not in graph.producers


def _specialized(
    build: Callable[..., Graph],
    op: Op,
    types: Sequence[TensorType],
    weights: frozenset[int],
    *arguments: Hashable,
) -> Specialization:
    """`build(op, types, *arguments)`. The operator's numbers vary as if they were one more shape."""
    template, numbers = split_numbers(op)
    shared_weights = [types[position].shape for position in weights]
    key = build, template, signature(types), arguments, *shared_weights
    types = [*types, TensorType(numbers, float32)]

    def typed(types: Sequence[TensorType]) -> Graph:
        graph = build(with_numbers(template, types[-1].shape), types[:-1], *arguments)
        if not symbols_in([value.type for value in graph.inputs]):
            # Passes find the trace in the inputs' shapes, so an empty input has to carry it.
            sizes: list[Any] = symbols_in(types)[:1]
            graph.inputs += tuple([Value(TensorType((size, 0), float32)) for size in sizes])
        return graph

    specializer = _specializers.get(key) or _specializers.put(
        key, Specializer(typed, types, weights, eager=True)
    )
    return specializer(types)
