"""The order of the compiler's passes, from a typed graph to a Plan."""

from collections.abc import Sequence
from typing import NamedTuple

from remx.backends import costs, selection
from remx.compiler.passes.attention import fuse_attention
from remx.compiler.passes.epilogues import fuse_epilogues
from remx.compiler.passes.folding import fold_statistics
from remx.compiler.passes.loops import fuse_loops, loop_test
from remx.compiler.passes.precision import widen
from remx.compiler.passes.tidying import decompose, share_common, simplify
from remx.compiler.passes.weights import Recipe, hoist
from remx.compiler.plan.plan import Plan
from remx.compiler.plan.steps import KEPT, Buffer, Input, Output, Place
from remx.compiler.schedule.arena import borrow_kept, place_kept, plan_arena
from remx.compiler.schedule.repacking import Repacking
from remx.compiler.schedule.scheduler import Scheduler, fills_its_buffer, new_place
from remx.core.layout import Strides, channels_last, row_major
from remx.core.sizes.guarded import RANGE, guard_range, trace_of
from remx.core.sizes.symbols import total, typical
from remx.graph.ir import Graph
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.flops import typical_flops
from remx.ops.primitives.standardize import ApplyStatistics

# In floating-point operations: what a millisecond or two holds, and what writing a number takes.
_BRIEF_CALL, _FLOPS_PER_ELEMENT = 1 << 28, 16


class Optimized(NamedTuple):
    """A graph after all rewrites. Its last inputs are the recipes' results."""

    graph: Graph
    recipes: Sequence[Recipe] = ()
    weights: frozenset[int] = frozenset()


def to_primitives(graph: Graph, weights: frozenset[int] = frozenset()) -> Graph:
    """Writes out compositions, but for those that a backend wants whole."""
    whole = selection.whole_operators()
    if weights:
        graph = fold_statistics(widen(decompose(graph, whole | {ApplyStatistics})), weights)
    graph = decompose(graph, whole)
    graph = simplify(graph if weights else widen(graph))
    return share_common(graph, lambda op: isinstance(op, Elementwise))


def fuse(graph: Graph, weights: frozenset[int] = frozenset()) -> Optimized:
    graph, recipes = hoist(graph, weights) if weights else (graph, [])
    graph = fuse_attention(graph, loop_test(selection.fuses_in_loop))
    graph = fuse_epilogues(graph, selection.fuses_in_epilogue)
    graph = fuse_loops(graph, selection.fuses_in_loop)
    return Optimized(graph, recipes, weights)


def make_plan(
    optimized: Optimized,
    inputs: Sequence[Strides | Place],
    results: Sequence[Strides | None],
    consumes: bool = False,
) -> tuple[Plan, list[Place]]:
    """The plan, and the places of the outputs after `results`, which are kept for a backward plan.

    An input is an array with the given strides, or a value that a forward plan kept. A result has
    the given strides, or with None any that a Storage can hold. A plan that `consumes` the kept
    values writes over them.
    """
    graph, recipes, weights = optimized
    shapes = [value.type.shape for value in graph.inputs]
    if (trace := trace_of(shapes)) is not None:
        _guard_sizes(graph)
    own = _kept_buffers(graph, inputs, consumes and trace is None)
    places = [
        given._replace(buffer=own[given.buffer])
        if isinstance(given, Place)
        else Place(Buffer(value.type.nbytes, Input(i, i in weights)), 0, value.type, given)
        for i, (value, given) in enumerate(zip(graph.inputs, inputs))
    ]
    for value, recipe in zip(graph.inputs[len(inputs) :], recipes, strict=True):
        buffer = Buffer(value.type.nbytes, recipe)
        places.append(Place(buffer, 0, value.type, row_major(value.type.shape)))
    scheduler = Scheduler(
        [place.layout for place in places], _has_convolutions(graph), Repacking(graph)
    )
    hints = {
        value: strides or row_major(value.type.shape)
        for value, strides in zip(graph.outputs, results)
        if strides or len(value.type.shape) == 2  # a Storage holds a matrix in only one way
    }
    found = scheduler.schedule(graph, places, hints)
    for buffer in own.values():
        buffer.nbytes = 0  # by which reports tell them from temporaries
    outputs = [_as_output(scheduler, *pair) for pair in enumerate(zip(found, results))]
    kept = [
        place
        if place.buffer.region is None
        else _copied(scheduler, place, _storable_strides(place))
        for place in found[len(results) :]
    ]
    kept_bytes = place_kept([place.buffer for place in kept])
    if trace is None and kept:
        borrow_kept(scheduler.steps[::-1], {place.buffer: place.buffer.nbytes for place in kept})
    elif trace is None and consumes:
        borrow_kept(scheduler.steps, {new: old.nbytes for old, new in own.items()})
    return Plan(scheduler.steps, outputs, plan_arena(scheduler.steps), kept_bytes, trace), kept


def _kept_buffers(
    graph: Graph, inputs: Sequence[Strides | Place], consumes: bool
) -> dict[Buffer, Buffer]:
    """A backward plan's own for the forward one's. No step takes one of size 0 for its result."""
    own = {}
    for value, given in zip(graph.inputs, inputs):
        if isinstance(given, Place):
            # An output that is computed in place would have to be copied.
            is_spare = consumes and value.type.nbytes > costs.resident_bytes()
            is_spare = is_spare and not any(
                result in graph.output_set and result.type == value.type
                for node in graph.consumers[value]
                for result in node.outputs
            )
            nbytes = given.buffer.nbytes if is_spare else 0
            own[given.buffer] = Buffer(nbytes, KEPT, given.buffer.offset)
    return own


def _guard_sizes(graph: Graph) -> None:
    """Limits a plan to the sizes at which another one would not repay its making."""
    written = total([node.outputs[0].type.size for node in graph.nodes])
    work = typical_flops(graph) + _FLOPS_PER_ELEMENT * typical(written)
    upwards = min(max(_BRIEF_CALL // max(work, 1), RANGE), RANGE**2)
    # A convolution's method depends on its size. Other small calls lose little.
    guard_range(written, RANGE if _has_convolutions(graph) else RANGE**2, upwards)


def _has_convolutions(graph: Graph) -> bool:
    return any(node.op.prefers_channels_last for node in graph.nodes)


def _storable_strides(place: Place) -> Strides:
    shape = place.type.shape
    return channels_last(shape) if place.layout[1:2] == (1,) else row_major(shape)


def _copied(scheduler: Scheduler, place: Place, strides: Strides) -> Place:
    copy = new_place(place.type, strides)
    if place.type.size:
        scheduler.copy(place, copy)
    return copy


def _as_output(scheduler: Scheduler, position: int, result: tuple[Place, Strides | None]) -> Place:
    """Results belong to the caller, so each needs a whole buffer to itself."""
    place, strides = result
    strides = _storable_strides(place) if strides is None else strides
    if place.buffer.region is not None or place.layout != strides or not fills_its_buffer(place):
        place = _copied(scheduler, place, strides)
    place.buffer.region = Output(position)
    return place
