"""Quantized tensors, and exact products of them."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import (
    as_dtype,
    float32,
    float64,
    int32,
    is_floating,
    uint8,
    working_dtype,
)
from remx.core.types import TensorType
from remx.formats.onnx.from_onnx.convolution import AutoPad, filter_geometry
from remx.formats.onnx.from_onnx.layers import matmul
from remx.formats.onnx.from_onnx.reductions import limits
from remx.formats.onnx.from_onnx.slices import sliced
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.primitives import Saturate
from remx.formats.onnx.importing.traced import Deferred, Traced, is_open, is_same
from remx.graph.rules import output_types
from remx.ops.nn.convolution import Convolution
from remx.ops.primitives.codes import centred_product
from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.matmul import MatMul

# float32 holds every sum of so many products of two differences of bytes.
_EXACT_TERMS = 2**24 // 255**2


def _beside(G: Folder, setting: Any, data: Traced, axis: int, block_size: int = 0) -> Any:
    """A scale or a zero point, for the whole, each slice or each block, ready to broadcast."""
    if block_size:
        repeated = G.repeat(setting, repeats=block_size, axis=axis)
        return sliced(G, repeated, axis, 0, data.shape[axis])
    if not setting.ndim or is_same(setting.size, 1):
        return setting.reshape(())
    return setting.along(axis, max(data.ndim, 1)) if setting.ndim == 1 else setting


def _saturated(G: Folder, steps: Any, zero: Any, dtype: np.dtype) -> Any:
    codes = G._npi_rint(steps).astype(working_dtype(steps.dtype))
    low, high = limits(dtype)
    shifted = codes if zero is None else codes + zero.astype(codes.dtype)
    if shifted.dtype == float32 and dtype.itemsize == 1:  # kernels narrow only in this way
        return G(Saturate(dtype=dtype), shifted)
    return G.clip(shifted, a_min=low, a_max=high).astype(dtype)


def _unless_zero(zero: Any) -> Any:
    return None if zero is None or (zero.is_constant and not zero.value.any()) else zero


def _centred(codes: Any, zero: Any, dtype: np.dtype) -> Any:
    return codes.astype(dtype) if zero is None else codes.astype(dtype) - zero.astype(dtype)


@converts("QuantizeLinear")
def _quantize(
    G: Folder,
    data: Traced,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: str | None = None,
    precision: str | None = None,
    saturate: int = 1,  # of 8-bit floats, which are refused as dtypes
) -> Traced:
    dtype = as_dtype(output_dtype or uint8) if zero is None else zero.dtype
    wide = as_dtype(precision or (scale.dtype if is_floating(scale.dtype) else float64))
    scale, zero = (x if x is None else _beside(G, x, data, axis, block_size) for x in (scale, zero))
    return _saturated(G, data.astype(wide) / scale.astype(wide), zero, dtype)


@converts("DequantizeLinear")
def _dequantize(
    G: Folder,
    codes: Traced,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: str | None = None,
) -> Traced:
    scale, zero = (
        x if x is None else _beside(G, x, codes, axis, block_size)
        for x in (scale, _unless_zero(zero))
    )
    values = _centred(codes, zero, float32) * scale.astype(float32)
    return values.astype(as_dtype(output_dtype or scale.dtype))


@converts("DynamicQuantizeLinear")
def _quantize_by_range(G: Folder, data: Traced) -> Any:
    values: Any = data if data.size else G.constant(0, (1,), data.dtype)
    low = G._minimum_scalar(G.min(values), scalar=0).reshape(())
    width = G._maximum_scalar(G.max(values), scalar=0).reshape(()) - low
    scale = (width / 255).unless(width.equals(0), 1)
    zero = G(Saturate(dtype=uint8), -low / scale)
    return [_saturated(G, data / scale, zero, uint8), scale, zero]


def _summing_dtype(terms: Any) -> np.dtype:
    return float32 if terms <= _EXACT_TERMS else float64


@converts("MatMulInteger")
def _integer_matmul(G: Folder, a: Traced, b: Traced, a_zero: Any = None, b_zero: Any = None) -> Any:
    a_zero, b_zero = _unless_zero(a_zero), _unless_zero(b_zero)
    a_zero = None if a_zero is None else _beside(G, a_zero, a, -2)
    is_layer = b.ndim == 2 <= a.ndim and b.size > 0 and (a_zero is None or not a_zero.ndim)
    if is_layer and a.dtype.itemsize == b.dtype.itemsize == 1:
        rows = a.reshape((math.prod(a.shape[:-1]), a.shape[-1]))
        total = centred_product(G, MatMul(narrow=True, exact=True), rows, b, a_zero, b_zero)
        return total.reshape((*a.shape[:-1], b.shape[1]))
    dtype = _summing_dtype(b.shape[-min(b.ndim, 2)])
    return matmul(G, _centred(a, a_zero, dtype), _centred(b, b_zero, dtype)).astype(int32)


@converts("ConvInteger")
def _integer_convolution(
    G: Folder,
    data: Traced,
    weight: Traced,
    zero: Any = None,
    weight_zero: Any = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    geometry, before, after = filter_geometry(
        data, weight, kernel_shape, strides, dilations, pads, auto_pad
    )
    sizes, zero = data.shape[2:], _unless_zero(zero)
    if is_open((data.shape, weight.shape)):
        raise Deferred
    # The layer checks the shapes. Its own padding would be the same at both ends.
    layer = Convolution.parse({"num_group": group, "no_bias": True, **geometry})
    padded = (*data.shape[:2], *map(sum, zip(sizes, before, after, strict=True)))
    output_types(layer, [TensorType(shape, float32) for shape in (padded, weight.shape)])
    if min(*before, *after) < 0:
        raise ValueError("pads cannot be negative")
    windows = layer.windows(padded[2:])._replace(sizes=sizes, before=tuple(before))
    op = Conv(windows=windows, groups=group, narrow=True, exact=True)
    zero = None if zero is None else zero.reshape(())
    return centred_product(G, op, data, weight, zero, _unless_zero(weight_zero))


def _requantized(G: Folder, sums: Any, first: Any, second: Any, scale: Any, zero: Any) -> Any:
    ratio = first.astype(float32) * second.astype(float32) / scale.astype(float32)
    return _saturated(G, sums.astype(float32) * ratio, zero, zero.dtype)


@converts("QLinearMatMul")
def _linear_matmul(G: Folder, *inputs: Traced) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    sums = _integer_matmul(G, a, b, a_zero, b_zero)
    return _requantized(G, sums, _beside(G, a_scale, a, -2), b_scale, scale, zero)


@converts("QLinearConv")
def _linear_convolution(G: Folder, *inputs: Any, **geometry: Any) -> Any:
    data, data_scale, data_zero, weight, weight_scale, weight_zero, scale, zero, *bias = inputs
    sums = _integer_convolution(G, data, weight, data_zero, weight_zero, **geometry)
    if bias and bias[0] is not None:
        sums = sums + bias[0].along(1, sums.ndim)
    return _requantized(G, sums, data_scale, _beside(G, weight_scale, sums, 1), scale, zero)
