"""Depthwise convolution with long filters, over channels-last data of any rank.

A task first copies a patch of a few channels into the cache, with its padding. There a block of
neighbours along the last axis takes a few taps at a time. Their windows overlap, so each vector
that is loaded serves several sums.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, lies_in, ravel
from remx.backends.llvm.language.control import Variable
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.packing import Panels
from remx.backends.llvm.products.tiles import LINE_FLOATS
from remx.backends.target import target
from remx.core.dtypes import float32
from remx.core.sizes.symbols import typical
from remx.core.types import TensorType
from remx.ops.primitives.windows import Windows
from remx.ops.tensor.reshaping import with_dim

# In multiply-adds of vectors: loading from a patch, copying a vector to it, and finishing a result.
_LOAD_COST, _COPY_COST, _RESULT_COST = 0.5, 5, 5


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


def _reach(counts: Sequence[Any], windows: Any) -> list[Any]:
    """The sides of the patch that so many windows read."""
    axes = zip(counts, windows.strides, windows.kernel, windows.dilations)
    return [(count - 1) * stride + (kernel - 1) * step + 1 for count, stride, kernel, step in axes]


def _copies(counts: Sequence[int], windows: Windows) -> float:
    return math.prod(_reach(counts, windows)) / math.prod(map(min, counts, windows.counts))


def _patch(windows: Windows, pixels: int) -> list[int]:
    """How many windows it has along each axis. It grows until it fills the first-level cache."""
    counts = [*[1] * (len(windows.kernel) - 1), pixels]
    room = max(target().l1 // (4 * LINE_FLOATS), 4 * math.prod(_reach(counts, windows)))
    while options := [
        grown
        for axis, count in enumerate(counts)
        if count < windows.counts[axis]
        if math.prod(_reach(grown := with_dim(tuple(counts), axis, 2 * count), windows)) <= room
    ]:
        counts = list(min(options, key=lambda option: _copies(option, windows)))
    return counts


def cost(windows: Windows, channels: int) -> float:
    """For a pixel, in multiply-adds of vectors."""
    windows, channels = typical((windows, channels))
    block = _best_block(windows)
    copying = _COPY_COST * _copies(_patch(windows, block.pixels), windows)
    return (block.cost(windows) + copying) * ceil_div(channels, WIDTH)


def convolve(
    windows: Windows, flipped: bool, data: Slot, weight: Slot, epilogue: Epilogue
) -> Kernel:
    block, (batch, channels) = _best_block(typical(windows)), data.type.shape[:2]
    patch, threads = (
        _patch(typical(windows), block.pixels),
        jit.threads_for(data.type.size * math.prod(windows.kernel) // 4),
    )
    cells = math.prod(_reach(patch, windows))
    layout, stride = matrix_layout(data, 1)
    arguments = Arguments(
        epilogue=epilogue.arguments,
        patch=patch,
        cells=cells,
        is_far=int(2 * typical(data.type.nbytes) > costs.resident_bytes()),
        batch=batch,
        channels=channels,
        stride=stride,
        **windows._asdict(),
    )
    form = block, channels % LINE_FLOATS > 0
    key = "sliding", len(windows.kernel), form, epilogue.form
    return jit.kernel(
        "convolution:sliding",
        jit.compiled(key, lambda: _Writer(*form, epilogue, arguments).write()),
        [layout, Panels(weight.type.shape, 0, 1, WIDTH, flipped), *epilogue.layouts],
        [epilogue.output_layout],
        threads,
        arguments,
        scratch=4 * LINE_FLOATS * cells * threads,
        overwrites=epilogue.overwrites,
    )


class _Writer(Writer):
    def __init__(
        self, block: _Block, ragged: bool, epilogue: Epilogue, arguments: Arguments
    ) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        self.block, self.ragged, self.finisher = block, ragged, EpilogueWriter(k, epilogue)
        super().__init__(k, k.arguments)
        # [vector of channels][pixel][lane]
        self.staged = k.scratch + k.thread * self.cells * LINE_FLOATS

    def write(self) -> Builder:
        k, pixels = self.k, self.block.pixels
        dims = [
            self.batch,
            *map(ceil_div, self.counts, self.patch),
            ceil_div(self.channels, LINE_FLOATS),
        ]
        for image, *place, group in k.positions(dims, *k.share(math.prod(dims))):
            origin = [i * side for i, side in zip(place, self.patch)]
            own = [(n - i).min(side) for n, i, side in zip(self.counts, origin, self.patch)]
            blocks = ceil_div(own[-1], pixels)
            sides, start = _reach([*own[:-1], blocks * pixels], self), group * LINE_FLOATS
            self._stage(image, origin, sides, start)
            for channel in k.range(start, (start + LINE_FLOATS).min(self.channels), WIDTH):
                mask, patch = self._mask(channel), self.staged + (channel - start) * self.cells
                for *window, number in k.cells([(0, n) for n in (*own[:-1], blocks)]):
                    window.append(left := number * pixels)
                    indices = [i + j for i, j in zip(origin, window)]
                    first = ravel([image, *indices], [self.batch, *self.counts])
                    with k.when(self.is_far > 0):
                        self._prefetch(image, indices, first, start + LINE_FLOATS)
                    sums = self._sums(patch, sides, window, channel)
                    rows = [
                        (left + pixel < own[-1], first + pixel, [(channel, mask, total.value)])
                        for pixel, total in enumerate(sums)
                    ]
                    self.finisher.finish_rows(rows)
        return k

    def _prefetch(self, image: Int, window: Sequence[Int], first: Int, channel: Int) -> None:
        """Asks for a block's lines of the next task. The processor does not foresee such strides."""
        self.finisher.prefetch(first, [channel], self.block.pixels)
        place = [i * stride for i, stride in zip(window, self.strides)]
        number = ravel([image, *place], [self.batch, *self.sizes])
        for pixel in range(self.block.pixels * self.block.stride):
            (self.k.operands[0] + channel + (number + pixel) * self.stride).prefetch(level=2)

    def _mask(self, channel: Int) -> Mask | None:
        return self.k.first_lanes(self.channels - channel) if self.ragged else None

    def _stage(self, image: Int, origin: Sequence[Int], sides: Sequence[Int], start: Int) -> None:
        k = self.k
        corner = [i * step - pad for i, step, pad in zip(origin, self.strides, self.before)]
        for line in k.cells([(0, side) for side in sides[:-1]]):
            place, width = [i + j for i, j in zip(corner, line)], self.sizes[-1]
            for index, size in zip(place, self.sizes):
                width = lies_in(index, size).choose(width, 0)
            number = ravel([image, *place, corner[-1]], [self.batch, *self.sizes])
            source = k.operands[0] + number * self.stride + start
            target = self.staged + ravel([*line, k.integer(0)], sides) * WIDTH
            for x in k.range(0, sides[-1]):
                for is_inside in k.either(lies_in(corner[-1] + x, width)):
                    for lane in range(0, LINE_FLOATS, WIDTH):
                        cell = source + x * self.stride + lane
                        value = cell.load(self._mask(start + lane)) if is_inside else k.vector(0)
                        (target + lane * self.cells + x * WIDTH).store(value)

    def _sums(
        self, patch: Pointer, sides: Sequence[Int], window: Sequence[Int], channel: Int
    ) -> list[Variable]:
        k, block = self.k, self.block
        sums = [k.variable(k.vector(0)) for _ in range(block.pixels)]
        weights = k.variable(k.operands[1] + channel * math.prod(self.kernel))

        def add(start: Pointer, taps: int) -> None:
            factors = [(weights.value + tap * WIDTH).load() for tap in range(taps)]
            weights.value += taps * WIDTH
            for source, terms in block.terms(taps).items():
                value = (start + source * WIDTH).load()
                for number, tap in terms:
                    sums[number].value = value.multiply_add(factors[tap], sums[number].value)

        for taps in k.cells([(0, length) for length in self.kernel[:-1]]):
            axes = zip(window, self.strides, [*taps, 0], self.dilations)
            line = (
                patch
                + ravel([i * stride + tap * step for i, stride, tap, step in axes], sides) * WIDTH
            )
            whole, step = self.kernel[-1] - block.spare, block.dilation * WIDTH
            for first in k.range(0, whole, block.taps):
                add(line + first * step, block.taps)
            if block.spare:
                add(line + whole * step, block.spare)
        return sums
