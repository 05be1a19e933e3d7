"""Runs a large batch a few samples at a time, when that keeps the activations in cache.

The late layers of a network often have more weights than activations. Those get the whole batch.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from remx.backends import costs
from remx.compiler.passes.weights import invariant_values
from remx.core.sizes.symbols import computed, largest, matches, total, typical
from remx.core.types import normalize_axis
from remx.graph.builder import GraphBuilder
from remx.graph.ir import Graph, Node, Value
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.tensor.joining import Concat


class Parts(NamedTuple):
    # The graph for one part, which holds `size` samples.
    graph: Graph
    size: int
    # The inputs that hold samples.
    positions: Sequence[int]
    # What follows, for the whole batch. Its last input is the parts' one result, channels-last.
    rest: Graph | None


def split_batch(graph: Graph, weights: frozenset[int]) -> Parts | None:
    """None unless every sample's results depend on it alone, and parts would be quicker."""
    invariant = invariant_values(graph, weights)
    varying = [value for value in graph.consumers if value not in invariant]
    if not varying or not invariant.isdisjoint(graph.outputs):
        return None
    leading = varying[0].type.shape[:1]
    if not leading or not all(matches(value.type.shape[:1], leading) for value in varying):
        return None
    nodes, (batch,) = [node for node in graph.nodes if node.outputs[0] not in invariant], leading
    if batch < 2 or not nodes or not all(_keeps_samples_apart(node, invariant) for node in nodes):
        return None
    rest = None
    if (cut := _best_cut(graph, nodes, invariant, typical(batch))) is not None:
        later = [node for node in graph.nodes if cut not in node.outputs]
        rest = Graph([*graph.inputs, cut], later, graph.outputs).pruned()
        graph = Graph(graph.inputs, graph.nodes, [cut]).pruned()
    written = [n.outputs[0].type.nbytes // batch for n in graph.nodes if n.op.heavy] or [0]
    read = [graph.inputs[i].type.nbytes for i in weights if graph.inputs[i] in graph.read_counts]
    size = computed(_part_size, batch, largest(written), total(written), sum(read))
    if size == batch:
        return None
    positions = [i for i, value in enumerate(graph.inputs) if value not in invariant]
    return Parts(_rebatched(graph, invariant, size), size, positions, rest)


def _fitting_size(batch: int, largest_bytes: int) -> int:
    fitting = max(1, costs.resident_bytes() // max(largest_bytes, 1))
    return next(n for n in range(min(fitting, batch), 0, -1) if batch % n == 0)


def _saving(size: int, written_bytes: int, weight_bytes: int) -> int:
    """A part's activations are written and read in cache, but it reads all the weights again."""
    return 2 * size * written_bytes - weight_bytes


def _part_size(batch: int, largest_bytes: int, total_bytes: int, weight_bytes: int) -> int:
    size = _fitting_size(batch, largest_bytes)
    return size if _saving(size, total_bytes, weight_bytes) >= 0 else batch


def _best_cut(
    graph: Graph, nodes: Sequence[Node], invariant: set[Value], batch: int
) -> Value | None:
    """The value up to which parts save most, if that is not the end. All else passes through it."""

    def each(value: Value) -> int:
        return typical(value.type.nbytes) // batch

    size = _fitting_size(batch, max([each(n.outputs[0]) for n in nodes if n.op.heavy], default=0))
    if size == batch:
        return None
    unread = Counter({v: graph.read_counts[v] for v in graph.inputs if v not in invariant})
    saved, options = 0, {}
    for node in nodes:
        if node.op.heavy:
            data = node.inputs[0]
            is_suited = node.op.prefers_channels_last or len(data.type.shape) == 2
            if is_suited and len(unread := +unread) == 1 and data in graph.producers:
                options[data] = saved - _saving(size, each(data), 0)
            weights = sum(typical(value.type.nbytes) for value in node.inputs[1:])
            saved += _saving(size, each(node.outputs[0]), weights)
        unread.subtract(node.inputs)
        unread.update({value: graph.read_counts[value] for value in node.outputs})
    best = max(options, key=options.__getitem__, default=None)
    return best if best is not None and options[best] > max(saved, 0) else None


def _keeps_samples_apart(node: Node, invariant: set[Value]) -> bool:
    if not node.inputs:  # a constant of a symbolic size
        return False
    op, rank = node.op, len(node.inputs[0].type.shape)
    if isinstance(op, Elementwise):
        rank = len(node.outputs[0].type.shape)
        return all(
            (len(v.type.shape) < rank or v.type.shape[0] == 1) == (v in invariant)
            and (v in invariant or len(v.type.shape) == rank)
            for v in node.inputs
        )
    if isinstance(op, Concat):
        return normalize_axis(op.dim, rank) > 0 and invariant.isdisjoint(node.inputs)
    if node.inputs[0] in invariant or not invariant.issuperset(node.inputs[1:]):
        return False
    return op.keeps_samples_apart(rank)


def _rebatched(graph: Graph, invariant: set[Value], size: int) -> Graph:
    F = GraphBuilder()
    operands = {
        v: F.input(v.type if v in invariant else v.type._replace(shape=(size, *v.type.shape[1:])))
        for v in graph.inputs
    }
    for node in graph.nodes:
        op, F.node_name = node.op, node.name
        if node.outputs[0] not in invariant:
            op = op.for_batch(size)
        operands.update(zip(node.outputs, F.all(op, *[operands[value] for value in node.inputs])))
    return F.finish([operands[value] for value in graph.outputs])
