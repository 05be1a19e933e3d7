"""Runs a product on 8-bit codes if both its factors were decoded from such, as in ONNX's QDQ form."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from remx.core.dtypes import float32, int8, uint8
from remx.core.sizes.symbols import is_symbolic
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import find_op
from remx.graph.rewrite import Rewriter, rewrite
from remx.ops.primitives.basic import Cast, Transpose
from remx.ops.primitives.codes import centred_product
from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.matmul import MatMul
from remx.ops.primitives.standardize import along

# A sum of so many products of bytes fits in 32 bits.
_MOST_TERMS = 1 << 16
_Multiply, _Subtract = find_op("broadcast_mul"), find_op("broadcast_sub")


class _Decoded(NamedTuple):
    """(codes - zero) * step."""

    codes: Operand
    step: Operand
    zero: Operand | None


def _decoded(F: Rewriter, graph: Graph, value: Value) -> _Decoded | None:
    """What it leaves in `F` is pruned if nothing reads it."""
    views: list[Node] = []
    while (node := graph.producers.get(value)) and node.op.strided and len(node.inputs) == 1:
        views, value = [node, *views], node.inputs[0]
    if node is None or not isinstance(node.op, _Multiply):
        return None
    step, zero, node = F[node.inputs[1]], None, graph.producers.get(node.inputs[0])
    if node is not None and isinstance(node.op, _Subtract) and _is_number(node.inputs[1]):
        zero, node = F[node.inputs[1]].reshape(()), graph.producers.get(node.inputs[0])
    if node is None or not isinstance(node.op, Cast):
        return None
    codes = F[node.inputs[0]]
    if codes.dtype not in (int8, uint8) or codes.shape != value.type.shape:
        return None
    step = step.reshape((*[1] * (codes.ndim - step.ndim), *step.shape))
    for view in views:
        codes = F(view.op, codes)
        if isinstance(view.op, Transpose):
            step = F(view.op, step)
        elif step.size == 1:
            step = step.reshape((1,) * codes.ndim)
        elif view.outputs[0].type != view.inputs[0].type or not view.op.view:
            return None
    return _Decoded(codes, step, zero)


def _is_number(value: Value) -> bool:
    return not is_symbolic(value.type) and value.type.size == 1


def multiply_codes(graph: Graph) -> Graph:
    if not any(value.type.dtype in (int8, uint8) for value in graph.inputs):
        return graph

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        op, (shape, dtype, _) = node.op, node.outputs[0].type
        if not isinstance(op, Conv | MatMul) or op.narrow or dtype != float32:
            return None
        data, weight = (_decoded(F, graph, value) for value in node.inputs[:2])
        if data is None or weight is None or (axis := op.filter_axis(len(shape))) is None:
            return None
        filters, sizes = shape[1], weight.codes.shape
        is_by_filter = weight.step.size == weight.step.shape[axis] and data.step.size == 1
        if not (is_by_filter and 0 < math.prod(sizes) <= filters * _MOST_TERMS):
            return None
        bare = (op.replace(has_bias=False) if isinstance(op, Conv) else op).replace(narrow=True)
        sums = centred_product(F, bare, data.codes, weight.codes, data.zero, weight.zero)
        steps = weight.step.reshape((weight.step.size,)) * data.step.reshape(())
        result = sums * along(steps, 1, len(shape))
        return [result + along(F[node.inputs[2]], 1, len(shape)) if node.inputs[2:] else result]

    return rewrite(graph, rule)
