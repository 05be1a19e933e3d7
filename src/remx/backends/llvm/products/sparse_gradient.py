"""Sums a 2x2 or 3x3 weight gradient of stride 1 directly, and skips the data's zeros.

After a relu most of the data is zero, so this keeps pace with Winograd's method. The image is cut
into patches. A slice of a few patches is staged twice on one grid of cells: its data channel by
channel, and the maps around it for a block of filters, which then stay in the first-level cache.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from remx.backends.interface import LONGEST_SUM
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of, unravel
from remx.backends.llvm.language.lanes import lane_bits, set_bits
from remx.backends.llvm.language.values import (
    WIDTH,
    Flag,
    Int,
    Pointer,
    Vector,
    every_lane,
    transposed,
)
from remx.backends.llvm.products.partial_sums import SumsWriter
from remx.backends.llvm.products.squares import Squares
from remx.backends.llvm.products.tiles import TileShape
from remx.backends.target import target
from remx.core.types import Shape

_CELLS, _LONGEST_SIDE, _WORD = 256, 14, 64


def block_columns(tile: TileShape, taps: int) -> int:
    """How many filters have all their sums in registers at once. It divides a panel."""
    fitting = [
        n for n in (4, 3, 2, 1) if tile.vectors % n == 0 and taps**2 * n < target().registers
    ]
    return fitting[0] * WIDTH


class Patches:
    """The sizes that a SparseWriter reads, and how many numbers of scratch memory it needs."""

    def __init__(self, data: Shape, filters: int, taps: int, block: int, threads: int) -> None:
        counts = [ceil_div(size, _LONGEST_SIDE) for size in data[2:]]
        sides = list(map(ceil_div, data[2:], counts))
        per_slice = _CELLS // math.prod(side + taps - 1 for side in sides)
        # Large sums are worth keeping in cache for several slices.
        slices = min(max(data[1] * filters >> 14, 1), 8)
        staging = _CELLS * (2 + block + slices * ceil_div(data[1], WIDTH) * WIDTH)
        self.arguments = Arguments(
            grid=(data[0], *counts),
            height=sides[0],
            width=sides[1],
            per_slice=per_slice,
            slices=slices,
            staging=staging,
        )
        self.size = threads * staging + WIDTH


class SparseWriter(Writer):
    """Its memory begins at `start`."""

    def __init__(
        self,
        k: Builder,
        start: Pointer,
        sums: SumsWriter,
        images: tuple[Squares, Squares],
        channels: Int,
        block: int,
    ) -> None:
        super().__init__(k, k.arguments.patches)
        self.sums, self.channels, self.block = sums, channels, block
        self.maps, self.data = images
        self.margin = self.data.side - self.data.size
        self.taps = list(itertools.product(range(self.margin + 1), repeat=2))
        self.pitch, self.spaced = self.width + self.margin, ceil_div(channels, WIDTH) * WIDTH
        # One word for all threads: whether any has met NaN or infinity.
        self.spoiled = start
        # Each cell's address, [cell][filter of one block], [slice][channel][cell]
        self.addresses = start + WIDTH + k.thread * self.staging
        self.staged_maps = self.addresses + 2 * _CELLS
        self.staged_data = self.staged_maps + _CELLS * block
        self.end = start + WIDTH + k.threads * self.staging

    def reset(self) -> None:
        """A barrier must come between this and `sum_again`."""
        self.spoiled.store_word(0, self.k.integer(0))

    def _columns(self, panels: tuple[Int, Int]) -> Iterator[Int]:
        first, last = (panel * self.sums.columns for panel in panels)
        return self.k.range(first, last.min(self.sums.filters), self.block)

    def _totals(self, part: Int, column: Int, channel: Int) -> list[Pointer]:
        width = self.sums.columns
        start = self.sums.at(part, column // width, channel * len(self.taps)) + column % width
        return [
            start + tap * width + lane
            for tap in range(len(self.taps))
            for lane in range(0, self.block, WIDTH)
        ]

    def _wanted(self, wanted: Pointer, column: Int) -> Iterator[Int]:
        for channel in self.k.range(0, self.channels):
            with self.k.when(
                wanted.load_word(column // self.block * self.channels + channel, Int) > 0
            ):
                yield channel

    def sum_again(self, part: Int, panels: tuple[Int, Int], wanted: Pointer) -> None:
        """Replaces one part of the sums where `wanted`, a word for each [block][channel], is 1."""
        k, count = self.k, self.k.variable(self.k.integer(0))
        for column in self._columns(panels):
            for channel in self._wanted(wanted, column):
                count.value += 1
                for cell in self._totals(part, column, channel):
                    cell.store(k.vector(0))
        start, stop = part_of(math.prod(self.grid), part, self.sums.parts)
        chunk, zeros = self.per_slice * self.slices, k.variable(k.vector(0))
        for opening in k.range(start, (count.value > 0).choose(stop, start), chunk):
            for patches, staged in self._slices(opening, (opening + chunk).min(stop)):
                self._stage_data(patches, staged, zeros)
            for column in self._columns(panels):
                for patches, staged in self._slices(opening, (opening + chunk).min(stop)):
                    self._stage_maps(patches, column, zeros)
                    for channel in self._wanted(wanted, column):
                        self._add_terms(
                            staged + channel * _CELLS, self._totals(part, column, channel)
                        )
        with k.when(~every_lane(zeros.value == 0)):
            self.spoiled.store_word(0, k.integer(1))

    def _slices(self, first: Int, last: Int) -> Iterator[tuple[tuple[Int, Int], Pointer]]:
        for number in self.k.range(0, ceil_div(last - first, self.per_slice)):
            patch, staged = first + number * self.per_slice, number * self.spaced * _CELLS
            yield (patch, (patch + self.per_slice).min(last)), self.staged_data + staged

    def _cells(self, patches: tuple[Int, Int], margin: int) -> Iterator[tuple[Int, Int, Int, Int]]:
        """Each cell's number, and its image and position in the padded data."""
        for patch in self.k.range(*patches):
            image, down, across = unravel(patch, self.grid)
            top, left = down * self.height + self.data.top, across * self.width + self.data.left
            for y in self.k.range(0, self.height + margin):
                line = ((patch - patches[0]) * (self.height + self.margin) + y) * self.pitch
                for x in self.k.range(0, self.width + margin):
                    yield line + x, image, top + y, left + x

    def _stage_data(self, patches: tuple[Int, Int], staged: Pointer, zeros: Any) -> None:
        """`zeros` turns to NaN if a value is not finite."""
        k, kind = self.k, type(self.data.image)
        for cell in k.range(0, _CELLS):
            self.addresses.store_word(cell, self.data.zeros)
        for cell, *position in self._cells(patches, 0):
            self.addresses.store_word(cell, self.data.pixel(*position))
        for first in k.range(0, _CELLS, WIDTH):
            pixels = [self.addresses.load_word(first + i, kind) for i in range(WIDTH)]
            for group in k.range(0, self.channels, WIDTH):
                mask = k.first_lanes(self.channels - group)
                rows = transposed([(pixel + group).load(mask) for pixel in pixels])
                for number, row in enumerate(rows):
                    (staged + (group + number) * _CELLS + first).store(row)
                zeros.value += sum(rows[1:], rows[0]) * 0

    def _stage_maps(self, patches: tuple[Int, Int], column: Int, zeros: Any) -> None:
        for cell, image, y, x in self._cells(patches, self.margin):
            maps = self._load_maps(self.maps.pixel(image, y - self.margin, x - self.margin), column)
            for number, vector in enumerate(maps):
                (self.staged_maps + cell * self.block + number * WIDTH).store(vector)
            zeros.value += sum(maps[1:], maps[0]) * 0

    def _load_maps(self, pixel: Pointer, column: Int) -> list[Vector]:
        firsts = [column + lane for lane in range(0, self.block, WIDTH)]
        return [(pixel + f).load(self.k.first_lanes(self.sums.filters - f)) for f in firsts]

    def _add_terms(self, values: Pointer, cells: Sequence[Pointer]) -> None:
        k, totals = self.k, [self.k.variable(self.k.vector(0)) for _ in cells]
        for cell in cells:
            cell.prefetch()
        for first in k.range(0, _CELLS, _WORD):
            masks = [(values + first + i).load() != 0 for i in range(0, _WORD, WIDTH)]
            corners = [
                self.staged_maps + (first + i * self.pitch + j) * self.block
                for i, j in reversed(self.taps)
            ]
            for bit in set_bits(k, lane_bits(masks)):
                value, lanes = (values + first + bit).broadcast(), range(0, self.block, WIDTH)
                taps = [corner + bit * self.block for corner in corners]
                for total, maps in zip(totals, (tap + lane for tap in taps for lane in lanes)):
                    total.value = value.multiply_add(maps.load(), total.value)
        for cell, total in zip(cells, totals):
            cell.store(cell.load() + total.value)

    def is_spoiled(self) -> Flag:
        """After a barrier: whether skipping zeros, or multiplying the maps' margin, was wrong."""
        return self.spoiled.load_word(0, Int) > 0

    def sum_every_term(self, part: Int, panels: tuple[Int, Int]) -> None:
        """The slow way, which is right for NaN and infinity too."""
        k, dims = self.k, [self.grid[0], self.maps.height, self.maps.width]
        start, stop = part_of(math.prod(dims), part, self.sums.parts)
        self.sums.clear(part, panels)
        for first in k.range(start, stop, LONGEST_SUM // 8):
            for column in self._columns(panels):
                for channel in k.range(0, self.channels):
                    cells = self._totals(part, column, channel)
                    totals = [k.variable(k.vector(0)) for _ in cells]
                    for image, y, x in k.positions(
                        dims, first, (first + LONGEST_SUM // 8).min(stop)
                    ):
                        maps = self._load_maps(self.maps.pixel(image, y, x), column)
                        is_term = self.maps.locate(image, y, x)[0]
                        for tap, (down, across) in enumerate(self.taps):
                            pixel = self.data.pixel(image, y + down, x + across)
                            value = is_term.choose((pixel + channel).broadcast(), 0)
                            for total, vector in zip(totals[tap * len(maps) :], maps):
                                total.value = value.multiply_add(vector, total.value)
                    for cell, total in zip(cells, totals):
                        cell.store(cell.load() + total.value)
