"""The weight gradient of a direct convolution: windows times maps, summed over all pixels.

Both operands are copied a slice of pixels at a time into short, adjacent rows, which the tiles then
read from the first-level cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from remx.backends.kernel import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.builder import Builder
from remx.backends.llvm.epilogue import matrix_layout
from remx.backends.llvm.gemm import Rows
from remx.backends.llvm.partial_sums import Sums, SumsWriter, gradient_tile
from remx.backends.llvm.tiles import Readahead, Tile, TileShape, ceil_div, part_of, thread_grid
from remx.backends.llvm.values import WIDTH, Int, Pointer
from remx.core.layout import row_major
from remx.core.types import Shape

_SLICE_PIXELS = 112
_BLOCK_GROUPS = 16


class _Form(NamedTuple):
    tile: TileShape
    gathers: bool


def weight_gradient(maps: Slot, rows: Rows, weight: Shape) -> Kernel:
    filters, channels, cells = weight[0], weight[1], math.prod(weight[2:])
    taps = 1 if rows.table is None else rows.table.shape[1]
    tile, groups = gradient_tile(filters), ceil_div(taps * rows.run, WIDTH)
    threads = jit.threads_for(rows.length * math.prod(weight) // 16)
    # With few pixels and large weights, more parts would be more to add up than to compute.
    by_pixels = rows.length >= 8 * filters
    parts, panel_parts = thread_grid(
        threads, rows.length, ceil_div(filters, tile.columns), by_pixels
    )
    row_of = np.arange(cells * channels).reshape(cells, channels).T.reshape(-1)
    sums = Sums(parts, filters, tile.columns, groups * WIDTH, row_of)
    layout, stride = matrix_layout(maps, 1)
    own_columns = ceil_div(sums.panels, panel_parts) * tile.columns
    staging = _SLICE_PIXELS * (own_columns + (_BLOCK_GROUPS * WIDTH))
    arguments = [
        *sums.arguments(),
        rows.length,
        rows.stride,
        rows.run,
        taps,
        stride,
        panel_parts,
        staging,
    ]
    if rows.table is not None:
        arguments += [rows.table, len(rows.table)]
    form = _Form(tile, rows.table is not None)
    return jit.kernel(
        "convolution:direct weight gradient",
        jit.compiled(("direct gradient", form), lambda: _Writer(form).write()),
        [layout, rows.layout],
        [row_major(weight)],
        threads,
        arguments,
        scratch=4 * (sums.size + threads * staging),
    )


class _Writer:
    def __init__(self, form: _Form) -> None:
        self.form, self.k = form, Builder(3)
        k = self.k
        self.maps, self.data, _ = k.operands
        self.sums = SumsWriter(k, form.tile.columns)
        self.count, self.stride, self.run, self.taps, self.maps_stride = k.sizes(5)
        self.panel_parts, staging = k.sizes(2)
        if form.gathers:
            self.table, self.pixels = k.pointer(), k.size()
        # [group][pixel][WIDTH rows] and [panel][pixel][filter]
        self.windows = self.sums.end + k.thread * staging
        self.panels = self.windows + _SLICE_PIXELS * _BLOCK_GROUPS * WIDTH

    def write(self) -> Builder:
        k, sums = self.k, self.sums
        dims, groups = [sums.parts, self.panel_parts], sums.rows // WIDTH
        for part, panel_part in k.positions(dims, *k.share(dims[0] * dims[1])):
            panels = part_of(sums.panels, panel_part, self.panel_parts)
            start, stop = part_of(self.count, part, sums.parts)
            sums.clear(part, panels)
            slices = ceil_div(stop - start, _SLICE_PIXELS)
            for piece in k.range(0, slices):
                first, last = (start + bound for bound in part_of(stop - start, piece, slices))
                self._stage_maps(panels, first, last)
                ahead = self._readahead(last, (groups * (panels[1] - panels[0])).max(1))
                for block in k.range(0, groups, _BLOCK_GROUPS):
                    end = (block + _BLOCK_GROUPS).min(groups)
                    self._stage_windows(block * WIDTH, end * WIDTH, first, last)
                    self._multiply(part, panels, (block, end), last - first, ahead)
        sums.collect()
        return k

    def _readahead(self, pixel: Int, pairs: Int) -> Any:
        tiles = pairs * (WIDTH // self.form.tile.rows)
        streams = [(self.maps, self.maps_stride), (self.data, self.stride)][: 2 - self.form.gathers]
        return [Readahead(self.k, p + pixel * stride, stride, tiles, 1) for p, stride in streams]

    def _stage_maps(self, panels: tuple[Int, Int], first: Int, last: Int) -> None:
        k, width = self.k, self.form.tile.columns
        for pixel in k.range(first, last):
            for panel in k.range(*panels):
                target = self.panels + ((panel - panels[0]) * _SLICE_PIXELS + pixel - first) * width
                for lane in range(0, width, WIDTH):
                    column = panel * width + lane
                    mask = k.first_lanes(self.sums.filters - column)
                    (target + lane).store(
                        (self.maps + pixel * self.maps_stride + column).load(mask)
                    )

    def _stage_windows(self, top: Int, bottom: Int, first: Int, last: Int) -> None:
        """Rows from `top` to `bottom` of each pixel's window. A vector of them may span taps."""
        k = self.k

        def target(row: Int, pixel: Int) -> Pointer:
            return self.windows + (row - top) * _SLICE_PIXELS + (pixel - first) * WIDTH

        if not self.form.gathers:
            for pixel in k.range(first, last):
                for row in k.range(top, bottom, WIDTH):
                    source = self.data + pixel * self.stride + row
                    target(row, pixel).store(source.load(k.first_lanes(self.run - row)))
            return
        for row in k.range(top, bottom, WIDTH):
            opening = row // self.run
            for tap in k.range(opening, ceil_div(row + WIDTH, self.run).min(self.taps)):
                shift = row - tap * self.run
                lanes = k.first_lanes(self.run - shift) & ~k.first_lanes(0 - shift)
                kept = k.first_lanes(0 - shift)
                for image, place in k.positions([self.count, self.pixels], first, last):
                    offset = (self.table + place * self.taps + tap).load_int32()
                    cell = target(row, image * self.pixels + place)
                    source = self.data + image * self.stride + offset.max(0) + shift
                    vector = (offset < 0).choose(k.vector(0), source.load(lanes))
                    cell.store(kept.choose(cell.load(), vector))

    def _multiply(self, part: Int, panels: Any, groups: Any, depth: Int, ahead: Any) -> None:
        k, shape = self.k, self.form.tile
        for panel in k.range(*panels):
            maps = self.panels + (panel - panels[0]) * _SLICE_PIXELS * shape.columns
            for row in k.range(groups[0] * WIDTH, groups[1] * WIDTH, shape.rows):
                group = row // WIDTH - groups[0]
                start = self.windows + group * _SLICE_PIXELS * WIDTH + row % WIDTH
                totals, tile = self.sums.at(part, panel, row), Tile(k, *shape)
                for cell in range(0, shape.rows * shape.columns, 16):
                    (totals + cell).prefetch()
                tile.accumulate([start + r for r in range(shape.rows)], maps, depth, WIDTH, ahead)
                tile.add_to(totals)
