"""Products of 8-bit codes that count from zero points."""

from typing import Any

from remx.core.dtypes import float32, int8, int32
from remx.graph.emitter import Emitter, Operand
from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.matmul import MatMul
from remx.ops.primitives.rescaling import Encode, SumOfCodes
from remx.ops.primitives.standardize import along


def centred_product(
    F: Emitter, op: Conv | MatMul, data: Operand, weight: Operand, zero: Any, weight_zero: Any
) -> Operand:
    """(data - zero) times (weight - weight_zero), by a narrow `op` that reads the codes themselves.

    Either zero point may be None. The data's is a scalar, and the weights' may be one for each filter.
    """
    dtype = int32 if op.exact else float32

    def with_data(weights: Operand) -> Operand:
        sums = F(op, data, weights)
        if zero is None:
            return sums
        return sums - zero.astype(dtype) * _with_ones(F, op, weights).astype(dtype)

    weights, offsets = weight.astype(float32), None
    if weight_zero is not None:
        offsets = weight_zero.astype(dtype)
    if weight.dtype != int8:  # kernels take signed weights
        weights = weights - 128
        offsets = F.constant(-128, (), dtype) if offsets is None else offsets - 128
    total = with_data(weights)
    if offsets is None:
        return total
    # Each group of filters needs the sum of the data that it reads.
    shape = (op.groups, *weight.shape[1:]) if isinstance(op, Conv) else (weight.shape[0], 1)
    sums = with_data(F.constant(1, shape, float32))
    if 1 < sums.shape[1] < total.shape[1]:
        sums = F.repeat(sums, repeats=total.shape[1] // sums.shape[1], axis=1)
    return total - along(offsets.reshape((offsets.size,)), 1, total.ndim) * sums


def _with_ones(F: Emitter, op: Conv | MatMul, weights: Operand) -> Operand:
    """The product with data that is all 1. Padding stays 0, so it differs near the edges."""
    if isinstance(op, MatMul):
        return F(SumOfCodes(axes=(0,)), weights)
    if not op.windows.is_padded:
        sums = F(SumOfCodes(axes=tuple(range(1, weights.ndim))), weights)
        return along(sums.reshape(weights.shape[:1]), 1, weights.ndim)
    ones = F.constant(1, (1, 1, *op.windows.sizes), float32)
    taps = F(SumOfCodes(axes=(1,)), weights).astype(float32)
    sums = F(Conv(windows=op.windows, groups=1), ones, taps)
    return F(Encode(dtype=int32), sums) if op.exact else sums
