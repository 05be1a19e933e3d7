"""A weight gradient whose vectors lie along the lines of the data, and are read where they are.

It suits small groups, few filters and large kernels, and needs no table of windows. A line of a
window is covered with vectors, each of which is multiplied by the pixel's maps. Some lanes hold
other channels, or pixels between the taps; their sums are never collected.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of, unravel
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer, Vector, Words
from remx.backends.llvm.products.arrangements import Groups, step_cost
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.partial_sums import parts_for
from remx.backends.llvm.products.tiles import Tile, TileShape, span, thread_grid
from remx.backends.target import target
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.ops.primitives.windows import Windows

# In multiply-adds of vectors: a tile's turning to the next pixel, and collecting one weight.
_PIXEL_COST, _COLLECTING_COST = 4, 4


class _Form(NamedTuple):
    # Its rows are filters.
    tile: TileShape
    rank: int
    dtype: DType
    # If several groups share a vector: the first filter of each lane's group.
    firsts: tuple[int, ...] | None


class Problem:
    """How to cover a line of a window, the tile that suits it, and that one's `cost` for a pixel."""

    def __init__(self, windows: Windows, groups: int, maps: Slot, data: Slot) -> None:
        self.windows, self.maps, self.data = windows, maps, data
        self.groups = Groups(groups, *(int(x.type.shape[1]) // groups for x in (data, maps)))
        self.layout, stride = matrix_layout(data, 1)
        self.stride, self.bundle = int(stride), self.groups.per_vector
        self.lines, self.bundles = math.prod(windows.kernel[:-1]), ceil_div(groups, self.bundle)
        taps = np.arange(windows.kernel[-1]) * windows.dilations[-1] * self.stride
        # [tap][channel of the bundle], from the start of the line
        self.cells = np.add.outer(taps, np.arange(self.bundle * self.groups.channels))
        # Lanes of several groups must hold the same channels in every vector.
        whole_pixels = self.bundle > 1 and self.stride < WIDTH
        self.starts = _cover(self.cells.ravel(), WIDTH - WIDTH % self.stride * whole_pixels)
        most = self.groups.filters
        options = [
            TileShape(rows, vectors)
            for rows in ([most] if self.bundle > 1 else range(1, min(most, 8) + 1))
            for vectors in range(1, 9)
            if (rows * vectors + vectors) * span(data.type.dtype) + 1 < target().registers
        ]
        self.tile = min(options, key=self._cost)
        collecting = _COLLECTING_COST * self.cells.size * self.lines * self.bundles * most
        self.cost = self._cost(self.tile) + collecting * groups * most / typical(maps.type.size)

    def grid(self, tile: TileShape) -> tuple[int, int, int]:
        blocks = ceil_div(self.groups.filters, tile.rows)
        return self.bundles, blocks, ceil_div(len(self.starts), tile.vectors)

    def _cost(self, tile: TileShape) -> float:
        # A sum waits for its last addition, and some loads are masked or unaligned.
        step = max(step_cost(tile), 8) + tile.vectors + _PIXEL_COST
        return self.lines * math.prod(self.grid(tile)) * step

    def places(self) -> np.ndarray:
        """Where each weight lies among sums of [bundle][block][tile][line][row][vector][lane]."""
        (number, channels, filters), tile = self.groups, self.tile
        group, filter_, channel, line, tap = np.ogrid[
            :number, :filters, :channels, : self.lines, : len(self.cells)
        ]
        cell = self.cells[tap, group % self.bundle * channels + channel]
        vector = np.searchsorted(self.starts, cell, "right") - 1
        block = filter_ // tile.rows
        row = filter_ - np.minimum(block * tile.rows, filters - tile.rows)
        place = group // self.bundle, block, vector // tile.vectors, line, row
        lane = vector % tile.vectors * WIDTH + cell - self.starts[vector]
        return np.ravel_multi_index((*place, lane), self.shape).astype(np.int32).ravel()

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.grid(self.tile), self.lines, self.tile.rows, self.tile.columns


def _cover(cells: np.ndarray, reach: int) -> np.ndarray:
    """The starts of the fewest stretches of this length that hold all the cells, which ascend."""
    starts, position = [], 0
    while position < len(cells):
        starts.append(cells[position])
        position = int(np.searchsorted(cells, cells[position] + reach))
    return np.array(starts, np.int64)


def weight_gradient(problem: Problem) -> Kernel:
    windows, groups, tile, size = (
        problem.windows,
        problem.groups,
        problem.tile,
        math.prod(problem.shape),
    )
    if size >= 1 << 31:
        raise DeclinedError("its sums are too many for 32-bit offsets")
    weight = groups.number * groups.filters, groups.channels, *windows.kernel
    (maps_layout, maps_stride), batch = matrix_layout(problem.maps, 1), problem.maps.type.shape[0]
    pixels, grid = batch * math.prod(windows.counts), problem.grid(tile)
    threads = jit.threads_for(int(typical(pixels) * problem.cost))
    by_pixels = typical(pixels) * (problem.stride + weight[0]) >= size
    parts, tile_parts = thread_grid(threads, pixels, math.prod(grid), by_pixels)
    dtype = problem.data.type.dtype
    chunk = min(
        max(costs.chunk_bytes() // (dtype.itemsize * (problem.stride + weight[0])), 64), 256
    )
    parts = parts_for(ceil_div(pixels, chunk), parts)
    arguments = Arguments(
        windows=windows,
        batch=batch,
        groups=groups,
        bundle=problem.bundle,
        stride=problem.stride,
        maps_stride=maps_stride,
        starts=np.pad(problem.starts, (0, tile.vectors), "edge"),
        grid=grid,
        parts=parts,
        tile_parts=tile_parts,
        chunk=chunk,
        size=size,
        places=problem.places(),
        weights=math.prod(weight),
    )
    owners = (lane % problem.stride // groups.channels % problem.bundle for lane in range(WIDTH))
    firsts = tuple(owner * groups.filters for owner in owners) if problem.bundle > 1 else None
    form = _Form(tile, len(windows.kernel), dtype, firsts)
    return jit.kernel(
        "convolution:linewise weight gradient",
        jit.compiled(("linewise gradient", form), lambda: _Writer(form, arguments).write()),
        [maps_layout, problem.layout],
        [row_major(weight)],
        threads,
        arguments,
        scratch=dtype.itemsize * (parts * size + 4 * threads * chunk),
    )


class _Writer(Writer):
    windows: Any

    def __init__(self, form: _Form, arguments: Arguments) -> None:
        k = Builder([form.dtype] * 3, arguments)
        super().__init__(k, k.arguments)
        self.form, self.windows = form, Windows(*self.windows)
        self.number, self.channels, self.filters = self.groups
        # Words: [pixel][where a line of its window starts in the data, and within the line]
        self.listed = k.scratch + self.parts * self.size + 4 * k.thread * self.chunk
        self.length = (self.windows.sizes[-1] - 1) * self.stride + self.number * self.channels

    def write(self) -> Builder:
        k, windows, area = self.k, self.windows, self.form.tile.rows * self.form.tile.columns
        lines = k.integer(math.prod(windows.kernel[:-1]))
        tasks, pixels = [self.parts, self.tile_parts], self.batch * math.prod(windows.counts)
        for part, tile_part in k.positions(tasks, *k.share(math.prod(tasks))):
            tiles = part_of(math.prod(self.grid), tile_part, self.tile_parts)
            sums, (start, stop) = k.scratch + part * self.size, part_of(pixels, part, self.parts)
            for cell in k.range(tiles[0] * lines * area, tiles[1] * lines * area, WIDTH):
                (sums + cell).store(k.vector(0))
            for first in k.range(start, stop, self.chunk):
                last = (first + self.chunk).min(stop)
                for line in k.range(0, lines):
                    self._list(unravel(line, windows.kernel[:-1]), first, last)
                    for bundle, block, tile in k.positions(self.grid, *tiles):
                        number = (bundle * self.grid[1] + block) * self.grid[2] + tile
                        totals = sums + (number * lines + line) * area
                        self._sum(bundle * self.bundle, block, tile, first, last).add_to(totals)
        k.barrier()
        self._collect()
        return k

    def _list(self, taps: Sequence[Int], first: Int, last: Int) -> None:
        k, windows, count = self.k, self.windows, self.k.variable(self.k.integer(0))
        for line, *position in k.positions([self.batch, *windows.counts], first, last):
            place = (position[-1] * windows.strides[-1] - windows.before[-1]) * self.stride
            for tap, index, (size, _, _, stride, dilation, before) in zip(
                taps, position, zip(*windows)
            ):
                cell = index * stride + tap * dilation - before
                line = line * size + cell
                place = ((cell >= 0) & (cell < size)).choose(place, self.length)
            self.listed.store_word(2 * count.value, line * windows.sizes[-1] * self.stride + place)
            self.listed.store_word(2 * count.value + 1, place)
            count.value += 1

    def _sum(self, group: Int, block: Int, number: Int, first: Int, last: Int) -> Tile:
        k, shape = self.k, self.form.tile
        tile, numbers = Tile(k, *shape), [number * shape.vectors + v for v in range(shape.vectors)]
        starts = [self.starts.load_word(n, Int) + group * self.channels for n in numbers]
        maps = (
            k.operands[0]
            + group * self.filters
            + (block * shape.rows).min(self.filters - shape.rows)
        )
        onward = self.listed.load_word(2 * (last - first - 1), Int) - self.listed.load_word(0, Int)
        for pixel in k.range(0, last - first):
            offset, place = (self.listed.load_word(2 * pixel + i, Int) for i in (0, 1))
            (maps + (last + pixel) * self.maps_stride).prefetch(level=2)
            (k.operands[1] + offset + starts[0] + onward).prefetch(level=2)
            inside = (place >= 0 - starts[0]) & (place <= self.length - WIDTH - starts[-1])
            for is_inside in k.either(inside):
                masks = [None if is_inside else self._within_line(place + s) for s in starts]
                values = [(k.operands[1] + offset + s).load(m) for s, m in zip(starts, masks)]
                for row, sums in enumerate(tile.sums):
                    factor = self._factor(maps + (first + pixel) * self.maps_stride, group, row)
                    for total, value in zip(sums, values):
                        total.value = value.multiply_add(factor, total.value)
        return tile

    def _within_line(self, start: Int) -> Mask:
        cells = self.k.lane_numbers() + start.max(-WIDTH).min(self.length).in_all_lanes()
        return cells < self.length.in_all_lanes()

    def _factor(self, maps: Pointer, group: Int, row: int) -> Vector:
        if self.form.firsts is None:
            return (maps + row).broadcast()
        vector = maps.load(self.k.first_lanes((self.number - group) * self.filters))
        return vector.shuffle(vector, [first + row for first in self.form.firsts])

    def _collect(self) -> None:
        k = self.k
        for vector in k.range(*k.share(ceil_div(self.weights, WIDTH))):
            mask, total = k.first_lanes(self.weights - vector * WIDTH), k.variable(k.vector(0))
            places = (self.places + vector * WIDTH).load(mask, Words)
            for part in k.range(0, self.parts):
                total.value += (k.scratch + part * self.size).gather(places, mask)
            (k.operands[2] + vector * WIDTH).store(total.value, mask)
