"""Splits a graph at the nodes that no Plan can hold: sparse ones and dynamic ones."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from remx.core.types import DENSE
from remx.graph.inference import infer_stypes
from remx.graph.ir import Graph, Node, cut_out


class Segment(NamedTuple):
    """A run of nodes. Its graph shares Values with the whole, which is how segments connect."""

    graph: Graph
    static: bool


def split_at(graph: Graph, input_stypes: Sequence[str]) -> list[Segment] | None:
    """The graph's segments in order, or None if all of it is static."""
    stypes = infer_stypes(graph, dict(zip(graph.inputs, input_stypes)))

    def is_static(node: Node) -> bool:
        return not node.op.dynamic and all(stypes[v] == DENSE for v in node.inputs + node.outputs)

    if set(input_stypes) <= {DENSE} and all(map(is_static, graph.nodes)):
        return None
    runs = itertools.groupby(graph.nodes, is_static)
    return [Segment(cut_out(graph, list(nodes)), static) for static, nodes in runs]
