"""Depthwise convolution with long filters, over channels-last data of any rank.

A block of neighbours along the last axis takes a few taps at a time. Their windows overlap, so each
vector that is loaded serves several sums.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, ravel
from remx.backends.llvm.language.control import Variable
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Mask, Pointer
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.packing import Panels
from remx.backends.target import target
from remx.core.dtypes import float32
from remx.core.sizes.symbols import typical
from remx.core.types import TensorType
from remx.ops.primitives.windows import Windows

# In multiply-adds of vectors: finding a pixel and loading from it, and finishing a result.
_LOAD_COST, _RESULT_COST = 1.5, 5


class _Block(NamedTuple):
    """So many pixels take `taps` at a time, and last the `spare` ones."""

    pixels: int
    taps: int
    spare: int
    stride: int
    dilation: int

    def terms(self, taps: int) -> dict[int, list[tuple[int, int]]]:
        """For each source in turn, counted from the first: the pixels and taps that it meets."""
        found: dict[int, list[tuple[int, int]]] = {}
        for pixel, tap in np.ndindex(self.pixels, taps):
            found.setdefault(pixel * self.stride + tap * self.dilation, []).append((pixel, tap))
        return dict(sorted(found.items()))

    def cost(self, windows: Windows) -> float:
        """For a pixel and a vector of channels."""
        each = self.pixels + _LOAD_COST * (len(self.terms(self.taps)) / self.taps + 1)
        whole = each * math.prod(windows.kernel) + _RESULT_COST * self.pixels
        return whole * ceil_div(windows.counts[-1], self.pixels) / windows.counts[-1]


def fits(windows: Windows, groups: int, weight: TensorType) -> bool:
    is_depthwise = groups > 1 and weight.shape[:2] == (groups, 1)
    return is_depthwise and weight.dtype == float32 and math.prod(windows.kernel) <= LONGEST_SUM


def _best_block(windows: Windows) -> _Block:
    lengths, most = ((8, 12, 16), 8) if target().registers >= 32 else ((8,), 5)
    kernel, steps = windows.kernel[-1], (windows.strides[-1], windows.dilations[-1])
    taps = min(kernel, most)
    blocks = [_Block(pixels, taps, kernel % taps, *steps) for pixels in lengths]
    return min(blocks, key=lambda block: block.cost(windows))


def cost(windows: Windows, channels: int) -> float:
    """For a pixel, in multiply-adds of vectors."""
    windows, channels = typical((windows, channels))
    return _best_block(windows).cost(windows) * ceil_div(channels, WIDTH)


def convolve(
    windows: Windows, flipped: bool, data: Slot, weight: Slot, epilogue: Epilogue
) -> Kernel:
    block, (batch, channels) = _best_block(typical(windows)), data.type.shape[:2]
    layout, stride = matrix_layout(data, 1)
    arguments = Arguments(
        epilogue=epilogue.arguments,
        zeros=np.zeros(WIDTH, np.float32),
        batch=batch,
        channels=channels,
        stride=stride,
        **windows._asdict(),
    )
    form = block, channels % WIDTH > 0
    key = "sliding", len(windows.kernel), form, epilogue.form
    return jit.kernel(
        "convolution:sliding",
        jit.compiled(key, lambda: _Writer(*form, epilogue, arguments).write()),
        [layout, Panels(weight.type.shape, 0, 1, WIDTH, flipped), *epilogue.layouts],
        [epilogue.output_layout],
        jit.threads_for(data.type.size * math.prod(windows.kernel) // 4),
        arguments,
        overwrites=epilogue.overwrites,
    )


class _Writer(Writer):
    def __init__(
        self, block: _Block, ragged: bool, epilogue: Epilogue, arguments: Arguments
    ) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        self.block, self.ragged, self.finisher = block, ragged, EpilogueWriter(k, epilogue)
        super().__init__(k, k.arguments)

    def write(self) -> Builder:
        k, pixels = self.k, self.block.pixels
        dims = [self.batch, *self.counts[:-1], ceil_div(self.counts[-1], pixels)]
        for image, *window, number in k.positions(dims, *k.share(math.prod(dims))):
            window.append(left := number * pixels)
            corner = [i * step - pad for i, step, pad in zip(window, self.strides, self.before)]
            first = ravel([image, *window], [self.batch, *self.counts])
            for channel in k.range(0, self.channels, WIDTH):
                mask = k.first_lanes(self.channels - channel) if self.ragged else None
                rows = [
                    (left + pixel < self.counts[-1], first + pixel, [(channel, mask, total.value)])
                    for pixel, total in enumerate(self._sums(image, corner, channel, mask))
                ]
                self.finisher.finish_rows(rows)
        return k

    def _sums(
        self, image: Int, corner: Sequence[Int], channel: Int, mask: Mask | None
    ) -> list[Variable]:
        k, block = self.k, self.block
        sums = [k.variable(k.vector(0)) for _ in range(block.pixels)]
        weights = k.variable(k.operands[1] + channel * math.prod(self.kernel))

        def add(line: Pointer, width: Int, first: Int, taps: int) -> None:
            factors = [(weights.value + tap * WIDTH).load() for tap in range(taps)]
            weights.value += taps * WIDTH
            start = corner[-1] + first * block.dilation
            sources = block.terms(taps)
            # Choosing each address takes longer than the multiplications.
            for is_inside in k.either((start >= 0) & (start + max(sources) < width)):
                for source, terms in sources.items():
                    pixel = line + start * self.stride + source * self.stride
                    if not is_inside:
                        pixel = _lies_in(start + source, width).choose(pixel, self.zeros)
                    value = pixel.load(mask)
                    for number, tap in terms:
                        sums[number].value = value.multiply_add(factors[tap], sums[number].value)

        for taps in k.cells([(0, length) for length in self.kernel[:-1]]):
            place = [i + tap * step for i, tap, step in zip(corner, taps, self.dilations)]
            width = self.sizes[-1]
            for index, size in zip(place, self.sizes):
                width = _lies_in(index, size).choose(width, 0)
            number = ravel([image, *place, k.integer(0)], [self.batch, *self.sizes])
            line, whole = k.operands[0] + number * self.stride, self.kernel[-1] - block.spare
            for first in k.range(0, whole, block.taps):
                add(line + channel, width, first, block.taps)
            if block.spare:
                add(line + channel, width, whole, block.spare)
        return sums


def _lies_in(index: Int, size: Int) -> Flag:
    """To an unsigned comparison, a negative index is huge."""
    return index.source.emit(Flag, f"icmp ult {index}, {size.name}")
