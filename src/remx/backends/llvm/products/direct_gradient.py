"""The weight gradient of a direct convolution: windows times maps, summed over all pixels.

Both operands are copied a slice of pixels at a time into short, adjacent rows, which the tiles then
read from the first-level cache. In bfloat16 a step of the sum is a pair of pixels. The windows of
a bordered image with long lines are read in place.

Groups are taken in bundles that fill a vector of filters. A bundle is summed as if it were one
group, and only the products within each of its groups are collected.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.lanes import largest, magnitude
from remx.backends.llvm.language.values import (
    WIDTH,
    Flag,
    Int,
    Mask,
    Pointer,
    Vector,
    Words,
    every_lane,
)
from remx.backends.llvm.products.arithmetic import Arithmetic
from remx.backends.llvm.products.arrangements import Groups, step_cost
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.padding import Bordered
from remx.backends.llvm.products.partial_sums import Sums, SumsWriter, gradient_tile, parts_for
from remx.backends.llvm.products.rows import FEW_CHANNELS, Rows, locate_window, takes_border
from remx.backends.llvm.products.skipping import Skipping
from remx.backends.llvm.products.skipping_gradient import SkippingWriter, words_size
from remx.backends.llvm.products.tiles import (
    LINE_FLOATS,
    Readahead,
    Tile,
    TileShape,
    line_length,
    thread_grid,
)
from remx.core.dtypes import DType, float32
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.core.types import Shape
from remx.ops.primitives.windows import Windows

_BLOCK_GROUPS = 16
# In multiply-adds of vectors, for one vector or one tap.
_STAGING_COST = 10


class _Form(NamedTuple):
    tile: TileShape
    # How many steps of the sum are staged at once.
    steps: int
    # How many lines of the next maps each step asks for.
    lines: int
    gathers: bool
    in_place: bool
    mixes_groups: bool
    dtype: DType
    arithmetic: Arithmetic
    skipping: Skipping | None


def _bundle(num_group: int, filters: int, whole: bool) -> int:
    """How many groups of so many filters to take at once. A bordered image's cannot be parted."""
    fitting = range(max(1, WIDTH // filters), 0, -1)
    return num_group if whole else next(count for count in fitting if num_group % count == 0)


def _is_long(line: int) -> bool:
    return typical(line) >= 16


def most_bordered(windows: Windows, groups: int, dtype: DType) -> int:
    """Up to how many channels one copy with a border is cheaper than staging every window."""
    overlap = math.prod(windows.kernel) >= max(16, 4 * math.prod(windows.strides))
    is_repaid = overlap and groups == 1 and dtype == float32 and _is_long(windows.counts[-1])
    return 64 if is_repaid else FEW_CHANNELS


def cost(windows: Windows, groups: Groups, dtype: DType) -> float:
    """For a pixel, in multiply-adds of vectors."""
    is_bordered = takes_border(windows, groups.number * groups.channels)
    bundle = _bundle(groups.number, groups.filters, is_bordered)
    tile, taps = gradient_tile(bundle * groups.filters, dtype), math.prod(windows.kernel)
    vectors = ceil_div(taps * bundle * groups.channels, WIDTH)
    panels = ceil_div(bundle * groups.filters, tile.columns)
    staged = vectors + panels * tile.vectors + taps // (windows.kernel[-1] if is_bordered else 1)
    if is_bordered and _is_long(windows.counts[-1]):
        staged = panels * tile.vectors
    steps = panels * vectors * WIDTH // tile.rows
    return groups.number // bundle * (steps * step_cost(tile) + staged * _STAGING_COST)


def weight_gradient(
    maps: Slot, rows: Rows, weight: Shape, num_group: int, arithmetic: Arithmetic
) -> Kernel:
    cells = math.prod(weight[2:])
    own_filters = weight[0] // num_group
    bundle = _bundle(num_group, own_filters, whole=isinstance(rows.layout, Bordered))
    filters, channels, bundles = bundle * own_filters, bundle * weight[1], num_group // bundle
    rows = rows._replace(run=rows.run // bundles)
    tile, groups = gradient_tile(filters, arithmetic.dtype), ceil_div(rows.taps * rows.run, WIDTH)
    threads = jit.threads_for(rows.length * math.prod(weight) // 16)
    # With few pixels and large weights, more parts would be more to add up than to compute.
    by_pixels = typical(rows.length) >= 8 * filters
    parts, panel_parts = thread_grid(
        threads, rows.length, ceil_div(filters, tile.columns), by_pixels
    )
    row_of = np.arange(cells * channels).reshape(cells, channels).T[: weight[1]].reshape(-1)
    shifts = np.pad(np.arange(filters, dtype=np.int32) // own_filters * weight[1], (0, WIDTH))
    steps = costs.gradient_slice_steps()
    in_place = rows.lines is not None and _is_long(rows.pixels) and arithmetic.per_word == 1
    own_panels, dtype = ceil_div(ceil_div(filters, tile.columns), panel_parts), maps.type.dtype
    depth, own_columns = typical((rows.taps * rows.run, own_panels * tile.columns))
    additions, skipping = ceil_div(rows.length, steps), None
    # Only a row of twice the least width beats dense tiles at ReLU's share of zeros.
    if dtype == float32 and not in_place and costs.is_worth_skipping(depth, own_columns // 2):
        skipping = Skipping.of(tile, depth, typical(own_panels))
        additions *= ceil_div(steps, skipping.block)
    parts = parts_for(additions, parts)
    sums = Sums(parts, filters, tile.columns, groups * WIDTH, row_of)
    layout, stride = matrix_layout(maps, 1)
    staging = steps * (own_panels * tile.columns + _BLOCK_GROUPS * WIDTH)
    staging += words_size(skipping, steps, _BLOCK_GROUPS) if skipping else 0
    arguments = Arguments(
        sums=sums.arguments(),
        count=rows.length,
        stride=rows.stride,
        run=rows.run,
        taps=rows.taps,
        maps_stride=stride,
        panel_parts=panel_parts,
        staging=staging,
        bundles=bundles,
        shifts=shifts,
        table=rows.table,
        pixels=None if rows.table is None else rows.pixels,
        lines=rows.lines,
        skipping=skipping and Arguments(percent=skipping.percent(typical(own_panels))),
    )
    tiles = typical(groups * own_panels) * WIDTH // tile.rows
    lines = 1 + (typical(filters) > tiles * LINE_FLOATS)
    gathers = rows.table is not None
    form = _Form(tile, steps, lines, gathers, in_place, bundle > 1, dtype, arithmetic, skipping)
    return jit.kernel(
        "convolution:direct weight gradient",
        jit.compiled(
            ("direct gradient", form, rows.lines is None), lambda: _Writer(form, arguments).write()
        ),
        [layout, rows.layout],
        [row_major(weight)],
        threads,
        arguments,
        scratch=arithmetic.dtype.itemsize * (sums.size + threads * staging),
    )


class _Writer(Writer):
    def __init__(self, form: _Form, arguments: Arguments) -> None:
        k = Builder([form.dtype, form.dtype, form.arithmetic.dtype], arguments)
        self.sums = SumsWriter(k, form.tile.columns)
        super().__init__(k, k.arguments)
        self.form, self.per_step = form, form.arithmetic.per_word
        self.maps, self.data = k.operands[:2]
        # [group][pixel][WIDTH rows] and [panel][pixel][filter]
        self.windows = self.sums.end + k.thread * self.staging
        self.panels = self.windows + self.form.steps * _BLOCK_GROUPS * WIDTH
        self.sparse = form.skipping and SkippingWriter(k, form.skipping, self, self.panels)
        if form.skipping:
            self.panels += words_size(form.skipping, form.steps, _BLOCK_GROUPS)

    def write(self) -> Builder:
        k, filters = self.k, self.sums.filters
        for bundle in k.range(0, self.bundles):
            self.maps, self.data = (
                k.operands[0] + bundle * filters,
                k.operands[1] + bundle * self.run,
            )
            self._sum_bundle()
            self.sums.collect(bundle * filters, self.shifts if self.form.mixes_groups else None)
            with k.when(bundle + 1 < self.bundles):
                k.barrier()
        return k

    def _sum_bundle(self) -> None:
        k, sums = self.k, self.sums
        dims, groups = [sums.parts, self.panel_parts], sums.rows // WIDTH
        for part, panel_part in k.positions(dims, *k.share(dims[0] * dims[1])):
            panels = part_of(sums.panels, panel_part, self.panel_parts)
            start, stop = part_of(self.count, part, sums.parts)
            sums.clear(part, panels)
            slices = ceil_div(stop - start, self.form.steps * self.per_step)
            for piece in k.range(0, slices):
                first, last = (start + bound for bound in part_of(stop - start, piece, slices))
                is_finite = self._stage_maps(panels, first, last)
                ahead = self._readahead(last, (groups * (panels[1] - panels[0])).max(1))
                if self.form.in_place:
                    self._multiply_in_place(part, panels, (first, last), ahead)
                    continue
                for block in k.range(0, groups, _BLOCK_GROUPS):
                    end = (block + _BLOCK_GROUPS).min(groups)
                    self._stage_windows(block * WIDTH, end * WIDTH, first, last)
                    depth = ceil_div(last - first, self.per_step)
                    for sparse in self._methods(end - block, depth, is_finite):
                        if sparse is None:
                            self._multiply(part, panels, (block, end), depth, ahead)
                            continue
                        later = self._streams(last + block * depth // groups)
                        share = ceil_div((end - block) * depth, groups)
                        sizes = [(origin, stride * share) for origin, stride in later]
                        sparse.write(part, panels, (block, end), depth, sizes)

    def _methods(self, groups: Int, depth: Int, is_finite: Flag) -> Iterator[SkippingWriter | None]:
        """A branch for skipping zeros, if it may pay, and one with None for dense tiles."""
        if self.sparse is None:
            yield None
            return
        for skips in self.k.either(self.sparse.pays(groups, depth) & is_finite):
            yield self.sparse if skips else None

    def _streams(self, pixel: Int) -> list[tuple[Pointer, Int]]:
        """Where the operands that are read in order go on from a pixel, and their strides."""
        streams = [(self.maps, self.maps_stride), (self.data, self.stride)][: 2 - self.form.gathers]
        return [(start + pixel * stride, stride) for start, stride in streams]

    def _readahead(self, pixel: Int, pairs: Int) -> Any:
        tiles = pairs * (WIDTH // self.form.tile.rows)
        streams = zip(self._streams(pixel), (self.form.lines, 1))
        return [Readahead(self.k, *stream, tiles, lines) for stream, lines in streams]

    def _word(self, start: Pointer, stride: Int, pixels_left: Int, mask: Mask) -> Vector:
        numbers = [start.load(mask)]
        for place in range(1, self.per_step):
            numbers.append((start + stride * place).load((pixels_left > place).choose(mask, False)))
        return self.form.arithmetic.word(numbers)

    def _stage_maps(self, panels: tuple[Int, Int], first: Int, last: Int) -> Flag:
        """For skipping, tells whether all are finite, so that none would make NaN of a zero."""
        k, width = self.k, self.form.tile.columns
        peak = k.variable(k.vector(0))
        for pixel in k.range(first, last, self.per_step):
            step = (pixel - first) // self.per_step
            for panel in k.range(*panels):
                target = self.panels + ((panel - panels[0]) * self.form.steps + step) * width
                for lane in range(0, width, WIDTH):
                    column = panel * width + lane
                    source = self.maps + pixel * self.maps_stride + column
                    mask = k.first_lanes(self.sums.filters - column)
                    word = self._word(source, self.maps_stride, last - pixel, mask)
                    (target + lane).store(word)
                    if self.sparse:
                        peak.value = largest(peak.value, magnitude(word))
        return every_lane(peak.value < math.inf)

    def _stage_windows(self, top: Int, bottom: Int, first: Int, last: Int) -> None:
        """Rows from `top` to `bottom` of each pixel's window. A vector of them may span taps."""
        k = self.k

        def target(row: Int, pixel: Int) -> Pointer:
            step = (pixel - first) // self.per_step
            return self.windows + (row - top) * self.form.steps + step * WIDTH

        if not self.form.gathers:
            for pixel in k.range(first, last, self.per_step):
                for row in k.range(top, bottom, WIDTH):
                    source, mask = (
                        self.data + pixel * self.stride + row,
                        k.first_lanes(self.run - row),
                    )
                    target(row, pixel).store(self._word(source, self.stride, last - pixel, mask))
            return
        for row in k.range(top, bottom, WIDTH):
            opening = row // self.run
            for tap in k.range(opening, ceil_div(row + WIDTH, self.run).min(self.taps)):
                shift = row - tap * self.run
                lanes = k.first_lanes(self.run - shift) & ~k.first_lanes(0 - shift)
                kept = k.first_lanes(0 - shift)
                for image, place in k.positions([self.count, self.pixels], first, last):
                    origin, entries = locate_window(self, image, place)
                    offset = (entries + tap).load_int32()
                    pixel = image * self.pixels + place
                    cell = target(row, pixel)
                    source = self.data + origin + offset.max(0) + shift
                    vector = (offset < 0).choose(k.vector(0), source.load(lanes))
                    if self.per_step == 2:  # a widened bfloat16 is already a word's upper half
                        bits, is_first = vector.reinterpret(Words), ((pixel - first) & 1).equals(0)
                        word = is_first.choose(bits >> 16, bits | cell.load(kind=Words))
                        vector = word.reinterpret(Vector)
                    cell.store(kept.choose(cell.load(), vector))

    def _multiply_in_place(self, part: Int, panels: Any, pixels: Any, ahead: Any) -> None:
        k, shape, length = self.k, self.form.tile, self.pixels
        cells, (first, last) = self.taps * self.run, pixels
        for panel in k.range(*panels):
            maps = self.panels + (panel - panels[0]) * self.form.steps * shape.columns
            for row in k.range(0, cells, shape.rows):
                own = [(row + r).min(cells - 1) for r in range(shape.rows)]
                offsets = [(self.table + i // self.run).load_int32() + i % self.run for i in own]
                tile = Tile(k, *shape, self.form.arithmetic)
                for line in k.range(first // length, ceil_div(last, length)):
                    start, stop = first.max(line * length), last.min(line * length + length)
                    window = self.data + locate_window(self, line, start - line * length)[0]
                    factors = maps + (start - first) * shape.columns
                    tile.accumulate(
                        [window + i for i in offsets], factors, stop - start, self.stride, ahead
                    )
                tile.add_to(self.sums.at(part, panel, row))

    def _multiply(self, part: Int, panels: Any, groups: Any, depth: Int, ahead: Any) -> None:
        k, shape = self.k, self.form.tile
        for panel in k.range(*panels):
            maps = self.panels + (panel - panels[0]) * self.form.steps * shape.columns
            for row in k.range(groups[0] * WIDTH, groups[1] * WIDTH, shape.rows):
                group = row // WIDTH - groups[0]
                start = self.windows + group * self.form.steps * WIDTH + row % WIDTH
                totals, tile = self.sums.at(part, panel, row), Tile(k, *shape, self.form.arithmetic)
                for cell in range(0, shape.rows * shape.columns, line_length(k)):
                    (totals + cell).prefetch()
                rows = [start + r for r in range(shape.rows)]
                tile.accumulate(rows, maps, depth, WIDTH, ahead, adjacent=True)
                tile.add_to(totals)
