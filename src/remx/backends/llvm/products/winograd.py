"""Winograd convolution for 3x3 filters of stride 1, and for their data gradient.

Each thread takes a block of image tiles from the input transform, through one product for each
point of the transformed square, to the output transform, while the block is in its cache.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends.kernel import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.builder import Builder, ceil_div, part_of, unravel
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Vector
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.packing import Panels
from remx.backends.llvm.products.tiles import (
    Readahead,
    Tile,
    TileShape,
    heights,
    thread_grid,
    tile_shape,
)
from remx.backends.llvm.products.winograd_transforms import Transforms, both_ways, load_square
from remx.core.types import Shape
from remx.ops.windows import Windows

# Costs in multiply-adds: of reading a weight from memory, and of transforming a value.
_READ_COST, _TRANSFORM_COST = 20, 7


def fits(windows: Windows) -> bool:
    plain = windows.strides == windows.dilations == (1, 1)
    return plain and windows.kernel == (3, 3) and max(windows.before) <= 2


def best_size(
    batch: int, sizes: Shape, channels: int, filters: int, steady: bool, per_word: int
) -> int:
    """The side of the output tile that should be quickest, or 0 for direct convolution.

    It is an estimate and not a timing, so that every run gives the same numbers. Direct
    convolution multiplies `per_word` numbers at once, and Winograd always in float32.
    """
    pairs, packing = channels * filters, 0 if steady else 2 * _READ_COST
    costs = {0: pairs * 9 * (max(batch * sizes[0] * sizes[1], _READ_COST) + packing) / per_word}
    for size in (2, 4):
        points, tiles = (size + 2) ** 2, batch * ceil_div(sizes[0], size) * ceil_div(sizes[1], size)
        transforms = tiles * (max(channels, 16) + max(filters, 16)) * _TRANSFORM_COST
        costs[size] = 1.1 * points * (pairs * (max(tiles, _READ_COST) + packing) + transforms)
    return min(costs, key=costs.__getitem__) if min(channels, filters) >= 16 else 0


def _padded_plane(elements: int) -> int:
    """Planes a whole number of pages apart would compete for the same few cache lines."""
    return (elements + 31) // 32 * 32 + 16


class Squares:
    """Reads the squares of an image that tiles cover. What lies outside it is zero."""

    def __init__(self, k: Builder, image: Pointer, size: int, side: int) -> None:
        self.k, self.image, self.size, self.side = k, image, size, side
        self.zeros = k.pointer()
        self.height, self.width, self.stride, self.top, self.left = k.sizes(5)

    @staticmethod
    def arguments(shape: Shape, stride: int, before: Sequence[int]) -> list[Any]:
        return [np.zeros(shape[1] + 4 * WIDTH, np.float32), *shape[2:], stride, *before]

    def pixels(self, image: Int, down: Int, across: Int) -> list[list[Pointer]]:
        ys = [down * self.size - self.top + i for i in range(self.side)]
        xs = [across * self.size - self.left + i for i in range(self.side)]
        rows = [((y >= 0) & (y < self.height), (image * self.height + y) * self.width) for y in ys]
        columns = [((x >= 0) & (x < self.width), x * self.stride) for x in xs]
        return [
            [
                (row_inside & inside).choose(self.image + row * self.stride + offset, self.zeros)
                for inside, offset in columns
            ]
            for row_inside, row in rows
        ]

    @staticmethod
    def transformed(pixels: Any, channel: Int, mask: Any, transform: Any) -> list[Vector]:
        square = [[(pixel + channel).load(mask) for pixel in row] for row in pixels]
        return list(itertools.chain(*both_ways(transform, square)))


class _Form(NamedTuple):
    size: int
    tile: TileShape
    ragged_channels: bool
    ragged_filters: bool
    lines: int


def convolve(
    size: int,
    data: Slot,
    weight: Slot,
    result: Shape,
    before: Any,
    flipped: bool,
    epilogue: Epilogue,
) -> Kernel:
    (batch, filters, *sizes), channels, points = result, data.type.shape[1], (size + 2) ** 2
    grid = [batch, *(ceil_div(length, size) for length in sizes)]
    tiles, threads = grid[0] * grid[1] * grid[2], jit.threads_for(data.type.size * filters)
    tile = tile_shape(tiles, filters)
    weights = Panels(weight.type.shape, int(flipped), 1 - flipped, tile.columns, flipped, size)
    block = _block_tiles(weights.nbytes)
    row_parts, panel_parts = thread_grid(
        threads, tiles, weights.count, tiles >= threads * block // 2
    )
    own = ceil_div(tiles, row_parts)
    blocks = max(1, round(own / block))
    row_tiles = ceil_div(ceil_div(own, tile.rows), blocks)
    lines = Readahead.lines_for(tile, row_tiles)
    form = _Form(size, tile, channels % WIDTH > 0, filters % tile.columns > 0, lines)
    spaced = ceil_div(channels, WIDTH) * WIDTH
    planes = [_padded_plane(row_tiles * tile.rows * length) for length in (spaced, tile.columns)]
    layout, stride = matrix_layout(data, 1)
    arguments = [
        *epilogue.arguments,
        *Squares.arguments(data.type.shape, stride, before),
        *(*grid, *sizes, channels, spaced, filters, weights.count),
        *(row_parts, panel_parts, blocks, *planes),
    ]
    return jit.kernel(
        f"convolution:winograd{size}",
        jit.compiled(("winograd", form, epilogue.form), lambda: _Writer(form, epilogue).write()),
        [layout, weights, *epilogue.layouts],
        [epilogue.output_layout],
        threads,
        arguments,
        scratch=4 * threads * points * sum(planes),
        overwrites=epilogue.overwrites,
    )


def _block_tiles(weight_bytes: int) -> int:
    """Small blocks stay in cache, but every block reads all the weights."""
    return 12 if weight_bytes <= 600 << 10 else 24 if weight_bytes <= 5 << 20 else 48


class _Writer:
    def __init__(self, form: _Form, epilogue: Epilogue) -> None:
        self.form, self.k = form, Builder(epilogue.form.dtypes)
        k, self.points = self.k, (form.size + 2) ** 2
        self.finisher = EpilogueWriter(k, epilogue)
        self.squares = Squares(k, k.operands[0], form.size, form.size + 2)
        self.grid, (self.height, self.width) = k.sizes(3), k.sizes(2)
        self.channels, self.spaced, self.filters, self.panels = k.sizes(4)
        self.row_parts, self.panel_parts, self.blocks = k.sizes(3)
        self.data_plane, self.product_plane = k.sizes(2)
        # [point][tile][channel] and [point][tile][filter of one panel]
        self.data = k.scratch + k.thread * self.points * (self.data_plane + self.product_plane)
        self.products = self.data + self.points * self.data_plane

    def write(self) -> Builder:
        k, rows = self.k, self.form.tile.rows
        parts, tiles = (
            [self.row_parts, self.panel_parts],
            self.grid[0] * self.grid[1] * self.grid[2],
        )
        for row_part, panel_part in k.positions(parts, *k.share(parts[0] * parts[1])):
            panels = part_of(self.panels, panel_part, self.panel_parts)
            start, stop = part_of(tiles, row_part, self.row_parts)
            for block in k.range(0, self.blocks):
                own = part_of(ceil_div(stop - start, rows), block, self.blocks)
                first, last = ((start + bound * rows).min(stop) for bound in own)
                with k.when((first < last) & (panels[0] < panels[1])):
                    self._transform_data(first, last)
                    for panel in k.range(*panels):
                        self._multiply(panel, panels, last - first)
                        self._transform_results(panel, first, last)
        return k

    def _transform_data(self, first: Int, last: Int) -> None:
        k, transform = self.k, Transforms(self.form.size).data
        for number in k.range(first, last):
            pixels = self.squares.pixels(*unravel(number, self.grid))
            for channel in k.range(0, self.channels, WIDTH):
                mask = k.first_lanes(self.channels - channel) if self.form.ragged_channels else None
                target = self.data + (number - first) * self.spaced + channel
                with k.contracting():
                    vectors = self.squares.transformed(pixels, channel, mask, transform)
                for point, vector in enumerate(vectors):
                    (target + point * self.data_plane).store(vector)

    def _multiply(self, panel: Int, panels: tuple[Int, Int], count: Int) -> None:
        k, shape = self.k, self.form.tile
        tiles, size = ceil_div(count, shape.rows), self.channels * shape.columns
        least, spare = count // tiles, count % tiles
        for point in k.range(0, self.points):
            number = panel * self.points + point
            following = (number + 1 < panels[1] * self.points).choose(
                number + 1, panels[0] * self.points
            )
            readahead = Readahead(
                k, k.operands[1] + following * size, shape.columns, tiles, self.form.lines
            )
            for index in k.range(0, tiles):
                first, height = index * least + index.min(spare), least + (index < spare)
                data = self.data + point * self.data_plane + first * self.spaced
                for rows in heights(k, height, shape.rows):
                    tile = Tile(k, rows, shape.vectors)
                    starts = [data + (height - 1).min(r) * self.spaced for r in range(rows)]
                    weights = k.operands[1] + number * size
                    tile.accumulate(starts, weights, self.channels, 1, [readahead])
                    # Rows beyond the height are overwritten by the next tile, or never read.
                    tile.store(self.products + point * self.product_plane + first * shape.columns)

    def _transform_results(self, panel: Int, first: Int, last: Int) -> None:
        k, size, width = self.k, self.form.size, self.form.tile.columns
        side, left = size + 2, panel * width
        for number in k.range(first, last):
            image, down, across = unravel(number, self.grid)
            corner = (image * self.height + down * size) * self.width + across * size
            for lane in k.range(0, (self.filters - left).min(width), WIDTH):
                mask = (
                    k.first_lanes(self.filters - left - lane) if self.form.ragged_filters else None
                )
                start = self.products + (number - first) * width + lane
                square = load_square(start, side, self.product_plane)
                with k.contracting():
                    results = both_ways(Transforms(size).result, square)
                for y, x in itertools.product(range(size), repeat=2):
                    with k.when((down * size + y < self.height) & (across * size + x < self.width)):
                        self.finisher.finish(
                            corner + y * self.width + x, [(left + lane, mask, results[y][x])]
                        )
