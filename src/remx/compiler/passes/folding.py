"""Folds BatchNorm's stored statistics into the convolution or dense layer before it, and puts an
average ahead of a 1x1 convolution."""

from collections.abc import Sequence

import numpy as np

from remx.backends import selection
from remx.compiler.passes.weights import invariant_values
from remx.core.dtypes import float32
from remx.core.sizes.symbols import matches, typical
from remx.core.tensor import is_large_weight
from remx.core.types import TensorType
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import find_op
from remx.graph.rewrite import Rewriter, rewrite
from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.elementwise import Elementwise, Math, Number
from remx.ops.primitives.pooling import SumPool
from remx.ops.primitives.standardize import ApplyStatistics, along

# Up to this, only weights above 1e31 can overflow.
_LARGEST_SCALE = 1 << 24
# With this many filters of this many terms, one more multiplication is not noticed.
_WIDE = 64


class NotFoldableError(Exception):
    """With infinite weights, or those that a scale makes so, a fold would move the NaNs."""


class _Moderate(Elementwise):
    """Its input. It is evaluated when the weights change, and stops a fold that would be wrong."""

    def formula(self, m: Math, data: Number) -> Number:
        return data

    def shortcut(self, types: Sequence[TensorType]) -> None:
        return None

    def compute(self, data: np.ndarray) -> np.ndarray:  # type: ignore[override]
        if (abs(data) > _LARGEST_SCALE).any():
            raise NotFoldableError
        return data


def fold_statistics(graph: Graph, weights: frozenset[int]) -> Graph:
    invariant = invariant_values(graph, weights)
    # Decided for the whole graph, so that its layers share kernels.
    sizes = (typical(graph.inputs[position].type.nbytes) for position in weights)
    spares_weights = any(map(is_large_weight, sizes)) and selection.unpacks()

    def sole_producer(value: Value) -> Node | None:
        return graph.producers.get(value) if graph.only_consumer(value) else None

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        op, dtype = node.op, node.outputs[0].type.dtype
        if type(op) is SumPool and dtype == float32:
            product = sole_producer(node.inputs[0])
            is_fixed = product is not None and invariant.issuperset(product.inputs[1:])
            return _pooled_first(F, op, product) if product and is_fixed else None
        if not isinstance(op, ApplyStatistics) or op.axis != 1 or dtype != float32:
            return None
        product, biases = sole_producer(node.inputs[0]), []
        if product is not None and _adds_channel_bias(product):
            biases, product = [product.inputs[1]], sole_producer(product.inputs[0])
        rank = len(node.outputs[0].type.shape)
        if product is None or (axis := product.op.filter_axis(rank)) is None:
            return None
        if not invariant.issuperset((*node.inputs[1:], *product.inputs[1:], *biases)):
            return None
        given = [F[value] for value in (*node.inputs[1:], *product.inputs[2:], *biases)]
        scale, shift = F.repeating((_affine, op.meaning), given, _affine, F, op, given)
        weight = typical(product.inputs[1].type)
        filters = weight.shape[axis]
        if spares_weights and filters >= _WIDE and weight.size >= _WIDE * filters:
            return [_scaled_afterwards(F, product, scale, shift)]
        return [_scaled(F, product, along(scale, axis, rank), shift)]

    return rewrite(graph, rule)


def _pooled_first(F: Rewriter, pool: SumPool, product: Node) -> list[Operand] | None:
    """Both are linear, and so the convolution has fewer pixels, as between DenseNet's stages."""
    op, (sizes, counts, *_) = product.op, pool.windows
    if not isinstance(op, Conv) or op.narrow or pool.averaged_margins is None:
        return None
    if max(op.windows.kernel + op.windows.strides) > 1 or not matches(op.windows.sizes, sizes):
        return None
    # A window that counts padding would take only a part of the bias.
    if min(pool.windows.strides) == 1 or (op.has_bias and pool.windows.is_padded):
        return None
    data, weight, *bias = (F[value] for value in product.inputs)
    pooled, F.node_name = F(pool, data), product.name
    op = op.replace(windows=op.windows._replace(sizes=counts, counts=counts))
    return [F(op, pooled, F(_Moderate(), weight), *bias)]


def _affine(F: Rewriter, op: ApplyStatistics, given: Sequence[Operand]) -> list[Operand]:
    """The scale and the shift that do the work of the statistics and of any biases before them."""
    gamma, beta, mean, variance, *biases = given
    scale, shift = F(_Moderate(), gamma * F.rsqrt(variance + op.eps)), -mean
    for bias in biases:
        shift = shift + bias.reshape(mean.shape)
    return [scale, shift * scale + beta]


def _adds_channel_bias(node: Node) -> bool:
    if not isinstance(node.op, find_op("broadcast_add")):
        return False
    shape, bias = node.outputs[0].type.shape, node.inputs[1].type.shape
    return node.inputs[0].type.shape == shape and bias == (shape[1], *[1] * (len(shape) - 2))


def _scaled_afterwards(F: Rewriter, product: Node, scale: Operand, shift: Operand) -> Operand:
    """This leaves the weight as it is, so that its packed form can be the only one."""
    op = product.op.replace(has_bias=False) if isinstance(product.op, Conv) else product.op
    result = F(op, *[F[value] for value in product.inputs[:2]])
    return result * along(scale, 1, result.ndim) + along(shift, 1, result.ndim)


def _scaled(F: Rewriter, product: Node, scale: Operand, shift: Operand) -> Operand:
    op, data, weight = product.op, F[product.inputs[0]], F[product.inputs[1]] * scale
    if isinstance(op, Conv):
        return F(op.replace(has_bias=True), data, weight, shift)
    return F(op, data, weight) + along(shift, 1, data.ndim)
