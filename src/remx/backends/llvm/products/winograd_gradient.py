"""The weight gradient by Winograd's method: the products are summed over tiles instead of channels.

What the guard doubts is summed again directly. If it expects to doubt much, all is summed directly.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.values import WIDTH, Flag, Int
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.partial_sums import Sums, SumsWriter, gradient_tile, parts_for
from remx.backends.llvm.products.phases import Phases
from remx.backends.llvm.products.sparse_gradient import Patches, SparseWriter, block_columns
from remx.backends.llvm.products.squares import (
    Squares,
    load_channels,
    sheets,
    tile_grid,
    transformed,
)
from remx.backends.llvm.products.stacking import Stack, stack_operand
from remx.backends.llvm.products.tiles import LINE_FLOATS, Tile, TileShape, thread_grid
from remx.backends.llvm.products.winograd_gradient_guard import GuardWriter, Samples
from remx.backends.llvm.products.winograd_transforms import both_ways, load_square, transforms_for
from remx.core.dtypes import DType, float32
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.core.types import Shape
from remx.ops.primitives.windows import Windows

# Odd, so that the planes of different points fall on different cache lines.
_SLICE_TILES, _MOST_SLICE_TILES = 33 if WIDTH == 16 else 49, 129


class _Form(NamedTuple):
    size: int
    # Along each axis.
    taps: int
    tile: TileShape
    dtypes: tuple[DType, ...]
    dilated: bool


def weight_gradient(
    size: int, maps: Slot, data: Slot, weight: Shape, windows: Windows, phases: Phases | None
) -> Kernel:
    stack = Stack(windows, data, False, phases)
    windows, filters, channels = stack.windows, weight[0], stack.shape[1]
    dilations, taps = windows.dilations, windows.kernel[-1]
    points = (size + taps - 1) ** 2
    batch, _, *sizes = sheets(maps.type.shape, dilations)
    grid = tile_grid(maps.type.shape, windows, size)
    tile, tiles, spaced = gradient_tile(filters), math.prod(grid), ceil_div(channels, WIDTH) * WIDTH
    threads = jit.threads_for(data.type.size * filters)
    parts, panel_parts = thread_grid(
        threads, tiles, ceil_div(filters, tile.columns), typical(tiles) >= filters
    )
    # Direct sums add to the totals about four times as often as the slices do.
    parts = parts_for(4 * ceil_div(tiles, _SLICE_TILES), parts)
    sums = Sums(parts, filters, tile.columns, spaced * taps**2, _rows(channels, phases))
    slice_tiles = _slice_tiles(points * tile.columns, typical(sums.size // parts))
    staging = points * (slice_tiles * (spaced + tile.columns) + (WIDTH * tile.columns + 16))
    pixels, columns = batch * math.prod(sizes), sums.panels * tile.columns
    patches = Patches(
        sheets(stack.shape, dilations), filters, taps, block_columns(tile, taps), threads
    )
    samples = Samples(size, taps, pixels, spaced, columns, parts * panel_parts, threads)
    maps_layout, maps_stride = matrix_layout(maps, 1)
    arguments = Arguments(
        sums=sums.arguments(),
        maps=Squares.arguments(maps.type.shape, maps_stride, (0, 0), dilations),
        stack=stack.arguments,
        data=Squares.arguments(stack.shape, stack.stride, windows.before, dilations),
        grid=grid,
        sheets=batch,
        channels=channels,
        panel_parts=panel_parts,
        staging=staging,
        slice_tiles=slice_tiles,
        patches=patches.arguments,
        samples=samples.arguments,
    )
    form = _Form(
        size, taps, tile, (maps.type.dtype, data.type.dtype, float32), max(dilations[-2:]) > 1
    )
    key = "winograd gradient", form, stack.planes, phases and len(phases.sides)
    return jit.kernel(
        f"convolution:winograd{size} weight gradient" + " by phases" * bool(phases),
        jit.compiled(key, lambda: _Writer(form, arguments).write()),
        [maps_layout, stack.layout],
        [row_major(weight)],
        threads,
        arguments,
        scratch=4 * (stack.size + sums.size + threads * staging + patches.size + samples.size),
    )


def _rows(channels: int, phases: Phases | None) -> np.ndarray:
    """The row of the sums that holds each element of a filter."""
    if phases is None:
        return np.arange(channels * 9)
    taps = phases.taps()
    rows = np.arange(channels * taps.shape[1]).reshape(len(taps), -1, taps.shape[1])
    order = np.argsort(taps, axis=None)[-math.prod(phases.kernel) :]
    return rows.swapaxes(0, 1).reshape(-1, taps.size)[:, order].ravel()


def _slice_tiles(numbers: int, sums: int) -> int:
    """Every slice adds to all the sums. If those leave the cache, a panel's maps may fill it.
    They have so many numbers for a tile."""
    if 4 * sums <= 2 * costs.chunk_bytes():
        return _SLICE_TILES
    return min(
        max(5 * costs.chunk_bytes() // 2 // (4 * numbers) | 1, _SLICE_TILES), _MOST_SLICE_TILES
    )


class _Writer(Writer):
    def __init__(self, form: _Form, arguments: Arguments) -> None:
        self.form, k = form, Builder(form.dtypes, arguments)
        stack_operand(k, 1)
        size, columns = form.size, form.tile.columns
        self.side, self.transforms = size + form.taps - 1, transforms_for(size, form.taps)
        self.points, self.taps = self.side**2, form.taps**2
        self.sums = SumsWriter(k, columns)
        self.map_squares = Squares(k, k.arguments.maps, k.operands[0], size, size)
        self.data_squares = Squares(k, k.arguments.data, k.operands[1], size, self.side)
        super().__init__(k, k.arguments)
        # [point][channel of one group][filter], [point][tile][filter], [group][point][tile][channel]
        self.product_plane = WIDTH * columns + 16
        self.products = self.sums.end + k.thread * self.staging
        self.maps = self.products + self.points * self.product_plane
        self.data = self.maps + self.points * self.slice_tiles * columns
        end = self.sums.end + k.threads * self.staging
        images = self.map_squares, self.data_squares
        sizes = self.sheets, self.channels, self.panel_parts
        block = block_columns(form.tile, form.taps)
        self.direct = SparseWriter(k, end, self.sums, images, self.channels, block)
        self.guard = GuardWriter(k, self.direct.end, self.sums, images, sizes, block)

    def _tasks(self) -> Iterator[tuple[Int, Int, tuple[Int, Int]]]:
        """This thread's tasks: the number of each, its part of the sums and its panels."""
        k, count = self.k, self.panel_parts
        for task in k.range(*k.share(self.sums.parts * count)):
            yield task, task // count, part_of(self.sums.panels, task % count, count)

    def write(self) -> Builder:
        k, is_promising = self.k, self.guard.is_promising()
        self.direct.reset()
        with k.when(is_promising):
            for task, part, panels in self._tasks():
                self._sum_tiles(task, part, panels)
            self.guard.sample_maps()
            k.barrier()
        self.guard.find_doubts(is_promising)
        k.barrier()
        for _, part, panels in self._tasks():
            self.direct.sum_again(part, panels, self.guard.doubts)
        k.barrier()
        with k.when(self.direct.is_spoiled()):
            for _, part, panels in self._tasks():
                self.direct.sum_every_term(part, panels)
        self.sums.collect()
        return k

    def _sum_tiles(self, task: Int, part: Int, panels: tuple[Int, Int]) -> None:
        k, sums = self.k, self.sums
        start, stop = part_of(math.prod(self.grid), part, sums.parts)
        with k.when(start.equals(stop)):
            sums.clear(part, panels)
        self.guard.clear(task)
        slices = ceil_div(stop - start, self.slice_tiles)
        for piece in k.range(0, slices):
            first, last = (start + bound for bound in part_of(stop - start, piece, slices))
            self._transform_data(task, first, last)
            for panel in k.range(*panels):
                self._transform_maps(task, panel, first, last)
                for channel in k.range(0, self.channels, WIDTH):
                    totals = sums.at(part, panel, channel * self.taps)
                    self._multiply(channel, last - first, totals)
                    self._transform_back(totals, piece > 0)

    def _transform_data(self, task: Int, first: Int, last: Int) -> None:
        k = self.k
        for number in k.range(first, last):
            pixels = self.data_squares.pixels(*self.map_squares.tile(number, self.grid))
            for channel in k.range(0, self.channels, WIDTH):
                mask = k.first_lanes(self.channels - channel)
                target = (
                    self.data + channel * self.points * self.slice_tiles + (number - first) * WIDTH
                )
                self.data_squares.prefetch(pixels, channel)
                square = load_channels(pixels, channel, mask)
                self.guard.note(task, channel, square, of_maps=False)
                for point, vector in enumerate(transformed(k, square, self.transforms.data)):
                    (target + point * self.slice_tiles * WIDTH).store(vector)

    def _transform_maps(self, task: Int, panel: Int, first: Int, last: Int) -> None:
        k, width = self.k, self.form.tile.columns
        for number in k.range(first, last):
            pixels = self.map_squares.pixels(*self.map_squares.tile(number, self.grid))
            for lane in k.range(0, width, WIDTH):
                column = panel * width + lane
                mask = k.first_lanes(self.sums.filters - column)
                self.map_squares.prefetch(pixels, column)
                square = load_channels(pixels, column, mask)
                self.guard.note(task, column, square, of_maps=True)
                vectors = transformed(k, square, self.transforms.result_adjoint)
                for point, vector in enumerate(vectors):
                    (self.maps + (number - first + point * self.slice_tiles) * width + lane).store(
                        vector
                    )

    def _multiply(self, channel: Int, depth: Int, totals: Any) -> None:
        k, shape = self.k, self.form.tile
        for point in k.range(0, self.points):
            data = self.data + (channel * self.points + point * WIDTH) * self.slice_tiles
            maps = self.maps + point * self.slice_tiles * shape.columns
            # The totals are needed next, and may have left the cache since the last slice.
            for cell in range(
                0, ceil_div(self.taps * WIDTH * shape.columns, self.points), LINE_FLOATS
            ):
                (
                    totals + point * (self.taps * WIDTH * shape.columns // self.points) + cell
                ).prefetch(level=2)
            for row in k.range(0, WIDTH, shape.rows):
                tile = Tile(k, *shape)
                rows = [data + row + r for r in range(shape.rows)]
                tile.accumulate(rows, maps, depth, WIDTH, adjacent=True)
                tile.store(self.products + point * self.product_plane + row * shape.columns)

    def _transform_back(self, totals: Any, has_earlier: Flag) -> None:
        k, width = self.k, self.form.tile.columns
        for row in k.range(0, WIDTH):
            for lane in k.range(0, width, WIDTH):
                start = self.products + row * width + lane
                square = load_square(start, self.side, self.product_plane)
                with k.contracting():
                    results = both_ways(self.transforms.filter_adjoint, square)
                for tap, vector in enumerate(itertools.chain(*results)):
                    total = totals + (row * self.taps + tap) * width + lane
                    total.store(has_earlier.choose(total.load(), 0) + vector)
