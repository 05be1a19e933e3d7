"""Attention, or its gradient, as one operator, which the compiler makes of their parts."""

from typing import NamedTuple

from remx.core.sizes.symbols import matches
from remx.graph.ir import Graph, Node, Value
from remx.ops.primitives.fused import Subgraph, stages_of
from remx.ops.primitives.matmul import MatMul
from remx.ops.tensor.reduce import Reduction


class Mixing(NamedTuple):
    """How a product takes its weights."""

    # As its right operand, so that the other and the result are transposed.
    is_flipped: bool
    # Otherwise it sums over the keys.
    sums_queries: bool


class Attention(Subgraph):
    """Products that give scores for queries and keys; operators that turn each query's row of these
    into weights, as softmax does; and for each output, a product that mixes values by such weights.

    Its inputs are the operands of the first products, those of the last ones, and then what the
    operators between read. Reshapes among those keep the last two axes.
    """

    @property
    def scorings(self) -> list[Node]:
        return [n for n in self.body.nodes if isinstance(n.op, MatMul) and n not in self._last]

    @property
    def _last(self) -> list[Node]:
        return [self.body.producers[value] for value in self.body.outputs]

    @property
    def mixings(self) -> list[Mixing]:
        found = []
        for node in self._last:
            is_flipped = node.inputs[0] in self.body.inputs
            source = self.body.producers[node.inputs[is_flipped]].op
            found.append(Mixing(is_flipped, is_flipped != (source.strided and not source.view)))
        return found

    @property
    def weighting(self) -> Graph:
        """From the scores and the further inputs to each output's weights, without the views."""
        viewed: dict[Value, Value] = {}
        nodes = []
        for node in self.body.nodes:
            node = node.reading(map(viewed.get, node.inputs, node.inputs))
            if node.op.strided:
                viewed[node.outputs[0]] = node.inputs[0]
            elif not isinstance(node.op, MatMul):
                nodes.append(node)
        scores = [node.outputs[0] for node in self.scorings]
        others = self.body.inputs[2 * len(scores) + len(self.body.outputs) :]
        weights = [v for node in self._last for v in node.inputs if v not in self.body.inputs]
        return Graph([*scores, *others], nodes, map(viewed.get, weights, weights))

    @property
    def rows_held(self) -> list[list[Value]]:
        """The rows that are still needed before each pass over the scores, and after the last."""
        weighting, count = self.weighting, len(self.scorings)
        stages = stages_of(weighting)
        passes = max(stages.values()) + 1
        ends = dict.fromkeys(weighting.outputs, passes)
        for node in weighting.nodes:
            for value in () if isinstance(node.op, Reduction) else node.inputs:
                if value not in weighting.inputs[count:] and not matches(value.type.shape[-1], 1):
                    ends[value] = max(ends.get(value, 0), stages[node.outputs[0]])
        left = [[v for v in stages if stages[v] <= i < ends.get(v, 0)] for i in range(passes)]
        return [list(weighting.inputs[:count]), *left]
