"""Attention as one operator, which the compiler makes of its parts."""

from remx.core.sizes.symbols import matches
from remx.graph.ir import Graph, Value
from remx.ops.primitives.fused import Subgraph, stages_of
from remx.ops.tensor.reduce import Reduction


class Attention(Subgraph):
    """Queries times keys, which is the body's first node; operators that turn each row of these
    scores into weights, as softmax does; and the weights times the values, which is the last node.

    Its inputs are the queries, the keys, the values, and then what the operators between read.
    Reshapes among those keep the last two axes.
    """

    @property
    def weighting(self) -> Graph:
        """From the scores and the further inputs to the weights, with reshapes looked through."""
        first, *between, last = self.body.nodes
        viewed: dict[Value, Value] = {}
        nodes = []
        for node in between:
            node = node.reading(map(viewed.get, node.inputs, node.inputs))
            if node.op.view:
                viewed[node.outputs[0]] = node.inputs[0]
            else:
                nodes.append(node)
        weights = viewed.get(last.inputs[0], last.inputs[0])
        return Graph([*first.outputs, *self.body.inputs[3:]], nodes, [weights])


def left_by_passes(weighting: Graph) -> list[list[Value]]:
    """For each pass over a row of scores, the rows that it leaves to later ones, or as the result."""
    stages = stages_of(weighting)
    left: list[dict[Value, None]] = [{} for _ in range(max(stages.values()))]
    for node in weighting.nodes:
        for value in () if isinstance(node.op, Reduction) else node.inputs:
            if value not in weighting.inputs[1:] and not matches(value.type.shape[-1], 1):
                for stage in range(stages[value], stages[node.outputs[0]]):
                    left[stage][value] = None
    return [*map(list, left), list(weighting.outputs)]
