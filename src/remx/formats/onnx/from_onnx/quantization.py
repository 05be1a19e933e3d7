"""Quantized tensors, and exact products of them."""

from typing import Any

import numpy as np

from remx.core.dtypes import as_dtype, float32, float64, int32, is_floating, uint8, working_dtype
from remx.formats.onnx.from_onnx.convolution import convolution
from remx.formats.onnx.from_onnx.layers import matmul
from remx.formats.onnx.from_onnx.reductions import limits
from remx.formats.onnx.from_onnx.slices import sliced
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced, is_same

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


def _summing_dtype(terms: Any) -> np.dtype:
    return float32 if terms <= _EXACT_TERMS else float64


@converts("MatMulInteger")
def _integer_matmul(G: Folder, a: Traced, b: Traced, a_zero: Any = None, b_zero: Any = None) -> Any:
    dtype = _summing_dtype(b.shape[-min(b.ndim, 2)])
    a_zero = None if a_zero is None else _beside(G, a_zero, a, -2)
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
