"""Convolution, pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import float32, int8, is_floating, uint8
from remx.core.types import UNKNOWN
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.exporter import Exporter, converts
from remx.formats.onnx.writer import NEEDS_FIXED_SIZES, is_fixed
from remx.graph.emitter import Operand
from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.resampling import Resample
from remx.ops.primitives.windows import (
    Windows,
    is_channels_last,
    per_axis,
    to_channels_first,
    to_layout,
)


@converts("Convolution", "Deconvolution")
def _convolution(F: Exporter, op: Any, data: Operand, weight: Operand, *bias: Operand) -> Operand:
    last, (strides, dilations, pads) = op.channels_last(), op.geometry()
    data, weight = to_channels_first(data, last), to_channels_first(weight, last)
    options = {"strides": strides, "dilations": dilations, "pads": pads + pads}
    if op.title() == "Deconvolution" and any(op.target_shape):
        windows = op.windows(_fixed_sizes(data.shape[2:]))
        options["pads"] = windows.before + windows.after
    elif op.title() == "Deconvolution":
        options["output_padding"] = per_axis(op.adj, len(strides), "adj", 0)
    kind = "Conv" if op.title() == "Convolution" else "ConvTranspose"
    name = F.node(kind, data, weight, *bias, kernel_shape=op.kernel, group=op.num_group, **options)
    shape = (data.shape[0], op.num_filter, *[UNKNOWN] * len(strides))
    return to_layout(F.tensor(name, shape, data.dtype), last)


@converts(Conv)
def _on_codes(F: Exporter, op: Any, codes: Operand, *weights: Operand) -> Operand:
    windows, (filters, *_) = op.windows, weights[0].shape
    options = {"strides": windows.strides, "dilations": windows.dilations, "group": op.groups}
    pads = [*windows.before, *[max(cells, 0) for cells in windows.after]]
    name = F.node("Conv", codes.astype(weights[0].dtype), *weights, pads=pads, **options)
    return F.tensor(name, (codes.shape[0], filters, *windows.counts), weights[0].dtype)


def _fixed_sizes(sizes: Sequence[int]) -> tuple[int, ...]:
    if not is_fixed(sizes):
        raise Inexpressible(NEEDS_FIXED_SIZES)
    return tuple(sizes)


def _require_floating(data: Operand) -> None:
    if not is_floating(data.dtype):
        raise Inexpressible("it is exported for floating-point data only")


@converts("Pooling")
def _pooling(F: Exporter, op: Any, data: Operand) -> Operand:
    if op.pool_type == "max" and data.dtype in (int8, uint8):  # a quantized model's codes
        return _pooling(F, op, data.astype(float32)).astype(data.dtype)
    _require_floating(data)
    last = is_channels_last(op.layout, data.ndim - 2)
    data = to_channels_first(data, last)
    power = op.p_value if op.pool_type == "lp" and op.p_value and op.p_value > 1 else None
    terms = data**power if power else data
    if op.global_pool and op.pool_type in ("max", "avg"):
        name = F.node("GlobalMaxPool" if op.pool_type == "max" else "GlobalAveragePool", data)
        result = F.tensor(name, (*data.shape[:2], *[1] * (data.ndim - 2)), data.dtype)
    elif op.global_pool:
        result = terms.sum(range(2, data.ndim), keepdims=True)
    else:
        result = _pooled(F, op, terms, op.windows(data.shape[2:]))
    return to_layout(result ** (1 / power) if power else result, last)


def _pooled(F: Exporter, op: Any, data: Operand, windows: Windows) -> Operand:
    # ONNX's ceil_mode drops a window that starts in the padding, so "full" pads the end instead.
    before = windows.before
    after = before if op.pooling_convention == "valid" else windows.after
    counts_padding, cells = op.count_include_pad in (True, None), math.prod(windows.kernel)

    def pool(kind: str, x: Any, lead: Sequence[Any] = data.shape[:2], **options: Any) -> Operand:
        name = F.node(kind, x, kernel_shape=windows.kernel, strides=windows.strides, **options)
        return F.tensor(name, (*lead, *windows.counts), data.dtype)

    def padded(x: Operand, value: Any, margins: Sequence[int] = (0,) * len(before)) -> str:
        ends = ([0, 0, *[a - b for a, b in zip(end, margins)]] for end in (before, after))
        return F.node("Pad", x, [n for end in ends for n in end], F.array(value, x.dtype))

    if is_fixed(after) and all(-stride < end for stride, end in zip(windows.strides, after)):
        pads = (*before, *[max(end, 0) for end in after])
        if all(pad < kernel for pad, kernel in zip(pads, windows.kernel * 2)):
            if op.pool_type == "max":
                return pool("MaxPool", data, pads=pads)
            if op.pool_type != "avg":
                return pool("AveragePool", data, pads=pads, count_include_pad=1) * cells
            if not counts_padding or all(end <= start for start, end in zip(before, after)):
                return pool("AveragePool", data, pads=pads, count_include_pad=int(counts_padding))
    if op.pool_type == "max":
        return pool("MaxPool", padded(data, np.finfo(data.dtype).min))
    # Runtimes merge a Pad into the pool after it, and then reject padding as wide as the kernel.
    # So another node stands between them, here and below.
    sums = pool("AveragePool", F.node("Mul", padded(data, 0), F.array(cells, data.dtype)))
    if op.pool_type != "avg":
        return sums
    margins = before if counts_padding else (0,) * len(before)
    sizes = [size + 2 * margin for size, margin in zip(windows.sizes, margins)]
    counted = F.constant(cells, (1, 1, *sizes), data.dtype)
    counts = pool("AveragePool", F.node("Abs", padded(counted, 0, margins)), (1, 1))
    return sums / F._maximum_scalar(counts, scalar=1)


@converts(Resample, self_typed=True)
def _resample(F: Exporter, op: Any, data: Operand) -> Operand:
    _require_floating(data)
    shape = (*data.shape[: op.axis], *op.size, *data.shape[op.axis + 2 :])
    is_maps = (data.ndim, op.axis) == (4, 2)
    if is_maps and op.method in ("linear", "corners"):
        centres = "half_pixel" if op.method == "linear" else "align_corners"
        options = {"mode": "linear", "coordinate_transformation_mode": centres}
        return F.tensor(F.node("Resize", data, None, None, shape, **options), shape, data.dtype)
    if is_maps and op.method == "window" and op.size == (1, 1):
        return F.Pooling(data, global_pool=True, pool_type="avg")
    old, new = _fixed_sizes(data.shape[op.axis : op.axis + 2]), _fixed_sizes(op.size)
    if is_maps and op.method == "window" and not any(a % b for a, b in zip(old, new)):
        kernel = tuple(a // b for a, b in zip(old, new))
        return F.Pooling(data, kernel=kernel, stride=kernel, pool_type="avg")
    for axis, (length, wanted) in enumerate(zip(old, new), op.axis):
        # Resizing is linear, so its matrix is the resized identity.
        weights = op.replace(axis=0, size=(length, wanted)).compute(np.eye(length))
        lines = F.dot(F.swapaxes(data, dim1=axis, dim2=-1), F.array(weights, data.dtype))
        data = F.swapaxes(lines, dim1=axis, dim2=-1)
    return data


@converts("UpSampling")
def _upsampling(F: Exporter, op: Any, data: Operand, *others: Operand) -> Any:
    if others or not is_floating(data.dtype):
        return NotImplemented
    scales = F.array([1, 1, op.scale, op.scale], np.float32)
    options = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    return F.node("Resize", data, None, scales, mode="nearest", **options)


@converts("BilinearSampler")
def _bilinear_sampler(F: Exporter, op: Any, data: Operand, grid: Operand) -> str:
    return F.node("GridSample", data, grid.transpose((0, 2, 3, 1)), align_corners=1)


@converts("SpatialTransformer")
def _spatial_transformer(F: Exporter, op: Any, data: Operand, loc: Operand) -> Operand:
    grid = F.GridGenerator(loc, transform_type="affine", target_shape=op.target_shape)
    return F.BilinearSampler(data, grid)
