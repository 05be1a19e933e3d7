"""Quantized tensors, and exact products of them."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import (
    as_dtype,
    float32,
    float64,
    int8,
    int32,
    is_floating,
    uint8,
    working_dtype,
)
from remx.formats.onnx.from_onnx.convolution import convolution
from remx.formats.onnx.from_onnx.layers import matmul
from remx.formats.onnx.from_onnx.reductions import limits
from remx.formats.onnx.from_onnx.slices import sliced
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.primitives import Saturate
from remx.formats.onnx.importing.traced import Traced, is_same
from remx.ops.primitives.matmul import MatMul
from remx.ops.primitives.rescaling import Encode, SumOfCodes

# float32 holds every sum of so many products of two differences of bytes.
_EXACT_TERMS = 2**24 // 255**2
# And of so many products of a byte and a signed byte.
_EXACT_CODES = 512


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
        x if x is None else _beside(G, x, codes, axis, block_size) for x in (scale, zero)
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


def _on_codes(G: Folder, a: Any, b: Any, a_zero: Any, b_zero: Any) -> Any:
    """Rows times a matrix, on the int8 kernels. Their sums come as floats, so they are kept short."""
    rows, shift = a.reshape((math.prod(a.shape[:-1]), a.shape[-1])), 128 * (b.dtype != int8)
    weights = b.astype(float32) - shift if shift else b.astype(float32)
    total: Any = None
    for start in range(0, b.shape[0], _EXACT_CODES):
        end = start + _EXACT_CODES if start + _EXACT_CODES < b.shape[0] else None
        factors = sliced(G, rows, 1, start, end), sliced(G, weights, 0, start, end)
        sums = G(Encode(dtype=int32), G(MatMul(narrow=True), *factors))
        total = sums if total is None else total + sums
    if a_zero is not None:
        total = total - a_zero.astype(int32) * G(SumOfCodes(axes=(0,)), weights)
    if b_zero is not None or shift:
        b_zero = G.array(-shift, int32) if b_zero is None else b_zero.astype(int32) - shift
        total = total - b_zero * G.sum(_centred(rows, a_zero, int32), axis=1, keepdims=True)
    return total.reshape((*a.shape[:-1], b.shape[1]))


def _summing_dtype(terms: Any) -> np.dtype:
    return float32 if terms <= _EXACT_TERMS else float64


@converts("MatMulInteger")
def _integer_matmul(G: Folder, a: Traced, b: Traced, a_zero: Any = None, b_zero: Any = None) -> Any:
    a_zero = None if a_zero is None else _beside(G, a_zero, a, -2)
    is_layer = b.ndim == 2 <= a.ndim and b.size > 0 and (a_zero is None or not a_zero.ndim)
    if is_layer and a.dtype.itemsize == b.dtype.itemsize == 1:
        return _on_codes(G, a, b, a_zero, b_zero)
    dtype = _summing_dtype(b.shape[-min(b.ndim, 2)])
    return matmul(G, _centred(a, a_zero, dtype), _centred(b, b_zero, dtype)).astype(int32)


@converts("ConvInteger")
def _integer_convolution(
    G: Folder,
    data: Traced,
    weight: Traced,
    zero: Any = None,
    weight_zero: Any = None,
    **geometry: Any,
) -> Any:
    # Winograd's method in float32 is not exact, however few the terms.
    weight_zero = None if weight_zero is None else _beside(G, weight_zero, weight, 0)
    factors = _centred(data, zero, float64), _centred(weight, weight_zero, float64)
    return convolution(G, *factors, **geometry).astype(int32)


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
