"""How much arithmetic the products take."""

import math
from collections.abc import Sequence

from remx.core.sizes.symbols import typical
from remx.core.types import Shape
from remx.graph.ir import Graph
from remx.graph.op import Op
from remx.ops.primitives.convolution import Conv, ConvTranspose, WeightGradient
from remx.ops.primitives.fused import product_of
from remx.ops.primitives.matmul import MatMul
from remx.ops.primitives.recurrence import Recur, RecurGradient


def flops_of(op: Op, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
    """The multiplies and adds of a convolution or a product, done the direct way; otherwise 0."""
    op = product_of(op)
    if isinstance(op, Conv):
        return 2 * math.prod(outputs[0]) * math.prod(inputs[1][1:])
    if isinstance(op, ConvTranspose | WeightGradient):
        weight = inputs[1] if isinstance(op, ConvTranspose) else outputs[0]
        return 2 * math.prod(inputs[0]) * math.prod(weight[1:])
    if isinstance(op, MatMul):
        return 2 * math.prod(outputs[0]) * inputs[0][-1]
    if isinstance(op, Recur | RecurGradient):
        return 2 * math.prod(outputs[0][:2]) * math.prod(inputs[op.input_names().index("weight")])
    return 0


def typical_flops(graph: Graph) -> int:
    return sum(
        flops_of(n.op, *[[typical(v.type.shape) for v in side] for side in (n.inputs, n.outputs)])
        for n in graph.nodes
        if n.op.heavy
    )
