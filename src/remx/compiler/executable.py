"""A typed graph made runnable: on a Plan for each set of input layouts, or on NumPy alone."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from remx.backends import selection
from remx.compiler.events import UnplannedNode
from remx.compiler.passes.batching import Parts, split_batch
from remx.compiler.passes.folding import NotFoldableError
from remx.compiler.passes.rows import move_slices
from remx.compiler.passes.strides import move_strides
from remx.compiler.passes.tidying import inline_compositions
from remx.compiler.pipeline import Optimized, fuse, make_plan, to_primitives
from remx.compiler.plan.parts import run_in_parts
from remx.compiler.plan.plan import Plan
from remx.compiler.plan.snapshot import SameWeights, prepare_all
from remx.compiler.plan.steps import Origin
from remx.core.cache import cached_property
from remx.core.errors import MXNetError
from remx.core.layout import Strides, channels_last, row_major
from remx.core.memory import empty
from remx.core.observers import observed, observers
from remx.core.quiet import quietly
from remx.core.sizes.guarded import Guarded, GuardedByKey, formula, trace_of
from remx.core.sizes.symbols import is_symbolic
from remx.core.sizes.trace import Sizes, Trace
from remx.core.tensor import Tensor, is_large_weight
from remx.core.types import Shape
from remx.graph.evaluate import Evaluator, Kernel, owned, owned_results
from remx.graph.ir import Graph, Node, Value

T = TypeVar("T")


def trace_of_inputs(graph: Graph) -> Trace | None:
    return trace_of([value.type.shape for value in graph.inputs])


class ByLayout(Generic[T]):
    """Calls `make(strides, *arguments)` for each mix of row-major and channels-last inputs that
    turns up."""

    def __init__(self, inputs: Sequence[Value], make: Callable[..., T], *arguments: Any) -> None:
        shapes = [value.type.shape for value in inputs]
        self._ambiguous = [
            i
            for i, s in enumerate(shapes)
            if len(s) > 2 and (is_symbolic(s) or channels_last(s) != row_major(s))
        ]

        def for_layout(last: tuple[int, ...], shapes: Sequence[Shape], *arguments: Any) -> T:
            strides = [(channels_last if i in last else row_major)(s) for i, s in enumerate(shapes)]
            return make(strides, *arguments)

        self._made = GuardedByKey(trace_of(shapes), for_layout, shapes, *arguments)

    def find(self, arrays: Sequence[np.ndarray], sizes: Sizes = ()) -> T:
        last = tuple([i for i in self._ambiguous if not arrays[i].flags.c_contiguous])
        return self._made.find(last, sizes)


def result_strides(results: Sequence[Value], any_layout: bool) -> list[Strides | None]:
    return [None if any_layout else row_major(value.type.shape) for value in results]


def has_channels_last(inputs: Sequence[Value], strides: Sequence[Strides]) -> bool:
    """A caller that passes such arrays is probably between layers, and can take them back."""
    return any(own != row_major(value.type.shape) for value, own in zip(inputs, strides))


class Interpreted:
    """NumPy kernels only, and no rewrites."""

    def __init__(self, graph: Graph) -> None:
        self.graph = inline_compositions(graph)
        self.evaluator = Evaluator(self.graph)
        self._types = [value.type for value in graph.outputs]

    def run(
        self,
        tensors: Sequence[Tensor],
        extra: Sequence[np.ndarray] = (),
        same: SameWeights | None = None,
        sizes: Sizes = (),
    ) -> list[np.ndarray]:
        arrays = [*map(Tensor.read, tensors), *extra]
        evaluator = self._observed_evaluator if observers else self.evaluator
        results = quietly(evaluator.run, arrays.copy())
        if len(results) == 1:
            return [owned(results[0], self._types[0], arrays)]
        return owned_results(results, self._types, arrays)

    @cached_property
    def _observed_evaluator(self) -> Evaluator:
        graph = self.graph

        def wrap(node: Node, kernel: Kernel) -> Kernel:
            return lambda *arrays: observed(UnplannedNode(node, graph), kernel)(*arrays)

        return Evaluator(graph, wrap)


class _Piece(NamedTuple):
    optimized: Optimized
    origin: Origin | None

    def plan(self, inputs: Sequence[Strides], results: Sequence[Strides | None]) -> Plan:
        plan = make_plan(self.optimized, inputs, results)[0]
        plan.origin = self.origin
        return plan


def _plans(
    strides: list[Strides], pieces: Sequence[_Piece], parts: Parts | None
) -> tuple[Plan, ...]:
    """One; or that of the parts, and that of the rest."""
    graph = pieces[0].optimized.graph
    if parts is None or parts.rest is None:
        is_between_layers = parts is None and has_channels_last(graph.inputs, strides)
        any_layout = pieces[0].origin is None or is_between_layers
        return (pieces[0].plan(strides, result_strides(graph.outputs, any_layout)),)
    given, taken = (channels_last(v.type.shape) for v in (graph.outputs[0], parts.rest.inputs[-1]))
    results = result_strides(parts.rest.outputs, any_layout=False)
    return pieces[0].plan(strides, [given]), pieces[1].plan([*strides, taken], results)


class Planned:
    def __init__(self, graph: Graph, weights: frozenset[int], eager: bool) -> None:
        trace = trace_of_inputs(graph)
        self._unfolded = Guarded(trace, Planned, graph, frozenset(), eager)
        source, graph = graph, move_slices(move_strides(to_primitives(graph, weights)))
        parts = None if eager else split_batch(graph, weights)
        graphs, self._parts = [graph], None
        if parts is not None:
            graphs, made = [parts.graph], [value.type[:2] for value in graph.outputs]
            if parts.rest is not None:
                shape, dtype, _ = parts.rest.inputs[-1].type
                graphs, made = [*graphs, parts.rest], [(shape, dtype, channels_last(shape))]
            self._parts = formula(trace, (made, parts.size, parts.positions))
        self._large = {
            i for i in weights if not eager and is_large_weight(graph.inputs[i].type.nbytes)
        }
        pieces = [_Piece(fuse(x, weights), None if eager else Origin(source, x)) for x in graphs]
        self.plans = ByLayout(graphs[0].inputs, _plans, pieces, parts)

    def run(
        self,
        tensors: Sequence[Tensor],
        extra: Sequence[np.ndarray] = (),
        same: SameWeights | None = None,
        sizes: Sizes = (),
    ) -> list[np.ndarray]:
        try:
            return self._run(tensors, extra, same, sizes)
        except MXNetError as error:
            if not isinstance(error.__cause__, NotFoldableError):
                raise
        return self._unfolded.find(sizes).run(tensors, extra, None, sizes)

    def _arrays(self, tensors: Sequence[Tensor]) -> Iterable[np.ndarray]:
        """Large weights stay UNREAD. Those that a plan only packs then need no other form."""
        if not self._large or observers:
            return map(Tensor.read, tensors)
        return (x.peek() if i in self._large else x.read() for i, x in enumerate(tensors))

    def _run(
        self,
        tensors: Sequence[Tensor],
        extra: Sequence[np.ndarray],
        same: SameWeights | None,
        sizes: Sizes,
    ) -> list[np.ndarray]:
        snapshot = None if same is None else same.snapshot(tensors)
        if same is None or snapshot is None:
            arrays = [*self._arrays(tensors), *extra]
            plans = self.plans.find(arrays, sizes)
            derived = prepare_all(plans, tensors, arrays)
        else:
            given = {position: tensors[position].read() for position in same.arguments}
            key = (sizes, *[array.flags.c_contiguous for array in given.values()])
            findings = snapshot.findings(self)
            if (found := findings.get(key)) is None:
                plans = self.plans.find(snapshot.arrays_with(given), sizes)
                known = findings.get(plans) or (plans, *snapshot.operands_of(plans, tensors))
                found = findings.put(key, findings.put(plans, known))
            plans, derived, weights = found
            arrays = list(map(Tensor.read, tensors)) if observers else weights.copy()
            for position, array in given.items():
                arrays[position] = array
        binding = plans[0].bind(sizes)
        if self._parts is None:
            return plans[0].run(arrays, derived[0], binding)
        made, size, positions = self._parts(sizes)
        outputs = [empty(*description) for description in made]
        run_in_parts(plans[0], (arrays, outputs), derived[0], binding, size, positions)
        if len(plans) == 1:
            return outputs
        return plans[1].run([*arrays, *outputs], derived[1], plans[1].bind(sizes))


def is_accelerated(graph: Graph) -> bool:
    values = (value for node in graph.nodes for value in node.inputs + node.outputs)
    return any(selection.is_loadable(v.type) for v in values) and selection.has_backend()
