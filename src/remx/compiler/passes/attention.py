"""Finds attention that is written out, and makes it one node, which need not store the scores."""

from collections.abc import Sequence

from remx.backends import costs
from remx.backends.selection import has_kernels_for, is_acceleratable
from remx.compiler.passes.loops import CanLoop, Compiles, loop_test
from remx.core.dtypes import float32
from remx.core.sizes.symbols import matches
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import checked
from remx.ops.primitives.attention import Attention, left_by_passes
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.matmul import MatMul
from remx.ops.tensor.reduce import Reduction

_MOST_NODES = 32


def fuse_attention(graph: Graph, compiles: Compiles) -> Graph:
    if not any(map(_reduces, graph.nodes)) or not has_kernels_for(Attention):
        return graph
    can_loop = loop_test(compiles)
    order = {id(node): position for position, node in enumerate(graph.nodes)}
    replaced: dict[int, Node | None] = {}
    for first in graph.nodes:
        if id(first) in replaced or not isinstance(first.op, MatMul):
            continue
        nodes = sorted(_up_to_product(graph, first), key=lambda node: order[id(node)])
        is_free = replaced.keys().isdisjoint(map(id, nodes))
        if nodes and is_free and _is_attention(nodes, can_loop) and (fused := _fused(nodes)):
            replaced |= dict.fromkeys(map(id, nodes)) | {id(nodes[-1]): fused}
    kept = filter(None, [replaced.get(id(node), node) for node in graph.nodes])
    return checked(Graph(graph.inputs, kept, graph.outputs)) if replaced else graph


def _reduces(node: Node) -> bool:
    return isinstance(node.op, Reduction) and node.op.reducer in ("max", "sum")


def _up_to_product(graph: Graph, first: Node) -> list[Node]:
    """All that follows from a product, if it includes a reduction, and ends in one other product."""
    found, unvisited, ends = {id(first): first}, list(first.outputs), 0
    while unvisited:
        value = unvisited.pop()
        if value in graph.output_set or len(found) > _MOST_NODES:
            return []
        for node in graph.consumers[value]:
            if isinstance(node.op, MatMul) and node.inputs[1] is not value:
                ends += 1
            elif not (node.op.view or isinstance(node.op, Elementwise) or _reduces(node)):
                return []
            elif id(node) not in found:
                unvisited += node.outputs
            found[id(node)] = node
    return list(found.values()) if ends == 1 and any(map(_reduces, found.values())) else []


def _is_attention(nodes: Sequence[Node], can_loop: CanLoop) -> bool:
    first, *between, last = nodes
    queries, keys = first.outputs[0].type.shape[-2:]
    # A guard, so that short sequences at first do not leave long ones to store their scores.
    if not isinstance(last.op, MatMul) or queries < costs.fewest_queries():
        return False
    own = {value for node in nodes for value in node.outputs}
    others = [value.type for node in nodes for value in node.inputs if value not in own]
    return (
        all(type_.dtype == float32 and is_acceleratable(type_) for type_ in others)
        and matches(last.inputs[0].type.shape[-1], keys)
        and all(_keeps_rows_apart(node, own, keys) for node in between)
        and all(node.op.view or can_loop(node) for node in between)
    )


def _keeps_rows_apart(node: Node, own: set[Value], keys: int) -> bool:
    """Whether it makes a row, or one number, of each row that it reads."""
    shape, given = node.outputs[0].type.shape, [v.type.shape for v in node.inputs if v in own]
    if node.op.view:
        return node.inputs[0] in own and matches(shape[-2:], given[0][-2:])
    if len(node.outputs) > 1 or not all(matches(shape[:-1], other[:-1]) for other in given):
        return False
    return matches(shape[-1], 1) or matches(shape[-1], keys)


def _fused(nodes: Sequence[Node]) -> Node | None:
    """Each use of an operand is an input of its own, since reshapes change how it broadcasts."""
    first, *between, last = nodes
    own = {value for node in nodes for value in node.outputs}
    operands: dict[Value, Value] = {}

    def inner(value: Value) -> Value:
        if value not in own:
            operands[fresh := Value(value.type)] = value
            return fresh
        return value

    first, last, *between = (n.reading(map(inner, n.inputs)) for n in (first, last, *between))
    op = Attention(body=checked(Graph(operands, [first, *between, last], last.outputs)))
    # The kernel has one block of float32 scores, which each pass overwrites.
    if any([v.type.dtype for v in left] != [float32] for left in left_by_passes(op.weighting)):
        return None
    return Node(op, tuple(operands.values()), last.outputs, first.name)
