"""Foresees which values have many zeros, so that only their readers get code to skip them."""

import math

from remx.core.dtypes import bool_
from remx.core.sizes.symbols import typical
from remx.graph.ir import Graph, Value
from remx.ops.primitives.basic import Cast
from remx.ops.primitives.fused import Loop, Subgraph
from remx.ops.primitives.pooling import MaxPoolGradient

_AFTER_RELU = 0.5
# Nothing is known of a graph's input, which in an eager call may well come from a ReLU.
_OF_AN_INPUT = 0.05


def zero_share(graph: Graph, value: Value, of_inputs: float = _OF_AN_INPUT) -> float:
    node = graph.producers.get(value)
    while node is not None and (node.op.strided or node.op.keeps_zeros):
        node = graph.producers.get(value := node.inputs[0])
    if node is None:
        return of_inputs
    if pooled := _of_pooled_gradient(graph, value):
        return pooled
    if isinstance(node.op, Subgraph):
        return zero_share(node.op.body, node.op.body.outputs[node.outputs.index(value)], 0)
    is_indicator = isinstance(node.op, Cast) and node.inputs[0].type.dtype == bool_
    return _AFTER_RELU if node.op.makes_zeros or is_indicator else 0


def _of_pooled_gradient(graph: Graph, value: Value) -> float:
    """Max pooling gives one cell of each window a gradient, and an activation passes zeros on."""
    node = graph.producers.get(value)
    if node is not None and isinstance(node.op, Loop):
        body = node.op.body
        inner = body.producers.get(body.outputs[node.outputs.index(value)])
        if inner and inner.op.input_names()[0] == "grad" and inner.inputs[0] in body.inputs:
            node = graph.producers.get(node.inputs[body.inputs.index(inner.inputs[0])])
    if node is None or not isinstance(node.op, MaxPoolGradient):
        return 0
    cells, windows = map(math.prod, typical(node.op.windows[:2]))
    return 1 - windows / cells if 2 * windows < cells else 0
