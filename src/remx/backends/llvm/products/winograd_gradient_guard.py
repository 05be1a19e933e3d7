"""Finds the elements of Winograd's weight gradient that cannot be vouched for.

Its rounding errors follow the products of each tile's largest map and largest input, but an
element's must be small beside its own terms. So the magnitudes of a sample of those terms are added
up until they outweigh the errors, which for even data takes a few dozen. If they never do, that
channel is doubtful for that block of filters.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, unravel
from remx.backends.llvm.language.lanes import lane_sums, largest, largest_lane, magnitude, smallest
from remx.backends.llvm.language.values import (
    WIDTH,
    Doubles,
    Flag,
    Int,
    Pointer,
    Vector,
    every_lane,
)
from remx.backends.llvm.products.partial_sums import SumsWriter
from remx.backends.llvm.products.squares import Squares
from remx.core.sizes.symbols import computed

# By the sides of a tile and of a filter: the largest error, over the tolerance of 1e-4, for tiles whose
# products of largest values have a root sum of squares of 1.
_ERROR = {(2, 3): 0.01, (4, 3): 0.06, (2, 2): 0.01, (4, 2): 0.07}
# Above it, a transform could have overflowed.
_HUGE = 2.0**50
# How many pixels are sampled between two looks at the sums, and at least and at most in all.
_ROUND, _LEAST_SAMPLES, _MOST_SAMPLES = 16, 128, 4096
# Winograd's method is tried if a typical element should need no more than this share of them.
_TYPICAL_SHARE = 0.25
_WINDOW = 9 * WIDTH


def _sampling(size: int, taps: int, pixels: int) -> tuple[int, int, int]:
    count = min(pixels, max(_LEAST_SAMPLES, min(pixels // 4, _MOST_SAMPLES)))
    # Steps of the golden ratio spread any number of samples evenly, and repeat none.
    steps = itertools.count(round(pixels * (math.sqrt(5) - 1) / 2))
    step = next(step for step in steps if math.gcd(step, pixels) == 1)
    # A typical tile's largest value is about 0.7 of a channel's largest in the first samples.
    most_crests = _TYPICAL_SHARE * count / (_ERROR[size, taps] * 0.7**2 * math.sqrt(pixels) / size)
    return count, step, round(most_crests)


class Samples:
    """The sizes that a GuardWriter reads, and how many numbers of scratch memory it needs."""

    def __init__(
        self,
        size: int,
        taps: int,
        pixels: int,
        channels: int,
        columns: int,
        tasks: int,
        threads: int,
    ) -> None:
        count, step, most_crests = computed(_sampling, size, taps, pixels)
        room, powers = ceil_div(count, WIDTH) * WIDTH, 2 * (channels + columns)
        staging = room * (_WINDOW + 2) + WIDTH
        self.arguments = Arguments(
            samples=count,
            step=step,
            most_crests=most_crests,
            room=room,
            powers=powers,
            staging=staging,
        )
        self.size = tasks * powers + threads * staging + 2 * channels * columns // WIDTH


class GuardWriter(Writer):
    """Its memory begins at `start`. Each of the tasks notes the sizes of the tiles that it sums."""

    def __init__(
        self,
        k: Builder,
        start: Pointer,
        sums: SumsWriter,
        images: tuple[Squares, Squares],
        sizes: Sequence[Int],
        block: int,
    ) -> None:
        super().__init__(k, k.arguments.samples)
        self.start, self.sums, self.block = start, sums, block
        (self.maps, self.data), (self.batch, self.channels, self.panel_parts) = images, sizes
        self.taps = self.data.side - self.data.size + 1
        self.tasks = sums.parts * self.panel_parts
        # For each sample, [tap][channel of one group] and the address of its maps.
        self.windows = start + self.tasks * self.powers + k.thread * self.staging
        self.offsets = self.windows + self.room * _WINDOW
        self.channel_sizes = self.offsets + 2 * self.room
        # A word for each [block of filters][channel].
        self.doubts = start + self.tasks * self.powers + k.threads * self.staging

    def _sample(self, number: Int) -> list[Int]:
        dims = [self.batch, self.maps.height, self.maps.width]
        return unravel(number * self.step % math.prod(dims), dims)

    def _crests(self, image: Squares, channels: Int, shift: int, combine: Any) -> Vector:
        """The channels' largest magnitude over their mean one: combined in each vector, then summed."""
        k, count = self.k, self.samples.min(_LEAST_SAMPLES)
        for number in k.range(0, count):
            place, y, x = self._sample(number)
            self.offsets.store_word(number, image.pixel(place, y + shift, x + shift))
        crests = k.variable(k.vector(0))
        for first in k.range(0, channels, WIDTH):
            peak, total = k.variable(k.vector(0)), k.variable(k.vector(0))
            mask = k.first_lanes(channels - first)
            for number in k.range(0, count):
                value = magnitude(
                    (self.offsets.load_word(number, type(image.image)) + first).load(mask)
                )
                peak.value, total.value = largest(peak.value, value), total.value + value
            # A channel that is zero in every sample is as uneven as one that is zero in all but one.
            shares = (total.value == 0).choose(1, peak.value / total.value)
            crests.value += combine(mask.choose(shares, 0))
        return crests.value * count.in_all_lanes().to(Vector)

    def is_promising(self) -> Flag:
        """A quick guess at whether few elements will be doubtful. Only speed depends on it."""
        filters, vectors = self.sums.filters, ceil_div(self.sums.filters, WIDTH)
        data = self._crests(self.data, self.channels, 1, lambda shares: lane_sums([shares]))
        maps = self._crests(self.maps, filters, 0, largest_lane)
        counts = (n.in_all_lanes().to(Vector) for n in (self.most_crests, self.channels, vectors))
        return every_lane(data * maps <= math.prod(counts))

    def clear(self, task: Int) -> None:
        for cell in self.k.range(0, self.powers, WIDTH):
            (self.start + task * self.powers + cell).store(self.k.vector(0))

    def _powers(self, task: Any, first: Int, of_maps: bool) -> Pointer:
        place = first + ceil_div(self.channels, WIDTH) * WIDTH if of_maps else first
        return self.start + self.powers * task + 2 * place

    def note(
        self, task: Int, first: Int, square: Sequence[Sequence[Vector]], of_maps: bool
    ) -> None:
        """Fourth powers bound the products of any channel and any filter, by Cauchy and Schwarz."""
        peak = largest(*map(magnitude, itertools.chain(*square))).to(Doubles)
        cell, peak = self._powers(task, first, of_maps), peak * peak
        cell.store(peak.multiply_add(peak, cell.load(kind=Doubles)))

    def _sizes(self, first: Int, of_maps: bool) -> Vector:
        k, total = self.k, self.k.variable(Doubles.of(self.k, 0))
        # Tasks that differ only in their panels see the same data.
        for task in k.range(0, self.tasks, 1 if of_maps else self.panel_parts):
            total.value += self._powers(task, first, of_maps).load(kind=Doubles)
        sizes = total.value.intrinsic("sqrt").intrinsic("sqrt").to(Vector)
        return (sizes < _HUGE).choose(sizes, math.nan)

    def find_doubts(self, was_tried: Flag) -> None:
        """All is doubtful unless Winograd's method was tried, by tasks that have passed a barrier."""
        k, blocks = self.k, ceil_div(self.sums.filters, self.block)
        staged, staged_group = k.variable(k.integer(0)), k.variable(k.integer(-1))
        dims = [ceil_div(self.channels, WIDTH), blocks]
        for number, block in k.positions(dims, *k.share(math.prod(dims))):
            group, first = number * WIDTH, block * self.block
            lanes, doubts = (self.channels - group).min(WIDTH), block * self.channels + group
            for lane in k.range(0, lanes):
                self.doubts.store_word(doubts + lane, (~was_tried).to(Int))
            with k.when(was_tried):
                with k.when(staged_group.value < group):
                    staged.value, staged_group.value = 0, group
                    self.channel_sizes.store(self._sizes(group, of_maps=False))
                for column in k.range(first, (first + self.block).min(self.sums.filters), WIDTH):
                    errors = self._sizes(column, of_maps=True) * _ERROR[self.maps.size, self.taps]
                    for lane in k.range(0, lanes):
                        with k.when(self.doubts.load_word(doubts + lane, Int) < 1):
                            own = errors * (self.channel_sizes + lane).broadcast()
                            is_doubtful = ~self._outweighs(own, column, group, lane, staged)
                            self.doubts.store_word(doubts + lane, is_doubtful.to(Int))

    def _outweighs(self, errors: Vector, column: Int, group: Int, lane: Int, staged: Any) -> Flag:
        k, mask = self.k, self.k.first_lanes(self.sums.filters - column)
        totals = [k.variable(k.vector(0)) for _ in range(self.taps**2)]
        width, done = self.sums.columns, k.variable(k.integer(0))
        for part in k.range(0, self.sums.parts):
            cells = (
                self.sums.at(part, column // width, (group + lane) * len(totals)) + column % width
            )
            for tap, total in enumerate(totals):
                total.value += (cells + tap * width).load()
        # An element's terms are at least as large as itself, which settles most.
        for total in totals:
            total.value = (magnitude(total.value) >= errors).choose(math.inf, 0)

        def is_enough() -> Flag:
            return every_lane(smallest(*(total.value for total in totals)) >= errors)

        for _ in k.while_(lambda: ~is_enough() & (done.value < self.samples)):
            stop = (done.value + _ROUND).min(self.samples)
            for number in k.range(staged.value, stop):
                self._stage(number, group)
            for number in k.range(done.value, stop):
                pixel = self.offsets.load_word(number, type(self.maps.image))
                maps = magnitude((pixel + column).load(mask))
                for tap, total in enumerate(totals):
                    value = (self.windows + lane + number * _WINDOW + tap * WIDTH).broadcast()
                    total.value = value.multiply_add(maps, total.value)
            staged.value, done.value = stop.max(staged.value), stop
        return is_enough()

    def _stage(self, number: Int, group: Int) -> None:
        (image, y, x), mask = self._sample(number), self.k.first_lanes(self.channels - group)
        for tap, (down, across) in enumerate(itertools.product(range(self.taps), repeat=2)):
            value = (self.data.pixel(image, y + down, x + across) + group).load(mask)
            (self.windows + number * _WINDOW + tap * WIDTH).store(magnitude(value))
        self.offsets.store_word(number, self.maps.pixel(image, y, x))
