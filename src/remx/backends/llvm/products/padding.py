"""A layout for images: channels-last inside a border of zeros.

A whole row of a window is then one run of memory, instead of a tap for each pixel.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div, dot
from remx.backends.llvm.language.values import WIDTH, interleaved
from remx.core.dtypes import DType
from remx.core.layout import Strides
from remx.core.types import Shape, TensorType


@dataclass(frozen=True)
class Bordered:
    shape: Shape
    before: tuple[int, ...]
    after: tuple[int, ...]
    dtype: DType

    takes_any_strides: ClassVar[bool] = True

    @property
    def sizes(self) -> Shape:
        return tuple(map(sum, zip(self.shape[2:], self.before, self.after)))

    @property
    def pixel_words(self) -> int:
        """Channels of zeros fill a pixel's last word."""
        return ceil_div(self.shape[1] * self.dtype.itemsize, self._word_bytes)

    @property
    def _word_bytes(self) -> int:
        return max(self.dtype.itemsize, 4)

    @property
    def nbytes(self) -> int:
        return self._word_bytes * self.shape[0] * self.pixel_words * math.prod(self.sizes)

    def converter(self, type_: TensorType, strides: Strides) -> Kernel:
        stored = self._word_bytes * self.pixel_words // self.dtype.itemsize
        is_deep = stored == self.shape[1] > WIDTH // 2
        form = (0, 0, strides[1] == 1) if is_deep else (self.shape[1], stored, strides[-1] == 1)
        arguments = Arguments(
            batch=self.shape[0],
            channels=stored,
            sizes=self.shape[2:],
            padded=self.sizes,
            before=self.before,
            strides=strides,
        )
        code = jit.compiled(
            ("border", len(self.before), form, self.dtype),
            lambda: _write(arguments, *form, self.dtype),
        )
        return jit.kernel(
            "pack:border", code, [strides], [self], jit.threads_for(4 * type_.size), arguments
        )


def _write(
    arguments: Arguments, present: int, channels: int, adjacent: bool, dtype: DType
) -> Builder:
    """Vectors run along the lines of so many channels; or with none given, along the channels."""
    k = Builder([dtype, dtype], arguments)
    source, target = k.operands
    given = k.read(k.arguments)
    sizes, padded, before = given.sizes, given.padded, given.before
    image_stride, channel_stride, *strides = given.strides
    dims, length = [given.batch, *padded[:-1]], padded[-1] * given.channels
    for image, *position in k.positions(dims, *k.share(math.prod(dims))):
        line, pixels = image, sizes[-1]
        for index, size, extent, border in zip(position, sizes, padded, before):
            line = line * extent + index
            pixels = ((index >= border) & (index < size + border)).choose(pixels, 0)
        # Pixels are written over what the borders' zeros overrun.
        edges = (0, before[-1] * given.channels), ((before[-1] + pixels) * given.channels, length)
        for start, stop in edges:
            for cell in k.range(start, stop, WIDTH):
                own = cell.min(length - WIDTH).max(0)
                (target + line * length + own).store(k.vector(0), k.first_lanes(length - own))
        inside = [index - border for index, border in zip(position, before)]
        row = source + image * image_stride + dot(inside, strides[:-1])
        offsets = k.lane_numbers() * (strides[-1] if present else channel_stride).in_all_lanes()
        if not present:
            for x in k.range(0, pixels):
                pixel = target + line * length + (before[-1] + x) * given.channels
                for c, mask in k.vectors(0, given.channels, ragged=True):
                    start = row + x * strides[-1] + c * channel_stride
                    lanes = k.first_lanes(given.channels - c)
                    vector = start.load(mask) if adjacent else start.gather(offsets, lanes)
                    (pixel + c).store(vector, mask)
            continue
        for x, mask in k.vectors(0, pixels, ragged=True, overlaps=True):
            lanes = k.first_lanes(pixels - x)
            starts = [row + c * channel_stride + x * strides[-1] for c in range(present)]
            planes = [s.load(mask) if adjacent else s.gather(offsets, lanes) for s in starts]
            planes += [k.vector(0)] * (channels - present)
            for number, vector in enumerate(interleaved(planes)):
                cell = (before[-1] + x) * channels + number * WIDTH
                left = k.first_lanes((pixels - x) * channels - number * WIDTH)
                (target + line * length + cell).store(vector, None if mask is None else left)
    return k
