"""Gives products of narrow numbers a float32 result, and widens operands that no kernel would read.

So a 16-bit or int8 layer meets the same rewrites as any other, and on a processor without
instructions for it, it runs on the float32 kernels.
"""

from collections.abc import Sequence

from remx.backends.selection import is_acceleratable, takes_dtypes
from remx.compiler.passes.codes import multiply_codes
from remx.core.dtypes import (
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    is_bfloat16,
    uint8,
    working_dtype,
)
from remx.core.types import TensorType
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import Rewriter, rewrite
from remx.ops.primitives.basic import Cast
from remx.ops.primitives.matmul import Product
from remx.ops.tensor.pointwise import Select


def is_widening(node: Node) -> bool:
    return isinstance(node.op, Cast) and node.op.dtype == float32


def widen(graph: Graph) -> Graph:
    graph = multiply_codes(graph)
    nodes = [n for n in graph.nodes if n.op.widens or isinstance(n.op, (Product, Select))]
    if not any(map(_is_narrow, nodes)) and not any(map(_has_whole_condition, nodes)):
        return graph
    # Products' results before they are rounded, for an only reader that would widen them again.
    unrounded: dict[Value, Operand] = {}

    def as_weight(F: Rewriter, value: Value) -> Operand:
        """In float32. If it was cast from that, packing it does the rounding."""
        producer = graph.producers.get(value)
        if producer is not None and is_bfloat16(value.type.dtype):
            if producer.op.strided:
                others = [F[other] for other in producer.inputs[1:]]
                return F(producer.op, as_weight(F, producer.inputs[0]), *others)
            if isinstance(producer.op, Cast) and producer.inputs[0].type.dtype == float32:
                return F[producer.inputs[0]]
        return F[value].astype(float32)

    def product(F: Rewriter, op: Product, inputs: Sequence[Value]) -> Operand:
        data, op = [F[value] for value in inputs[: op.data_count]], op.replace(narrow=True)
        weights = [as_weight(F, value) for value in inputs[op.data_count :]]
        types = [operand.type for operand in data + weights]
        if takes_dtypes(op, types):
            return F(op, *data, *weights)
        # Without dot products of bytes, there may be those of 16 bits, which are just as exact.
        in_16_bits = [TensorType(types[0].shape, int16), *types[1:]]
        if types[0].dtype in (int8, uint8) and takes_dtypes(op, in_16_bits):
            return F(op, data[0].astype(int16), *weights)
        if op.exact:  # float32 holds no long sum, and Winograd's method rounds even a short one
            factors = [x.astype(float64) for x in data + weights]
            return F(op.replace(narrow=False, exact=False), *factors)
        return F(op.replace(narrow=False), *[x.astype(float32) for x in data], *weights)

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        op, result = node.op, node.outputs[0]
        if node.inputs and node.inputs[0] in unrounded:
            wide = unrounded[node.inputs[0]]
            if is_widening(node):
                return [wide]
            if op.strided and len(node.inputs) == 1 and graph.only_consumer(result):
                unrounded[result] = F(op, wide)
        if _has_whole_condition(node):
            condition, *choices = (F[value] for value in node.inputs)
            return F.all(op, condition.astype(float32), *choices)
        if not _is_narrow(node):
            return None
        if isinstance(op, Product):
            wide = product(F, op, node.inputs)
            # Rounding to float16 may overflow, so it is never skipped.
            if graph.only_consumer(result) and result.type.dtype not in (float16, int32):
                unrounded[result] = wide
            return [wide.astype(result.type.dtype)]
        if takes_dtypes(op, [value.type for value in node.inputs]):
            return None
        inputs = [F[v].astype(working_dtype(v.type.dtype)) for v in node.inputs]
        return [x.astype(v.type.dtype) for x, v in zip(F.all(op, *inputs), node.outputs)]

    return rewrite(graph, rule)


def _has_whole_condition(node: Node) -> bool:
    """Only that keeps a selection out of a loop, and as a float it is zero in the same places."""
    if not isinstance(node.op, Select):
        return False
    return node.inputs[0].type.dtype.kind in "iub" and is_acceleratable(node.outputs[0].type)


def _is_narrow(node: Node) -> bool:
    if isinstance(node.op, Product) and node.op.narrow:
        return True
    return node.op.widens and working_dtype(node.inputs[0].type.dtype) != node.inputs[0].type.dtype
