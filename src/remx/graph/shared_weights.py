"""Finds a weight's gradient for many steps of an unrolled network at once.

One product of all their rows runs far quicker than many thin ones, which each read and write the total.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from remx.core.sizes.symbols import hashable, typical
from remx.core.types import DENSE
from remx.graph.builder import GraphBuilder
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value

_FEWEST_STEPS = 4
# A batch has so many rows, or if they are short so many bytes. More would only take more memory.
_ROWS, _BYTES = 512, 2 << 20

# Of one step: its data, its result, and the result's gradient.
_Step = tuple[Operand, Operand, Operand]


def _treats_rows_apart(node: Node) -> bool:
    """Whether it makes each row of a matrix from that row of its data, and from a weight."""
    if len(node.inputs) != 2 or len(node.outputs) != 1:
        return False
    data, weight, result = (value.type for value in node.inputs + node.outputs)
    if not len(data.shape) == len(result.shape) == 2 or {data.stype, weight.stype} != {DENSE}:
        return False
    is_shared = (node.op.heavy or len(weight.shape) == 1) and not node.op.needs_no_head
    is_thin = 0 < typical(data.shape[0]) <= _ROWS // _FEWEST_STEPS
    return is_shared and is_thin and node.op.keeps_samples_apart(2)


class SharedWeights:
    """Collects the steps that read each weight, as a backward walk meets them."""

    def __init__(self, F: GraphBuilder, graph: Graph, heads: Sequence[Operand]) -> None:
        self._F, counts = F, graph.read_counts
        groups: dict[Any, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            if len(node.inputs) == 2 and counts[node.inputs[1]] >= _FEWEST_STEPS:
                data, weight = node.inputs
                groups[weight, hashable((node.op.meaning, data.type))].append(node)
        # For each node: the steps that wait with it, and whether it is the last that they wait for.
        self.batches: dict[Value, tuple[dict[int, list[_Step]], bool]] = {}
        for nodes in groups.values():
            if len(nodes) >= _FEWEST_STEPS and _treats_rows_apart(nodes[0]):
                self._divide(nodes)
        # Which heads each gradient follows from, a bit for each.
        self._sources = {head.payload: 1 << i for i, head in enumerate(heads)}
        self._traced = 0 if len(heads) > 1 else None

    def _divide(self, nodes: Sequence[Node]) -> None:
        result = typical(nodes[0].outputs[0].type)
        most = max(_ROWS // result.shape[0], _BYTES // max(result.nbytes, 1))
        size = math.ceil(len(nodes) / math.ceil(len(nodes) / most))
        waiting: dict[int, list[_Step]] = defaultdict(list)
        for position, node in enumerate(nodes):
            self.batches[node.outputs[0]] = waiting, position % size == 0

    def joined(self, node: Node, data: Operand, result: Operand, head: Any) -> list[_Step]:
        """Takes a step, whose head may be None, and gives those that are now due as a few large ones."""
        waiting, is_last = self.batches[node.outputs[0]]
        if head is not None:
            waiting[self._sources_of(head)].append((data, result, head))
        due = [list(zip(*waiting.pop(key))) for key in list(waiting)] if is_last else []
        return [tuple([self._F.Concat(*x, dim=0) for x in parts]) for parts in due]

    def _sources_of(self, gradient: Operand) -> int:
        """A call may lack some heads. Steps that only those reach must add nothing, not even NaN."""
        if self._traced is None:
            return 0
        sources = self._sources
        for node in self._F.nodes[self._traced :]:
            bits = 0
            for value in node.inputs:
                bits |= sources.get(value, 0)
            sources.update(dict.fromkeys(node.outputs, bits))
        self._traced = len(self._F.nodes)
        return sources.get(gradient.payload, 0)
