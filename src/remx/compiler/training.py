"""A forward pass that keeps values, and the backward pass that uses them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends.selection import fuses_in_loop
from remx.compiler.executable import ByLayout, Interpreted, has_channels_last, result_strides
from remx.compiler.passes.attention import fuse_attention, unstored_values
from remx.compiler.passes.loops import loop_test
from remx.compiler.passes.recompute import split_kept
from remx.compiler.passes.tidying import inline_compositions, share_common, share_weight_views
from remx.compiler.pipeline import Optimized, fuse, make_plan, to_primitives
from remx.compiler.plan.plan import OnOutput, Plan
from remx.compiler.plan.steps import Place
from remx.core.cache import LRU
from remx.core.layout import Strides
from remx.core.memory import allocate
from remx.core.sizes.guarded import GuardedByKey
from remx.core.sizes.trace import Sizes
from remx.core.tensor import Tensor
from remx.graph.builder import GraphBuilder
from remx.graph.differentiate import backpropagate
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import Rewriter, rewrite
from remx.graph.shared_weights import SharedWeights
from remx.ops.primitives.elementwise import Elementwise

_SETS_OF_HEADS = 8


class Passes(NamedTuple):
    """`forward` gives its results and then the values that `backward` takes before the heads."""

    forward: Graph
    backward: Graph
    result_count: int
    # The inputs whose gradients `backward` gives; the others' are zero or unwanted.
    gradient_positions: list[int]


def differentiate(graph: Graph, wanted: Sequence[bool], differentiable: int) -> Passes:
    F, graph = GraphBuilder(), share_weight_views(graph)
    heads = [F.input(value.type) for value in graph.outputs[:differentiable]]
    operands = {value: F.operand(value) for value in graph.values}
    found = backpropagate(F, graph, operands, heads, wanted, SharedWeights(F, graph, heads))
    gradients = F.finish([gradient for gradient in found if gradient is not None])
    read = [value for node in gradients.nodes for value in node.inputs] + list(gradients.outputs)
    kept = list(dict.fromkeys(value for value in read if value in operands))
    return Passes(
        Graph(graph.inputs, graph.nodes, [*graph.outputs, *kept]),
        Graph([*kept, *gradients.inputs], gradients.nodes, gradients.outputs),
        len(graph.outputs),
        [position for position, gradient in enumerate(found) if gradient is not None],
    )


def _silenced(backward: Graph, count: int, unused: Sequence[int]) -> set[Value]:
    """The last `count` inputs are heads. These values follow from unused ones, and from no other."""
    heads = backward.inputs[-count:]
    silent = {heads[position] for position in unused}
    live = set(heads) - silent
    for node in backward.nodes:
        if node.op.collective or not live.isdisjoint(node.inputs):
            live.update(node.outputs)
        elif not silent.isdisjoint(node.inputs):
            silent.update(node.outputs)
    return silent


def _without_heads(backward: Graph, count: int, unused: Sequence[int]) -> Graph:
    """What is silenced is zero, and is not computed: zeros would make NaN of an infinite derivative."""
    if not unused:
        return backward
    silent = _silenced(backward, count, unused)

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        if node.outputs[0] not in silent:
            return None
        return [F.constant(0, *value.type[:2]) for value in node.outputs]

    return rewrite(backward, rule)


class _Training:
    def __init__(self, passes: Passes) -> None:
        self.gradient_positions, self._gradients = passes.gradient_positions, passes.backward
        self._unreached: LRU[frozenset[int]] = LRU(_SETS_OF_HEADS)

    def reads_head(self, count: int, position: int) -> bool:
        """Of `count` heads. A loss's is not read, and may be as large as a language model's scores."""
        return self._gradients.inputs[position - count] in self._gradients.read_counts

    def unreached(self, count: int, unused: tuple[int, ...]) -> frozenset[int]:
        """The inputs that get no gradient at all without these of the `count` heads."""
        if (found := self._unreached.get(unused)) is None:
            silent = _silenced(self._gradients, count, unused)
            pairs = zip(self.gradient_positions, self._gradients.outputs)
            found = self._unreached.put(unused, frozenset(i for i, v in pairs if v in silent))
        return found


class InterpretedTraining(_Training):
    """NumPy kernels only, and no rewrites."""

    def __init__(self, passes: Passes) -> None:
        super().__init__(passes)
        self._result_count = passes.result_count
        forward, backward = map(inline_compositions, passes[:2])
        graphs = split_kept(forward, backward, passes.result_count, lambda _: False)
        self._forward, self._backward = Interpreted(graphs[0]), graphs[1]
        self._backwards: LRU[Interpreted] = LRU(_SETS_OF_HEADS)

    def forward(self, inputs: Sequence[Tensor], sizes: Sizes) -> tuple[list[np.ndarray], Any]:
        results = self._forward.run(inputs)
        return results[: self._result_count], results[self._result_count :]

    def backward(
        self,
        inputs: Sequence[Tensor],
        kept: Any,
        heads: Sequence[Tensor],
        unused: tuple[int, ...],
        on_gradient: OnOutput | None = None,
        is_last: bool = False,
    ) -> list[Any]:
        backward = self._backwards.get(unused) or self._backwards.put(
            unused, Interpreted(_without_heads(self._backward, len(heads), unused))
        )
        return backward.run(inputs, [*kept, *map(Tensor.read, heads)])


def _plan_backward(
    given: list[Strides],
    backward: Optimized,
    kept: Sequence[Place],
    count: int,
    positions: list[int],
    consumes: bool,
) -> Plan:
    # A gradient is laid out like its input, so an update reads both in step.
    results = [given[position] for position in positions]
    return make_plan(backward, [*given[:count], *kept, *given[count:]], results, consumes)[0]


def _backward_plans(
    key: tuple[Sequence[int], bool],
    graph: Graph,
    kept: Sequence[Place],
    count: int,
    positions: list[int],
) -> ByLayout[Plan]:
    """The graph takes `count` inputs of the forward one, then the kept values, then the heads."""
    unused, consumes = key
    originals, heads = graph.inputs[:count], graph.inputs[count + len(kept) :]
    backward = fuse(_without_heads(graph, len(heads), unused))
    return ByLayout(
        [*originals, *heads], _plan_backward, backward, kept, count, positions, consumes
    )


# Those that read what one forward plan has kept, by the heads that are unused and by whether they
# may write over it.
_BackwardPlans = GuardedByKey[ByLayout[Plan]]


def _plan_forward(
    strides: list[Strides], forward: Optimized, backward: Graph, count: int, positions: list[int]
) -> tuple[Plan, _BackwardPlans]:
    any_layout = has_channels_last(forward.graph.inputs, strides)
    results = result_strides(forward.graph.outputs[:count], any_layout)
    plan, kept = make_plan(forward, strides, results)
    return plan, GuardedByKey(plan.trace, _backward_plans, backward, kept, len(strides), positions)


def _planned_graphs(passes: Passes) -> tuple[Graph, Graph]:
    """Attention's weights are computed again, if its gradient then stores none of them either."""
    forward, backward = map(to_primitives, passes[:2])
    count, can_loop = passes.result_count, loop_test(fuses_in_loop)
    results = Graph(forward.inputs, forward.nodes, forward.outputs[:count])
    rows, masks = unstored_values(results, can_loop)
    if rows:
        lean, repeating = split_kept(forward, backward, count, can_loop, rows | masks)
        repeating = share_common(repeating, lambda op: isinstance(op, Elementwise))
        if rows.isdisjoint(fuse_attention(repeating, can_loop).producers):
            return lean, repeating
    return split_kept(forward, backward, count, can_loop)


class _Kept(NamedTuple):
    memory: np.ndarray
    backward_plans: _BackwardPlans
    sizes: Sizes


class PlannedTraining(_Training):
    def __init__(self, passes: Passes) -> None:
        super().__init__(passes)
        forward, backward = _planned_graphs(passes)
        self._backward_inputs = len(backward.inputs)
        self.plans = ByLayout(forward.inputs, _plan_forward, fuse(forward), backward, *passes[2:])

    def forward(self, inputs: Sequence[Tensor], sizes: Sizes) -> tuple[list[np.ndarray], Any]:
        arrays = list(map(Tensor.read, inputs))
        plan, backward_plans = self.plans.find(arrays, sizes)
        binding = plan.bind(sizes)
        kept = _Kept(allocate(binding.kept_bytes), backward_plans, sizes)
        return plan.run(arrays, plan.prepare(inputs, arrays), binding, kept.memory), kept

    def backward(
        self,
        inputs: Sequence[Tensor],
        kept: Any,
        heads: Sequence[Tensor],
        unused: tuple[int, ...],
        on_gradient: OnOutput | None = None,
        is_last: bool = False,
    ) -> list[Any]:
        """`on_gradient` is shown gradients, with their inputs' positions, as they are found.

        A pass that `is_last` may leave anything in `kept`.
        """

        def on_output(output: int, gradient: np.ndarray) -> None:
            assert on_gradient is not None
            on_gradient(self.gradient_positions[output], gradient)

        originals, gradients = list(map(Tensor.read, inputs)), list(map(Tensor.read, heads))
        memory, plans, sizes = kept
        plan = plans.find((unused, is_last and not sizes), sizes).find(originals + gradients, sizes)
        # Kept values are inputs of the graph too, but are found through their region.
        gap = [memory] * (self._backward_inputs - len(originals) - len(gradients))
        arrays, derived = originals + gap + gradients, plan.prepare(inputs, originals)
        shown = on_output if on_gradient else None
        return plan.run(arrays, derived, plan.bind(sizes), memory, on_output=shown)
