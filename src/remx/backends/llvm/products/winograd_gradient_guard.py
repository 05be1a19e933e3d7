"""Finds the elements of Winograd's weight gradient that cannot be vouched for.

Its rounding errors follow the products of each tile's largest map and largest input, but an
element's must be small beside its own terms. Those are at least as large as the element, which settles
nine in ten. For each other, the magnitudes of a sample of its terms are added up until they outweigh
the errors. If they never do, that channel is doubtful for that block of filters.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, unravel
from remx.backends.llvm.language.control import Variable
from remx.backends.llvm.language.lanes import (
    lane_bits,
    lane_sums,
    largest,
    largest_lane,
    magnitude,
    set_bits,
)
from remx.backends.llvm.language.values import (
    WIDTH,
    Doubles,
    Flag,
    Int,
    Pointer,
    Vector,
    every_lane,
    transposed,
)
from remx.backends.llvm.products.partial_sums import SumsWriter
from remx.backends.llvm.products.squares import Squares
from remx.core.sizes.symbols import computed

# By the sides of a tile and of a filter: the largest error, over the tolerance of 1e-4, for tiles whose
# products of largest values have a root sum of squares of 1.
_ERROR = {(2, 3): 0.01, (4, 3): 0.06, (2, 2): 0.01, (4, 2): 0.07}
# Tiles that repeat have the same errors, which add up. For each, beside its product of largest values.
_REPEATED_ERROR, _SPREAD_SHARE = 0.025, 0.15
# Above it, a transform could have overflowed.
_HUGE = 2.0**50
# How many pixels are sampled between two looks at the sums, and at least and at most in all.
_ROUND, _LEAST_SAMPLES, _MOST_SAMPLES = 64, 128, 4096
# Winograd's method is tried if a typical element should need no more than this share of them.
_TYPICAL_SHARE = 0.25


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
        room, powers = (
            ceil_div(count, _ROUND) * _ROUND,
            2 * (channels + columns) + size**2 * columns,
        )
        staging = room * taps**2 * (WIDTH + 2) + 4 * WIDTH
        self.arguments = Arguments(
            samples=count,
            step=step,
            most_crests=most_crests,
            room=room,
            powers=powers,
            staging=staging,
        )
        shared = columns * (room + 2 * channels // WIDTH)
        self.size = tasks * powers + threads * staging + shared


class _Rounds(NamedTuple):
    """For how many rounds a thread has the data's addresses, and its present group's windows."""

    located: Variable
    staged: Variable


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
        self.spaced = ceil_div(self.channels, WIDTH) * WIDTH
        # Of the samples: [round][channel of one group][tap][sample], and their addresses.
        self.windows = start + self.tasks * self.powers + k.thread * self.staging
        self.addresses = self.windows + self.room * self.taps**2 * WIDTH
        self.channel_sizes = self.addresses + self.room * self.taps**2 * 2
        # Of the elements in hand: a vector, and a bit for each.
        self.errors, self.unsettled = self.channel_sizes + WIDTH, self.channel_sizes + 2 * WIDTH
        # [round][filter][sample], and a word for each [block of filters][channel].
        self.columns = sums.panels * sums.columns
        self.sampled_maps = start + self.tasks * self.powers + k.threads * self.staging
        self.doubts = self.sampled_maps + self.room * self.columns

    def _sample(self, number: Int) -> list[Int]:
        dims = [self.batch, self.maps.height, self.maps.width]
        return unravel(number * self.step % math.prod(dims), dims)

    def _crests(self, image: Squares, channels: Int, shift: int, combine: Any) -> Vector:
        """The channels' largest magnitude over their mean one: combined in each vector, then summed."""
        k, count = self.k, self.samples.min(_LEAST_SAMPLES)
        for number in k.range(0, count):
            place, y, x = self._sample(number)
            self.addresses.store_word(number, image.pixel(place, y + shift, x + shift))
        crests = k.variable(k.vector(0))
        for first in k.range(0, channels, WIDTH):
            peak, total = k.variable(k.vector(0)), k.variable(k.vector(0))
            mask = k.first_lanes(channels - first)
            for number in k.range(0, count):
                value = magnitude(
                    (self.addresses.load_word(number, type(image.image)) + first).load(mask)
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
        place = first + self.spaced if of_maps else first
        return self.start + self.powers * task + 2 * place

    def note(
        self, task: Int, first: Int, square: Sequence[Sequence[Vector]], of_maps: bool
    ) -> None:
        """Fourth powers bound the products of any channel and any filter, by Cauchy and Schwarz."""
        peak = largest(*map(magnitude, itertools.chain(*square))).to(Doubles)
        cell, peak = self._powers(task, first, of_maps), peak * peak
        cell.store(peak.multiply_add(peak, cell.load(kind=Doubles)))
        for place, value in enumerate(itertools.chain(*square) if of_maps else ()):
            cell = self._map_sums(task, first) + place * WIDTH
            cell.store(cell.load() + value)

    def _map_sums(self, task: Any, column: Int) -> Pointer:
        """For each place in a tile. They grow with the number of tiles only if those repeat."""
        return self._powers(task, self.columns, of_maps=True) + column * self.maps.size**2

    def _errors(self, column: Int) -> Vector:
        """Of a vector of filters, for a channel of size 1."""
        k, size = self.k, self.maps.size
        repeated = k.variable(k.vector(0))
        for task in k.range(0, self.tasks):
            sums = [(self._map_sums(task, column) + i * WIDTH).load() for i in range(size**2)]
            # A pattern whose period is not the tile's is spread over all its places.
            spread = sum(sums[1:], sums[0]) * _SPREAD_SHARE
            repeated.value += largest(*map(magnitude, [*sums, spread]))
        pixels = (self.batch * self.maps.height * self.maps.width).in_all_lanes().to(Vector)
        # A channel's size is at least its tiles' mean peak times this.
        root = (pixels * size**-2).intrinsic("sqrt").intrinsic("sqrt")
        errors = self._sizes(column, of_maps=True) * _ERROR[size, self.taps]
        return largest(errors, repeated.value / root * _REPEATED_ERROR)

    def _sizes(self, first: Int, of_maps: bool) -> Vector:
        k, total = self.k, self.k.variable(Doubles.of(self.k, 0))
        # Tasks that differ only in their panels see the same data.
        for task in k.range(0, self.tasks, 1 if of_maps else self.panel_parts):
            total.value += self._powers(task, first, of_maps).load(kind=Doubles)
        sizes = total.value.intrinsic("sqrt").intrinsic("sqrt").to(Vector)
        return (sizes < _HUGE).choose(sizes, math.nan)

    def sample_maps(self) -> None:
        """A barrier must come between this and `find_doubts`."""
        k = self.k
        start, stop = k.share(self.room // WIDTH)
        for first in k.range(start * WIDTH, stop * WIDTH, WIDTH):
            target = self.sampled_maps + first // _ROUND * self.columns * _ROUND + first % _ROUND
            for i in k.range(0, WIDTH):
                pixel = self.maps.pixel(*self._sample(first + i))
                self.addresses.store_word(
                    i, (first + i < self.samples).choose(pixel, self.maps.zeros)
                )
            for column in k.range(0, self.sums.filters, WIDTH):
                for lane, row in enumerate(self._turned(self.maps, 0, column, self.sums.filters)):
                    (target + (column + lane) * _ROUND).store(row)

    def _turned(self, image: Squares, first: Any, channel: Int, channels: Int) -> list[Vector]:
        """For each of a vector's channels, its magnitudes at the addresses from the first on."""
        pixels = (self.addresses.load_word(first + i, type(image.image)) for i in range(WIDTH))
        mask = self.k.first_lanes(channels - channel)
        return transposed([magnitude((pixel + channel).load(mask)) for pixel in pixels])

    def find_doubts(self, was_tried: Flag) -> None:
        """All is doubtful unless Winograd's method was tried, by tasks that have passed a barrier."""
        k, blocks = self.k, ceil_div(self.sums.filters, self.block)
        rounds = _Rounds(k.variable(k.integer(0)), k.variable(k.integer(0)))
        dims, latest = [self.spaced // WIDTH, blocks], k.variable(k.integer(-1))
        for number, block in k.positions(dims, *k.share(math.prod(dims))):
            group, first = number * WIDTH, block * self.block
            lanes, doubts = (self.channels - group).min(WIDTH), block * self.channels + group
            for lane in k.range(0, lanes):
                self.doubts.store_word(doubts + lane, (~was_tried).to(Int))
            with k.when(was_tried):
                with k.when(latest.value < group):
                    rounds.staged.value, latest.value = 0, group
                    self.channel_sizes.store(self._sizes(group, of_maps=False))
                for column in k.range(first, (first + self.block).min(self.sums.filters), WIDTH):
                    errors = self._errors(column)
                    for lane in k.range(0, lanes):
                        with k.when(self.doubts.load_word(doubts + lane, Int) < 1):
                            own = errors * (self.channel_sizes + lane).broadcast()
                            is_doubtful = ~self._outweigh(own, column, group, lane, rounds)
                            self.doubts.store_word(doubts + lane, is_doubtful.to(Int))

    def _outweigh(
        self, errors: Vector, column: Int, group: Int, lane: Int, rounds: _Rounds
    ) -> Flag:
        """Whether the terms do so for every tap of one channel, and a vector of filters."""
        k, taps, per_word = self.k, self.taps**2, 64 // WIDTH
        masks = [~(magnitude(x) >= errors) for x in self._elements(column, group + lane)]
        for first in range(0, taps, per_word):
            self.unsettled.store_word(first // per_word, lane_bits(masks[first : first + per_word]))
        self.errors.store(errors)
        is_sure = k.variable(Flag.of(k, True))
        for word in k.range(0, ceil_div(taps, per_word)):
            for bit in set_bits(k, is_sure.value.choose(self.unsettled.load_word(word, Int), 0)):
                tap, place = word * per_word + bit // WIDTH, bit % WIDTH
                error, window = (self.errors + place).broadcast(), (lane * taps + tap) * _ROUND
                is_sure.value &= self._reaches(error, window, column + place, group, rounds)
        return is_sure.value

    def _reaches(
        self, error: Vector, window: Int, column: Int, group: Int, rounds: _Rounds
    ) -> Flag:
        k = self.k
        total, done = k.variable(k.vector(0)), k.variable(k.integer(0))
        for _ in k.while_(
            lambda: ~every_lane(total.value >= error) & (done.value < self.room // _ROUND)
        ):
            self._stage(done.value, group, rounds)
            inputs = self.windows + done.value * WIDTH * self.taps**2 * _ROUND + window
            maps = self.sampled_maps + (done.value * self.columns + column) * _ROUND
            sums = [k.vector(0)] * 2
            for i, cell in enumerate(range(0, _ROUND, WIDTH)):
                sums[i % 2] = (inputs + cell).load().multiply_add((maps + cell).load(), sums[i % 2])
            total.value += lane_sums([sums[0] + sums[1]])
            done.value += 1
        return every_lane(total.value >= error)

    def _elements(self, column: Int, channel: Int) -> list[Vector]:
        k, width = self.k, self.sums.columns
        totals = [k.variable(k.vector(0)) for _ in range(self.taps**2)]
        for part in k.range(0, self.sums.parts):
            cells = self.sums.at(part, column // width, channel * len(totals)) + column % width
            for tap, total in enumerate(totals):
                total.value += (cells + tap * width).load()
        return [total.value for total in totals]

    def _stage(self, number: Int, group: Int, rounds: _Rounds) -> None:
        k, taps = self.k, self.taps**2
        with k.when(number >= rounds.staged.value):
            with k.when(number >= rounds.located.value):
                for i in k.range(0, _ROUND):
                    image, y, x = self._sample(number * _ROUND + i)
                    for down, across in k.cells([(0, self.taps)] * 2):
                        place = (number * taps + down * self.taps + across) * _ROUND + i
                        self.addresses.store_word(
                            place, self.data.pixel(image, y + down, x + across)
                        )
                rounds.located.value += 1
            for cell in k.range(0, taps * _ROUND, WIDTH):
                rows = self._turned(self.data, number * taps * _ROUND + cell, group, self.channels)
                for lane, row in enumerate(rows):
                    (self.windows + (number * WIDTH + lane) * taps * _ROUND + cell).store(row)
            rounds.staged.value += 1
