"""Finds attention or its gradient written out, and makes it one node, which stores no scores."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM
from remx.backends.selection import has_kernels_for, is_acceleratable
from remx.backends.threads import thread_count
from remx.compiler.passes.loops import CanLoop
from remx.compiler.passes.tidying import share_common
from remx.core.dtypes import float32
from remx.core.sizes.symbols import hashable, matches, typical
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import checked
from remx.ops.primitives.attention import Attention
from remx.ops.primitives.basic import Transpose
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.matmul import MatMul, Product
from remx.ops.tensor.reduce import Reduction

_MOST_NODES = 64


class _Region(NamedTuple):
    scorings: list[Node]
    # In the graph's order.
    between: list[Node]
    mixings: list[Node]

    @property
    def nodes(self) -> list[Node]:
        return self.scorings + self.between + self.mixings

    @property
    def rows(self) -> set[Value]:
        """The scores, and all that is made of them before they are mixed."""
        return {value for node in self.scorings + self.between for value in node.outputs}


def fuse_attention(graph: Graph, can_loop: CanLoop, fewest_keys: int = 0) -> Graph:
    products = _before_row_reductions(graph)
    if not products or not has_kernels_for(Attention):
        return graph
    order = {id(node): position for position, node in enumerate(graph.nodes)}
    nodes, taken = list(graph.nodes), set[int]()
    for first in sorted(products, key=lambda node: order[id(node)]):
        if id(first) in taken:
            continue
        for region in _regions(graph, first):
            region.between.sort(key=lambda node: order[id(node)])
            own = set(map(id, region.nodes))
            if taken.isdisjoint(own) and _is_attention(region, can_loop, fewest_keys):
                fused = _fused(region)
                if _suits_kernel(fused.op) and (new := _in_place_of(own, fused, nodes)):
                    nodes = new
                    taken |= own
    return checked(Graph(graph.inputs, nodes, graph.outputs)) if taken else graph


def unstored_values(graph: Graph, can_loop: CanLoop) -> tuple[set[Value], set[Value]]:
    """What attention over many keys would not store, and masks that it reads which are made from
    far less, as dropout's is from a seed."""
    fused = fuse_attention(graph, can_loop, costs.fewest_recomputed_keys())
    rows = graph.producers.keys() - fused.producers.keys()
    masks = {
        value
        for row in rows
        for value in graph.producers[row].inputs
        if (node := graph.producers.get(value)) and value not in rows
        if not (isinstance(node.op, Product) or node.op.collective or node.outputs[1:])
        if 8 * sum(typical(v.type.size) for v in node.inputs) < typical(value.type.size)
    }
    return rows, masks


def _reduces(node: Node) -> bool:
    return isinstance(node.op, Reduction) and node.op.reducer in ("max", "sum")


def _is_pointwise(node: Node) -> bool:
    return node.op.view or isinstance(node.op, Elementwise)


def _may_lie_between(node: Node) -> bool:
    return _is_pointwise(node) or _reduces(node) or isinstance(node.op, Transpose)


def _before_row_reductions(graph: Graph) -> list[Node]:
    """The products whose results may be scores, since each of their rows is later made one number."""
    unvisited = [
        node.inputs[0]
        for node in graph.nodes
        if _reduces(node)
        if typical(node.inputs[0].type.shape[:-1]) == typical(node.outputs[0].type.shape[:-1])
    ]
    products, seen = [], set()
    while unvisited:
        node = graph.producers.get(unvisited.pop())
        if node is not None and id(node) not in seen:
            seen.add(id(node))
            if isinstance(node.op, MatMul):
                products.append(node)
            elif _may_lie_between(node):
                unvisited += node.inputs
    return products


def _regions(graph: Graph, first: Node) -> Iterator[_Region]:
    """First with any other products whose scores meet this one's, as in a gradient, and then alone."""
    if (alone := _up_to_products(graph, [first])) is None:
        return
    seen, scorings, size = alone.rows, [first], first.outputs[0].type.size
    unvisited = [value for node in alone.between for value in node.inputs]
    while unvisited and len(seen) < 2 * _MOST_NODES:
        node = graph.producers.get(value := unvisited.pop())
        if node is not None and value not in seen and matches(value.type.size, size):
            seen.add(value)
            scorings += [node] * isinstance(node.op, MatMul)
            unvisited += node.inputs * _is_pointwise(node)
    if len(scorings) > 1 and (together := _up_to_products(graph, scorings)):
        yield together
    yield alone


def _up_to_products(graph: Graph, scorings: list[Node]) -> _Region | None:
    """All that follows from some products, if it includes a reduction and ends in other products."""
    between, mixings = dict[int, Node](), dict[int, Node]()
    unvisited = [node.outputs[0] for node in scorings]
    while unvisited:
        value = unvisited.pop()
        if value in graph.output_set or len(between) > _MOST_NODES:
            return None
        is_transposed = isinstance(graph.producers[value].op, Transpose)
        for node in graph.consumers[value]:
            if isinstance(node.op, MatMul) and id(node) not in mixings and node not in scorings:
                mixings[id(node)] = node
            elif is_transposed or not _may_lie_between(node):
                return None
            elif id(node) not in between:
                between[id(node)] = node
                unvisited += node.outputs
    region = _Region(scorings, list(between.values()), list(mixings.values()))
    return region if any(map(_reduces, region.between)) else None


def _is_attention(region: _Region, can_loop: CanLoop, fewest_keys: int) -> bool:
    rows, (queries, keys) = region.rows, region.scorings[0].outputs[0].type.shape[-2:]
    # Guards, so that short sequences at first do not leave long ones to store their scores. After
    # long ones, short ones would take many calls to repay a plan of their own.
    fewest = costs.fewest_queries()
    if queries < (fewest // 2 if typical(queries) >= fewest else fewest) or keys < fewest_keys:
        return False
    others = [value.type for node in region.nodes for value in node.inputs if value not in rows]
    return (
        all(type_.dtype == float32 and is_acceleratable(type_) for type_ in others)
        and all(_keeps_rows_apart(node, rows, keys) for node in region.between)
        and all(node.op.strided or can_loop(node) for node in region.between)
    )


def _keeps_rows_apart(node: Node, rows: set[Value], keys: int) -> bool:
    """Whether it makes a row, or one number, of each row that it reads; or swaps rows and columns."""
    shape, given = node.outputs[0].type.shape, [v.type.shape for v in node.inputs if v in rows]
    if isinstance(node.op, Transpose):
        rank = len(shape)
        return node.op.order(rank) == (*range(rank - 2), rank - 1, rank - 2)
    if node.op.view:
        return len(node.inputs) == 1 and matches(shape[-2:], given[0][-2:])
    if len(node.outputs) > 1 or not all(matches(shape[:-1], other[:-1]) for other in given):
        return False
    return matches(shape[-1], 1) or matches(shape[-1], keys)


def _fused(region: _Region) -> Node:
    rows, operands = region.rows, dict[Any, tuple[Value, Value]]()

    def inner(node: Node) -> Node:
        """An operand is one input for each batch that it is broadcast against, and each product."""
        inputs = list(node.inputs)
        for position, value in enumerate(inputs):
            if value not in rows:
                is_product, batch = isinstance(node.op, MatMul), node.outputs[0].type.shape[:-2]
                key = (id(node), position) if is_product else (value, hashable(batch))
                inputs[position] = operands.setdefault(key, (Value(value.type), value))[0]
        return node.reading(inputs)

    scorings, mixings, between = (
        list(map(inner, nodes)) for nodes in (region.scorings, region.mixings, region.between)
    )
    inputs, given = zip(*operands.values())
    outputs = tuple(node.outputs[0] for node in mixings)
    # A gradient may have repeated its softmax.
    body = share_common(Graph(inputs, scorings + between + mixings, outputs), lambda op: False)
    return Node(Attention(body=body), given, outputs, mixings[0].name)


def _suits_kernel(op: Any) -> bool:
    held = [value.type for values in op.rows_held for value in values]
    *batch, queries, keys = held[0].shape
    if not all(x.dtype == float32 and matches(x.shape[-2:], (queries, keys)) for x in held):
        return False
    if not any(mixing.sums_queries for mixing in op.mixings):
        return True
    # One thread then takes a whole matrix, and adds up its blocks of queries one by one.
    matrices, threads = typical(math.prod(batch)), thread_count()
    is_even = matrices % threads == 0 or matrices > 4 * threads
    return is_even and queries <= LONGEST_SUM * costs.fewest_queries()


def _in_place_of(parts: set[int], fused: Node, nodes: Sequence[Node]) -> list[Node] | None:
    """The nodes in an order that suits the fused one; None if it would need its own results."""
    end = max(position for position, node in enumerate(nodes) if id(node) in parts)
    before, after, late = list[Node](), list[Node](), set(fused.outputs)
    for node in nodes[:end]:
        if id(node) not in parts:
            waits = not late.isdisjoint(node.inputs)
            (after if waits else before).append(node)
            late.update(node.outputs * waits)
    return [*before, fused, *after, *nodes[end + 1 :]] if late.isdisjoint(fused.inputs) else None
