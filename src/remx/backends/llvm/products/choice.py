"""Chooses the kernel for a convolution or a matrix product."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.backends.kernel import DeclinedError, Kernel, Slot
from remx.backends.llvm.language.values import WIDTH
from remx.backends.llvm.products import (
    depthwise,
    direct_gradient,
    planar,
    winograd,
    winograd_gradient,
)
from remx.backends.llvm.products.arithmetic import Arithmetic, arithmetic_for
from remx.backends.llvm.products.epilogue import Epilogue, matrix_layout
from remx.backends.llvm.products.gemm import Rows, gemm
from remx.backends.llvm.products.packing import Panels, offsets_of
from remx.backends.llvm.products.padding import Bordered
from remx.backends.llvm.products.tiles import tile_shape
from remx.core.dtypes import float32, is_floating
from remx.core.layout import channels_last, row_major
from remx.core.settings import settings
from remx.core.types import TensorType
from remx.ops.correlation import Spread, WeightGradient
from remx.ops.fused import product_of
from remx.ops.matmul import MatMul
from remx.ops.windows import Windows

_FEW_CHANNELS = 4
_MOST_TABLE_ENTRIES = 1 << 24


def _check_offsets(*slots: Slot) -> None:
    """Tables hold 32-bit offsets."""
    for slot in slots:
        if (
            sum(abs(s) * n for s, n in zip(slot.strides, slot.type.shape)) + slot.type.size
            >= 1 << 30
        ):
            raise DeclinedError("an operand is too large for 32-bit offsets")


def takes_narrow(op: Any, inputs: Sequence[TensorType]) -> bool:
    """Whether a product's kernel reads its data in these dtypes, rather than a float32 copy."""
    data, arithmetic = inputs[0], arithmetic_for(inputs[0].dtype)
    if arithmetic is None:
        return False
    if isinstance(op, MatMul):
        return data.shape[-1] % arithmetic.per_word == 0
    is_gradient = isinstance(op, WeightGradient)
    channels = inputs[is_gradient].shape[1]
    if op.groups > 1:
        weight = (data.shape[1], channels // op.groups) if is_gradient else inputs[1].shape
        return depthwise.fits(op.windows, op.groups, weight)
    if is_gradient:
        return channels > _FEW_CHANNELS
    if isinstance(op, Spread) and max(op.windows.strides) > 1:
        return False
    windows = op.windows.reversed() if isinstance(op, Spread) else op.windows
    return channels % arithmetic.per_word == 0 or _takes_border(windows, channels)


def _arithmetic(data: Slot) -> Arithmetic:
    arithmetic = arithmetic_for(data.type.dtype)
    if arithmetic is None:
        raise DeclinedError(f"this processor has no products of {data.type.dtype}")
    return arithmetic


def _winograd_size(windows: Windows, data: Slot, filters: int, steady: bool) -> int:
    if not settings.winograd or not winograd.fits(windows) or not is_floating(data.type.dtype):
        return 0
    batch, channels = data.type.shape[:2]
    per_word = _arithmetic(data).per_word
    return winograd.best_size(batch, windows.counts, channels, filters, steady, per_word)


def convolution(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    product, (data, weight), result = product_of(op), inputs[:2], outputs[0].type.shape
    flipped = isinstance(product, Spread)
    _check_offsets(data, weight)
    end = Epilogue(op, inputs, outputs[0], axis=1)
    if depthwise.fits(product.windows, product.groups, weight.type.shape):
        return depthwise.convolve(product, flipped, data, weight, result, end)
    if product.groups > 1:
        raise DeclinedError("it has groups, and the depthwise kernel does not fit")
    if flipped and max(product.windows.strides) > 1:
        raise DeclinedError("a transposed convolution must have stride 1")
    # With stride 1, spreading maps is a convolution of them with the flipped filter.
    windows = product.windows.reversed() if flipped else product.windows
    is_plain = not flipped and not end.form.varies and set(end.form.dtypes) == {float32}
    if is_plain and _suits_planar(windows, data, outputs[0]):
        outer = Windows(*(values[:-1] for values in windows))
        return planar.convolve(
            product, end.body, _table(outer, windows.sizes[-1]), list(inputs), result
        )
    if size := _winograd_size(windows, data, result[1], weight.steady):
        return winograd.convolve(size, data, weight, result, windows.before, flipped, end)
    arithmetic = _arithmetic(data)
    rows = window_rows(windows, data, arithmetic.per_word)
    tile = tile_shape(rows.length, result[1])
    axes = int(flipped), 1 - flipped
    weights = Panels(weight.type.shape, *axes, tile.columns, flipped, arithmetic=arithmetic)
    return gemm("convolution:direct", rows, weights, result[1], tile, end)


def _suits_planar(windows: Windows, data: Slot, result: Slot) -> bool:
    shape, filters = data.type.shape, result.type.shape[1]
    return (
        data.strides == row_major(shape)
        and shape[1] <= 16
        and (
            filters <= WIDTH // 2
            or (result.strides == row_major(result.type.shape) and shape[1] <= 4)
        )
        and windows.counts[-1] >= 2 * WIDTH
        and windows.strides[-1] <= 2
        and windows.kernel[-1] <= 11
    )


def weight_gradient(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    (maps, data), weight = inputs, outputs[0].type.shape
    _check_offsets(maps, data, outputs[0])
    if depthwise.fits(op.windows, op.groups, weight):
        return depthwise.weight_gradient(op.windows, maps, data, weight)
    if op.groups > 1:
        raise DeclinedError("it has groups, and the depthwise kernel does not fit")
    if size := _winograd_size(op.windows, data, weight[0], steady=False):
        return winograd_gradient.weight_gradient(size, maps, data, weight, op.windows.before)
    rows = window_rows(op.windows, data, per_word=1)
    return direct_gradient.weight_gradient(maps, rows, weight, _arithmetic(data))


def _takes_border(windows: Windows, channels: int) -> bool:
    return channels <= _FEW_CHANNELS and windows.dilations[-1] == 1 and min(windows.before) >= 0


def window_rows(windows: Windows, data: Slot, per_word: int) -> Rows:
    """Each window as a row of a matrix, measured in units of `per_word` elements."""
    shape = data.type.shape
    count, (words, spare) = shape[0] * math.prod(windows.counts), divmod(shape[1], per_word)
    layout, stride = matrix_layout(data, 1)
    if stride % per_word:
        layout, stride = channels_last(shape), shape[1]
    stride //= per_word
    if max(windows.kernel + windows.strides) == 1 and windows.sizes == windows.counts and not spare:
        return Rows(layout, count, stride, words)
    if not _takes_border(windows, shape[1]):
        return Rows(layout, count, stride * math.prod(shape[2:]), words, _table(windows, stride))
    after = tuple(max(cells, 0) for cells in windows.after)
    bordered = Bordered(shape, windows.before, after, data.type.dtype)
    inside = windows._replace(
        sizes=bordered.sizes, kernel=(*windows.kernel[:-1], 1), before=(0,) * len(windows.kernel)
    )
    words = bordered.pixel_words
    image, run = words * math.prod(bordered.sizes), words * windows.kernel[-1]
    return Rows(bordered, count, image, run, _table(inside, words))


def _table(windows: Windows, pixel_stride: int) -> np.ndarray:
    if math.prod(windows.counts + windows.kernel) > _MOST_TABLE_ENTRIES:
        raise DeclinedError("the table of its windows would be too large")
    if math.prod(windows.sizes) * pixel_stride >= 1 << 31:
        raise DeclinedError("the padded image is too large for 32-bit offsets")
    offsets, inside = np.zeros((1, 1), np.int32), np.ones((1, 1), bool)
    for size, count, kernel, stride, dilation, before in zip(*windows):
        cells = np.add.outer(np.arange(count) * stride, np.arange(kernel) * dilation - before)
        cells, shape = cells.astype(np.int32)[:, None], (len(offsets) * count, -1)
        offsets = (offsets[:, None, :, None] * size + cells).reshape(shape)
        inside = (inside[:, None, :, None] & (cells >= 0) & (cells < size)).reshape(shape)
    return np.where(inside, offsets * np.int32(pixel_stride), np.int32(-1))


def matmul(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    (lhs, rhs), (*batch, count, depth) = inputs[:2], inputs[0].type.shape
    rank, columns = len(batch) + 2, rhs.type.shape[-1]
    _check_offsets(lhs, rhs)
    arithmetic = _arithmetic(lhs)
    per_word = arithmetic.per_word
    # Packing the right operand, or transposing the left, pays only if it is used enough.
    is_brief = not rhs.steady and (count < 16 or (lhs.strides[-1] > 1 and columns < 256))
    if is_brief and per_word == 1:
        raise DeclinedError("the product is too thin to repay packing its operands")
    in_words = lhs.strides[-1] == 1 and not any(step % per_word for step in lhs.strides[:-1])
    layout = lhs.strides if in_words else row_major(lhs.type.shape)
    starts = offsets_of(tuple(batch), layout) // per_word
    rows = Rows(layout, count, layout[-2] // per_word, depth // per_word, matrices=starts)
    tile = tile_shape(count, columns)
    weights = Panels(rhs.type.shape, rank - 1, rank - 2, tile.columns, arithmetic=arithmetic)
    end = Epilogue(op, inputs, outputs[0], axis=rank - 1)
    return gemm("matmul:packed", rows, weights, columns, tile, end)
