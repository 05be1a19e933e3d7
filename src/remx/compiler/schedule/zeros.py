"""Foresees which values have many zeros, so that only their readers get code to skip them."""

from remx.graph.ir import Graph, Value
from remx.ops.primitives.fused import Subgraph

_AFTER_RELU = 0.5
# Nothing is known of a graph's input, which in an eager call may well come from a ReLU.
_OF_AN_INPUT = 0.05


def zero_share(graph: Graph, value: Value, of_inputs: float = _OF_AN_INPUT) -> float:
    node = graph.producers.get(value)
    while node is not None and (node.op.strided or node.op.keeps_zeros):
        node = graph.producers.get(value := node.inputs[0])
    if node is None:
        return of_inputs
    if isinstance(node.op, Subgraph):
        return zero_share(node.op.body, node.op.body.outputs[node.outputs.index(value)], 0)
    return _AFTER_RELU if node.op.makes_zeros else 0
