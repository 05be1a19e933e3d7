"""Decides which tiles Winograd's convolution may compute.

Its rounding errors follow the largest inputs of a whole tile, but an output's must be small beside
the terms of its own window. So each window must hold a fair share of its tile's magnitude. A
channel's magnitudes are scaled by its weights, and support a window only if no filter ignores them.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.lanes import (
    lane_sums,
    largest,
    largest_lane,
    magnitude,
    smallest,
    smallest_lane,
)
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Pointer, Vector, Words, every_lane

# A window's sum of magnitudes must be this many times the tile's largest value. Then it has several
# terms that count, and it is most unlikely that all of them meet small weights.
_LEAST_PEAKS = 4
# And it must be this share of the sum over the tile.
_LEAST_SHARE = 1 / 32
# Or more, if a filter's weakest taps are far below its strongest in many channels, since a window may
# have data only under those. The share is then that ratio, times the root of the channels, times this.
# It is by the number of taps, and was measured for errors of half the tolerance.
_SQUARE_SKEW = {2: 3e-4, 3: 2.2e-4, 4: 1.1e-3, 5: 1.05e-3}
_LINE_SKEW = {2: 8e-4, 3: 1e-3, 4: 1.3e-3, 5: 1.6e-3, 6: 5.5e-3, 7: 4.4e-3}
# The transforms' own errors count as so many further channels.
_BASE_CHANNELS = 48
# A channel gives less support if one filter weighs it this much less than another does. All give
# less if a filter's weights are mostly this much smaller than its largest.
_FAINT = 1 / 32
# Of n random weights the smallest is about 1 / n of the others. One that is this much smaller still
# was masked or pruned, and its channel gives no support.
_IGNORED = 1 / 128
# Filters below the first count as zero. Above the second, or with scaled data above it, a transform
# could overflow. No channel is scaled by less than the third, so that huge data is still seen.
_TINY, _HUGE, _LEAST_SCALE = 2.0**-100, 2.0**50, 2.0**-50


def scales_size(channels: int) -> int:
    """How many numbers follow packed weights: each channel's scale, its support, and the share of
    its tile that a window needs."""
    return (2 * ceil_div(channels, WIDTH) + 1) * WIDTH


def _typical(sizes: Sequence[Vector], top: Vector) -> Vector:
    """About the largest if they are alike, but not if a few stand out: four times their geometric
    mean. A float's bits are nearly its logarithm."""
    bits = top.reinterpret(Words)
    first, *others = ((bits - size.reinterpret(Words)) >> 8 for size in sizes)
    mean = bits - sum(others, first) * (256 // len(sizes))
    return smallest(top, mean.reinterpret(Vector) * 4)


class ScalesWriter:
    """Works out the channels' scales while weights are packed."""

    def __init__(self, k: Builder, scratch: Pointer, channels: Int, vectors: Int) -> None:
        # [vector of filters][channel][largest, typical and smallest tap]; then for each vector, its
        # filters' inverse peaks, how full they are, and how skewed.
        self.k, self.scratch, self.channels, self.vectors = k, scratch, channels, vectors

    @staticmethod
    def scratch_size(channels: int, columns: int) -> int:
        return columns * (3 * channels + 3)

    def _extremes(self, vector: Any, channel: Any) -> Pointer:
        return self.scratch + (self.channels * vector + channel) * 3 * WIDTH

    def note(self, vector: Int, channel: Int, taps: Sequence[Vector]) -> None:
        sizes, cell = list(map(magnitude, taps)), self._extremes(vector, channel)
        cell.store(top := largest(*sizes))
        # With fewer taps, one channel cannot support a window by itself.
        (cell + WIDTH).store(_typical(sizes, top) if len(sizes) > _LEAST_PEAKS else top)
        (cell + 2 * WIDTH).store(smallest(*sizes))

    def write(self, target: Pointer, weights: Int, sides: Any) -> None:
        """`weights` is how many each channel has, and `sides` are a filter's."""
        k, peaks = self.k, self._extremes(self.vectors, 0)
        k.barrier()
        for vector in k.range(*k.share(self.vectors)):
            peak, tops, total, bottoms = (k.variable(k.vector(0)) for _ in range(4))
            for channel in k.range(0, self.channels):
                cell = self._extremes(vector, channel)
                peak.value = largest(peak.value, cell.load())
                for i, own in enumerate((tops, total, bottoms)):
                    own.value += (cell + i * WIDTH).load()
            inverse, is_zero = (
                (peak.value < _HUGE).choose(1 / peak.value, math.nan),
                peak.value < _TINY,
            )
            mean = total.value * inverse / self.channels.in_all_lanes().to(Vector)
            # Of n random weights the smallest is about 1.6 / (n + 1) of their mean.
            ratio = tops.value / bottoms.value * (1.6 / (math.prod(sides) + 1))
            (peaks + 3 * vector * WIDTH).store(is_zero.choose(0, inverse))
            (peaks + (3 * vector + 1) * WIDTH).store(is_zero.choose(1, mean * (1 / _FAINT)))
            (peaks + (3 * vector + 2) * WIDTH).store(is_zero.choose(0, ratio))
        k.barrier()
        fullness, skew = k.variable(k.vector(1)), k.variable(k.vector(0))
        for vector in k.range(0, self.vectors):
            full, skewed = ((peaks + (3 * vector + i) * WIDTH).load() for i in (1, 2))
            fullness.value = smallest(fullness.value, smallest_lane(full))
            skew.value = largest(skew.value, largest_lane(skewed))
        spaced, count = ceil_div(self.channels, WIDTH) * WIDTH, weights.in_all_lanes()
        with k.when(k.thread.equals(0)):
            root = (self.channels + _BASE_CHANNELS).in_all_lanes().to(Vector).intrinsic("sqrt")
            share = skew.value * root * (_LINE_SKEW if sides[0] == 1 else _SQUARE_SKEW)[sides[1]]
            (target + 2 * spaced).store(largest(k.vector(_LEAST_SHARE), share))
        for channel in k.range(*k.share(spaced)):
            high = k.variable(k.vector(_LEAST_SCALE))
            lows = [k.variable(k.vector(1)) for _ in range(2)]
            for vector in k.range(0, (channel < self.channels).choose(self.vectors, 0)):
                cell, inverse = self._extremes(vector, channel), (peaks + 3 * vector * WIDTH).load()
                extremes = [(cell + i * WIDTH).load() * inverse for i in range(3)]
                high.value = largest(high.value, extremes[0])
                for low, extreme in zip(lows, extremes[1:]):
                    low.value = smallest(low.value, (inverse == 0).choose(1, extreme))
            scale, (kernel, tap) = largest_lane(high.value), (smallest_lane(x.value) for x in lows)
            support = smallest(scale, kernel * (1 / _FAINT)) * fullness.value
            is_read = tap * count.to(Vector) >= scale * _IGNORED
            (target + channel).store_first(scale)
            (target + spaced + channel).store_first(is_read.choose(support, 0))


def is_even(
    k: Builder,
    pixels: Sequence[Sequence[Pointer]],
    scales: Pointer,
    channels: Int,
    ragged: bool,
    wanted: tuple[Int, Int],
    size: int,
    taps: int,
) -> Flag:
    """Whether a tile may be transformed. `wanted` says how many of its `size` rows and columns of
    outputs lie within the result, and a window is sure to have `taps` along each axis. NaN and
    infinity fail every comparison here."""
    supports = scales + ceil_div(channels, WIDTH) * WIDTH
    everything: list[Vector] = []
    peak, strips = k.variable(k.vector(0)), []
    for row in pixels:
        sums = [k.variable(k.vector(0)) for _ in row]
        for channel in k.range(0, channels, WIDTH):
            mask = k.first_lanes(channels - channel) if ragged else None
            sizes = [magnitude((pixel + channel).load(mask)) for pixel in row]
            peak.value = largest(peak.value, largest(*sizes) * (scales + channel).load())
            support = (supports + channel).load()
            for total, value in zip(sums, sizes):
                total.value = value.multiply_add(support, total.value)
        values = [total.value for total in sums]
        strips.append(_window_sums(values, size, taps))
        everything += [strips[-1][0], strips[-1][-1]] if 2 * taps >= len(row) else values
    rows = zip(*(_window_sums(x, size, taps) for x in zip(*strips))) if len(pixels) > 1 else strips
    windows = list(itertools.chain(*rows))
    top, whole = largest_lane(peak.value), lane_sums([sum(everything[1:], everything[0])])
    share = (supports + ceil_div(channels, WIDTH) * WIDTH).load()
    least, enough = largest(top * _LEAST_PEAKS, whole * share), top < _HUGE
    for first in range(0, len(windows), WIDTH):
        numbers = (k.lane_numbers() + first) & (len(windows) - 1)
        places: list[Words] = [numbers >> (size // 2), numbers & (size - 1)]
        beyond = [place >= count.in_all_lanes() for place, count in zip(places, wanted)]
        enough &= (lane_sums(windows[first : first + WIDTH]) >= least) | beyond[0] | beyond[1]
    return every_lane(enough)


def _window_sums(values: Sequence[Vector], count: int, taps: int) -> list[Vector]:
    sums = []
    for i in range(0, count, 2):
        shared = sum(values[i + 2 : i + taps], values[i + 1])
        sums += [values[i] + shared, shared + values[i + taps]]
    return sums
