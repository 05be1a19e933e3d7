"""Sums directly those elements of Winograd's weight gradient that it cannot vouch for.

Its rounding errors follow the products of each tile's largest map and largest input, but an
element's must be small beside its own terms. So the magnitudes of a sample of those terms are added
up until they outweigh the errors, which seldom takes more than a few dozen. If they never do, the
nine taps of that channel are summed again for that vector of filters.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from remx.backends.llvm.language.builder import Builder, ceil_div, part_of, unravel
from remx.backends.llvm.language.lanes import every_lane, largest, magnitude, smallest
from remx.backends.llvm.language.values import WIDTH, Doubles, Int, Pointer, Vector
from remx.backends.llvm.products.partial_sums import SumsWriter
from remx.backends.llvm.products.squares import Squares

# For each side of a tile: the largest error, over the tolerance of 1e-4, for tiles whose products
# of largest values have a root sum of squares of 1.
_ERROR = {2: 0.01, 4: 0.15}
# Above it, a transform could have overflowed.
_HUGE = 2.0**50
# How many pixels are sampled between two looks at the sums, and how many are summed in one go.
_ROUND, _SLICE = 16, 128
_MOST_SAMPLES = 4096
_WINDOW = 9 * WIDTH


class Repair:
    """The sizes of the repair of a gradient that sums over `pixels`."""

    def __init__(self, pixels: int, channels: int, columns: int, tasks: int, threads: int) -> None:
        self.samples = min(pixels, max(_SLICE, min(pixels // 16, _MOST_SAMPLES)))
        # Steps of the golden ratio spread any number of samples evenly, and repeat none.
        steps = itertools.count(round(pixels * (math.sqrt(5) - 1) / 2))
        self.step = next(step for step in steps if math.gcd(step, pixels) == 1)
        self.room = ceil_div(max(self.samples, _SLICE), WIDTH) * WIDTH
        self.powers = 2 * (channels + columns)
        self.staging = self.room * (_WINDOW + 2) + 3 * columns + WIDTH
        self.size = tasks * self.powers + threads * self.staging

    def arguments(self) -> list[int]:
        return [self.samples, self.step, self.room, self.powers, self.staging]


class RepairWriter:
    """Its memory begins at `start`. Each of the tasks notes the sizes of the tiles that it sums."""

    def __init__(
        self,
        k: Builder,
        start: Pointer,
        sums: SumsWriter,
        maps: Squares,
        data: Squares,
        sizes: Sequence[Int],
    ) -> None:
        self.k, self.start, self.sums, self.maps, self.data = k, start, sums, maps, data
        self.batch, self.channels, self.panel_parts = sizes
        self.samples, self.step, room, self.powers, staging = k.sizes(5)
        self.tasks, columns = sums.parts * self.panel_parts, sums.panels * sums.columns
        self.pixels = self.batch * maps.height * maps.width
        # For each staged pixel, [tap][channel of one group] and the offset of its maps.
        self.windows = start + self.tasks * self.powers + k.thread * staging
        self.offsets = self.windows + room * _WINDOW
        # Each doubtful vector of filters and its channel, as one number.
        self.doubts = self.offsets + 2 * room
        self.channel_sizes = self.doubts + 2 * columns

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

    def write(self) -> None:
        k, vectors = self.k, ceil_div(self.sums.filters, WIDTH)
        k.barrier()
        first, last = k.share(ceil_div(self.channels, WIDTH) * vectors)
        for group in k.range(first // vectors, ceil_div(last, vectors)):
            own = (first - group * vectors).max(0), (last - group * vectors).min(vectors)
            count = self._find_doubts(group * WIDTH, own)
            with k.when(count > 0):
                self._sum_again(group * WIDTH, own, count)

    def _stage(
        self, pixel: Int, group: Int, place: Int, change: Callable[[Vector], Vector]
    ) -> Vector:
        """Gives the largest magnitudes in the pixel's window."""
        image, y, x = unravel(pixel, [self.batch, self.maps.height, self.maps.width])
        mask, values = self.k.first_lanes(self.channels - group), []
        for tap in range(9):
            values.append((self.data.pixel(image, y + tap // 3, x + tap % 3) + group).load(mask))
            (self.windows + place * _WINDOW + tap * WIDTH).store(change(values[-1]))
        self.offsets.store_word(place, pixel * self.maps.stride)
        return largest(*map(magnitude, values))

    def _add_terms(
        self,
        totals: Sequence[Any],
        places: tuple[Any, Int],
        column: Int,
        lane: Int,
        change: Callable[[Vector], Vector],
    ) -> None:
        mask = self.k.first_lanes(self.sums.filters - column)
        for place in self.k.range(*places):
            maps = change(
                (self.maps.image + column + self.offsets.load_word(place, Int)).load(mask)
            )
            for tap, total in enumerate(totals):
                value = (self.windows + lane + place * _WINDOW + tap * WIDTH).broadcast()
                total.value = value.multiply_add(maps, total.value)

    def _find_doubts(self, group: Int, vectors: tuple[Int, Int]) -> Int:
        k = self.k
        staged, count = k.variable(k.integer(0)), k.variable(k.integer(0))
        self.channel_sizes.store(self._sizes(group, of_maps=False))
        for column in k.range(vectors[0] * WIDTH, vectors[1] * WIDTH, WIDTH):
            filter_errors = self._sizes(column, of_maps=True) * _ERROR[self.maps.size]
            for lane in k.range(0, (self.channels - group).min(WIDTH)):
                errors = filter_errors * (self.channel_sizes + lane).broadcast()
                totals, done = [k.variable(k.vector(0)) for _ in range(9)], k.variable(k.integer(0))

                def is_doubtful(totals: Any = totals, errors: Vector = errors) -> Any:
                    return ~every_lane(smallest(*(total.value for total in totals)) >= errors)

                doubtful = k.variable(is_doubtful())
                for _ in k.while_(lambda a=doubtful, b=done: a.value & (b.value < self.samples)):
                    stop = (done.value + _ROUND).min(self.samples)
                    for place in k.range(staged.value, stop):
                        self._stage(place * self.step % self.pixels, group, place, magnitude)
                    self._add_terms(totals, (done.value, stop), column, lane, magnitude)
                    staged.value, done.value, doubtful.value = (
                        stop.max(staged.value),
                        stop,
                        is_doubtful(),
                    )
                self.doubts.store_word(count.value, column + lane)
                count.value += doubtful.value
        return count.value

    def _sum_again(self, group: Int, vectors: tuple[Int, Int], count: Int) -> None:
        k, sums = self.k, self.sums
        for part in k.range(0, sums.parts):
            start, stop = part_of(self.pixels, part, sums.parts)
            # Even a part without pixels must forget what it held.
            for first in k.range(start, stop.max(start + 1), _SLICE):
                staged = self._stage_slice(group, vectors, first, (first + _SLICE).min(stop))
                for number in k.range(0, count):
                    doubt = self.doubts.load_word(number, Int)
                    column, lane = doubt - doubt % WIDTH, doubt % WIDTH
                    totals = [k.variable(k.vector(0)) for _ in range(9)]
                    self._add_terms(totals, (0, staged), column, lane, lambda value: value)
                    cells = sums.at(part, column // sums.columns, (group + lane) * 9)
                    for tap, total in enumerate(totals):
                        cell = cells + column % sums.columns + tap * sums.columns
                        cell.store((first > start).choose(cell.load(), 0) + total.value)

    def _stage_slice(self, group: Int, vectors: tuple[Int, Int], first: Int, last: Int) -> Int:
        """Leaves out the pixels whose terms are all zero, as most are under a sparse loss."""
        k, staged = self.k, self.k.variable(self.k.integer(0))
        for pixel in k.range(first, last):
            peak = k.variable(self._stage(pixel, group, staged.value, lambda value: value) * 0)
            for column in k.range(vectors[0] * WIDTH, vectors[1] * WIDTH, WIDTH):
                cell = self.maps.image + pixel * self.maps.stride + column
                maps = cell.load(k.first_lanes(self.sums.filters - column))
                peak.value = largest(peak.value, magnitude(maps))
            staged.value += ~every_lane(peak.value == 0)
        return staged.value
