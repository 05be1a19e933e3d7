"""Splits a graph at the nodes that no Plan can hold: dynamic ones, and any with a sparse value
or gradient."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from remx.core.collector import collector_paused
from remx.core.types import DENSE
from remx.graph.gradient_storage import infer_gradient_stypes, input_gradient_stypes, is_all_dense
from remx.graph.inference import infer_stypes
from remx.graph.ir import Graph, Node, cut_out


class Segment(NamedTuple):
    """A run of nodes. Its graph shares Values with the whole, which is how segments connect."""

    graph: Graph
    static: bool


@collector_paused()
def split_at(graph: Graph, input_stypes: Sequence[str]) -> list[Segment] | None:
    """The graph's segments in order, or None if all of it is static."""
    stypes = infer_stypes(graph, dict(zip(graph.inputs, input_stypes)))
    if is_all_dense(graph, stypes) and not any(node.op.dynamic for node in graph.nodes):
        return None
    sparse = {value for value, stype in stypes.items() if stype != DENSE}
    gradients = infer_gradient_stypes(graph, stypes)

    def has_sparse_gradient(node: Node) -> bool:
        head = gradients.get(node.outputs[0], DENSE)
        return head != DENSE and head in input_gradient_stypes(node, gradients, stypes)

    def is_static(node: Node) -> bool:
        is_dense = sparse.isdisjoint(node.inputs + node.outputs)
        return is_dense and not node.op.dynamic and not has_sparse_gradient(node)

    if set(input_stypes) <= {DENSE} and all(map(is_static, graph.nodes)):
        return None
    runs = itertools.groupby(graph.nodes, is_static)
    return [Segment(cut_out(graph, list(nodes)), static) for static, nodes in runs]
