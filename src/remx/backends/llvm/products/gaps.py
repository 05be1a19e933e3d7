"""A layout for an image whose windows leave gaps: channels-last, with only the pixels that they hold.

Data that has to be converted anyway is then converted only as far as it is read.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.values import WIDTH
from remx.backends.llvm.products.rows import FEW_CHANNELS
from remx.core.dtypes import DType
from remx.core.layout import Strides, channels_last
from remx.core.sizes.symbols import table, typical
from remx.core.types import Shape, TensorType
from remx.ops.primitives.windows import Windows

# Gathering a number takes nearly twice as long as transposing it.
_MOST_SHARE = 0.55
# About so many that are kept share a line of the cache.
_PIXELS_TO_A_LINE = 2


def _closed(windows: Windows) -> Windows:
    """Along each axis with gaps, the same windows side by side. Their padding becomes cells."""
    axes = [
        (count * kernel, count, kernel, kernel, 1, 0) if kernel < stride else axis
        for axis in zip(*windows)
        for _, count, kernel, stride, *_ in [axis]
    ]
    return Windows(*zip(*axes))


def _offsets(windows: Windows, strides: Strides) -> np.ndarray:
    """Where each pixel that is kept lies in its image, or -1 if it is padding."""
    offsets: np.ndarray = np.zeros((), np.int64)
    for (size, count, kernel, stride, dilation, before), step in zip(zip(*windows), strides):
        cells = np.arange(size)
        if kernel < stride:
            cells = np.add.outer(np.arange(count) * stride, np.arange(kernel) * dilation) - before
        own = np.where((cells >= 0) & (cells < size), cells * step, -(1 << 32))
        offsets = np.add.outer(offsets, own.ravel())
    return offsets.clip(-1).astype(np.int32).ravel()


@dataclasses.dataclass(frozen=True)
class _WithoutGaps:
    shape: Shape
    dtype: DType
    windows: Windows

    takes_any_strides: ClassVar[bool] = True

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    def converter(self, type_: TensorType, strides: Strides) -> Kernel:
        arguments = Arguments(
            offsets=table(_offsets, self.windows, strides[2:]),
            shape=(*self.shape[:2], math.prod(self.shape[2:])),
            strides=strides[:2],
        )
        code = jit.compiled(("gaps", self.dtype), lambda: _write(arguments, self.dtype))
        threads = jit.threads_for(2 * math.prod(self.shape))
        return jit.kernel("pack:without gaps", code, [strides], [self], threads, arguments)


def _write(arguments: Arguments, dtype: DType) -> Builder:
    k = Builder([dtype, dtype], arguments)
    given = k.read(k.arguments)
    (batch, channels, pixels), (image_stride, channel_stride) = given.shape, given.strides
    # Pixels are innermost, so that only a vector's channels are read side by side.
    dims = [batch, ceil_div(channels, WIDTH), pixels]
    lanes = k.lane_numbers() * channel_stride.in_all_lanes()
    for image, vector, pixel in k.positions(dims, *k.share(math.prod(dims))):
        channel, offset = vector * WIDTH, (given.offsets + pixel).load_int32()
        mask = k.first_lanes(channels - channel)
        source = k.operands[0] + image * image_stride + channel * channel_stride + offset
        for lane in range(0, WIDTH, _PIXELS_TO_A_LINE):  # of the next vector's channels
            (source + (WIDTH + lane + pixel % _PIXELS_TO_A_LINE) * channel_stride).prefetch(level=2)
        values = source.gather(lanes, (offset >= 0).choose(mask, False))
        (k.operands[1] + (image * pixels + pixel) * channels + channel).store(values, mask)
    return k


def closing_gaps(
    lower: Callable[[Any, Sequence[Slot]], Kernel], op: Any, inputs: Sequence[Slot], position: int
) -> Kernel:
    """`lower(op, inputs)`, on this layout if that pays. The windows lie over one of the inputs."""
    data, windows = inputs[position], _closed(op.windows)
    share = typical(math.prod(windows.sizes)) / typical(math.prod(op.windows.sizes))
    if share > _MOST_SHARE or data.strides[1] == 1 or data.type.shape[1] <= FEW_CHANNELS:
        return lower(op, inputs)
    shape, slots = (*data.type.shape[:2], *windows.sizes), list(inputs)
    slots[position] = Slot(data.type._replace(shape=shape), channels_last(shape))
    kernel = lower(op.replace(windows=windows), slots)
    layouts = list(kernel.input_layouts)
    if layouts[position] != slots[position].strides:
        return lower(op, inputs)
    layouts[position] = _WithoutGaps(shape, data.type.dtype, op.windows)
    return dataclasses.replace(kernel, input_layouts=layouts)
