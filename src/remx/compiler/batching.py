"""Runs a large batch a few samples at a time, when that keeps the activations in cache."""

from collections.abc import Sequence
from typing import NamedTuple

from remx.compiler.views import is_view
from remx.compiler.weights import steady_values
from remx.core.types import normalize_axis
from remx.graph.builder import GraphBuilder
from remx.graph.ir import Graph, Node, Value
from remx.ops.correlation import Correlate, Spread
from remx.ops.elementwise import Elementwise
from remx.ops.joining import Concat
from remx.ops.matmul import MatMul
from remx.ops.pooling import MaxPool, SumPool
from remx.ops.primitives import ReshapeTo, Transpose
from remx.ops.reduce import Reduction
from remx.ops.slicing import Window

# A part's largest activation should fit in a core's share of the last-level cache.
_PART_BYTES = 5 << 20


class Parts(NamedTuple):
    # The graph for one part, which holds `size` of the `batch` samples.
    graph: Graph
    size: int
    batch: int
    # The inputs that hold samples.
    positions: Sequence[int]


def split_batch(graph: Graph, weights: frozenset[int]) -> Parts | None:
    """None unless every sample's results depend on it alone, and parts would be quicker."""
    steady = steady_values(graph, weights)
    varying = [value for value in graph.consumers if value not in steady]
    leading = {value.type.shape[:1] for value in varying}
    if len(leading) != 1 or leading <= {(), (0,), (1,)} or not steady.isdisjoint(graph.outputs):
        return None
    nodes = [node for node in graph.nodes if node.outputs[0] not in steady]
    if not nodes or not all(_keeps_samples_apart(node, steady) for node in nodes):
        return None
    (batch,) = leading.pop()
    written = [n.outputs[0].type.nbytes // batch for n in nodes if n.op.heavy] or [0]
    fitting = max(1, _PART_BYTES // max(*written, 1))
    size = max(n for n in range(1, min(fitting, batch) + 1) if batch % n == 0)
    # Every part reads all the weights again, which must cost less than its activations would.
    if size == batch or sum(graph.inputs[i].type.nbytes for i in weights) > 2 * size * sum(written):
        return None
    positions = [i for i, value in enumerate(graph.inputs) if value not in steady]
    return Parts(_rebatched(graph, steady, size), size, batch, positions)


def _keeps_samples_apart(node: Node, steady: set[Value]) -> bool:
    op, rank = node.op, len(node.inputs[0].type.shape)
    if isinstance(op, Elementwise):
        rank = len(node.outputs[0].type.shape)
        return all(
            (len(v.type.shape) < rank or v.type.shape[0] == 1) == (v in steady)
            and (v in steady or len(v.type.shape) == rank)
            for v in node.inputs
        )
    if isinstance(op, Concat):
        return normalize_axis(op.dim, rank) > 0 and steady.isdisjoint(node.inputs)
    if node.inputs[0] in steady or not steady.issuperset(node.inputs[1:]):
        return False
    if isinstance(op, Reduction):
        return 0 not in op.reduced_axes(rank)
    if is_view(op):
        whole = isinstance(op, Window) and (op.starts[0], op.steps[0]) == (0, 1)
        return (
            whole
            or isinstance(op, ReshapeTo)
            or (isinstance(op, Transpose) and not op.order(rank)[0])
        )
    return type(op) in (Correlate, Spread, MaxPool, SumPool) or (
        isinstance(op, MatMul) and rank == 2
    )


def _rebatched(graph: Graph, steady: set[Value], size: int) -> Graph:
    F = GraphBuilder()
    operands = {
        v: F.input(v.type if v in steady else v.type._replace(shape=(size, *v.type.shape[1:])))
        for v in graph.inputs
    }
    for node in graph.nodes:
        op, F.node_name = node.op, node.name
        if isinstance(op, ReshapeTo | Window) and node.outputs[0] not in steady:
            op = op.replace(shape=(size, *op.shape[1:]))
        operands.update(zip(node.outputs, F.all(op, *[operands[value] for value in node.inputs])))
    return F.finish([operands[value] for value in graph.outputs])
