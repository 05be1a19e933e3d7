"""Convolution and its transpose, for any groups, strides and dilations, summing only real terms.

A task takes a band of the result that stays in cache, one region at a time. It lists the runs of
memory that the region's windows read, and then where its pixels lie; tiles work from the two lists.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.values import WIDTH, Int, Pointer
from remx.backends.llvm.products.arranged import Arranged
from remx.backends.llvm.products.arrangements import (
    AcrossFilters,
    AcrossGroups,
    Arrangement,
    Groups,
    Operands,
    arrangements,
)
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.regions import Axis, AxisWriter, Span, axes_of, regions
from remx.backends.llvm.products.rows import FEW_CHANNELS
from remx.backends.llvm.products.tiles import (
    LINE_FLOATS,
    Tile,
    line_length,
    thread_grid,
    tile_shape,
)
from remx.core.sizes.symbols import computed, typical
from remx.ops.primitives.windows import Windows

# How many pixels are listed at once. Every tile's height divides it.
_LISTED = 192
# In multiply-adds of vectors: listing a pixel, finding a region, and checking the weights.
_PIXEL_COST, _REGION_COST, _CHECK_COST = 8, 200, 100_000


class _Form(NamedTuple):
    arrangement: Arrangement
    rank: int
    ragged_channels: bool
    ragged_filters: bool


class Problem:
    """A convolution's geometry, the arrangement that suits it, and that one's `cost` for a pixel."""

    def __init__(self, windows: Windows, groups: int, transposed: bool, data: Slot, filters: int):
        self.windows, self.axes, self.data = windows, axes_of(windows, transposed), data
        self.dtype = data.type.dtype
        self.groups = Groups(groups, int(data.type.shape[1]) // groups, int(filters) // groups)
        self.pixels = data.type.shape[0] * math.prod(axis.results for axis in self.axes)
        self.layout, self.stride = matrix_layout(data, 1)
        self.adjacent = self.axes[-1].tap_step == 1 and self.stride == self.groups.channels
        self._taps, shortness, spans = zip(*map(Axis.census, typical(self.axes)))
        # A tile of one pixel takes nearly as long as a full one.
        self._waste = 1 + 4 * math.prod(shortness) / typical(data.type.shape[0])
        self._overhead = _PIXEL_COST + _REGION_COST * math.prod(spans) / typical(self.pixels)
        self.arrangement = min(arrangements(self.groups, self.dtype), key=self._cost)
        self.cost = self._cost(self.arrangement)

    def _cost(self, arrangement: Arrangement) -> float:
        joined = max(self._taps[-1], 1) if self.adjacent and arrangement.joins_taps else 1
        runs = math.prod(self._taps) / joined
        sums = arrangement.cost(self.groups, runs, joined * self.groups.channels)
        return sums * self._waste + self._overhead

    def beats_table(self) -> bool:
        """Whether it should be clearly quicker than `gemm`, which sums the padding too."""
        kernel, channels = [axis.kernel for axis in self.axes], self.groups.channels
        joined = kernel[-1] if self.adjacent and channels <= FEW_CHANNELS else 1
        way = AcrossFilters(tile_shape(self.pixels, self.groups.filters, self.dtype))
        theirs = way.cost(self.groups, math.prod(kernel) / joined, joined * channels)
        return self.cost + _CHECK_COST / typical(self.pixels) < 0.75 * theirs


def convolve(problem: Problem, epilogue: Epilogue) -> Kernel:
    axes, groups, arrangement = problem.axes, problem.groups, problem.arrangement
    orders, dtype = tuple(map(Axis.tap_order, axes)), problem.dtype
    weights = Arranged(arrangement, groups, axes[0].transposed, orders, dtype)
    batch, (bundles, panels) = problem.data.type.shape[0], arrangement.panels(groups)
    pixels, taps = problem.pixels, math.prod(a.kernel for a in axes)
    threads = jit.threads_for(int(typical(pixels) * problem.cost))
    nbytes = dtype.itemsize * (problem.data.type.size + pixels * groups.number * groups.filters)
    by_rows = typical(nbytes) >= 2 * weights.nbytes
    row_parts, panel_parts = thread_grid(
        threads, batch * axes[0].results, bundles * panels, by_rows
    )
    # Every band reads all the weights.
    bands = ceil_div(nbytes, row_parts * max(2 * costs.chunk_bytes(), 2 * weights.nbytes))
    slice_depth = max(costs.slice_depth(), math.isqrt(taps * groups.channels))
    # Few weights stay in cache, and each tile can go through them all.
    block = arrangement.shape.rows
    block *= 1 if weights.nbytes <= costs.chunk_bytes() // 2 else _LISTED // 2 // block
    totals = block * arrangement.shape.columns + WIDTH
    lists = 2 * (2 * _LISTED + 3 * taps * ceil_div(groups.channels, slice_depth))
    staging = ceil_div(totals + lists, LINE_FLOATS) * LINE_FLOATS
    arguments = Arguments(
        epilogue=epilogue.arguments,
        axes=[axis.arguments() for axis in axes],
        batch=batch,
        stride=problem.stride,
        groups=groups,
        bundles=bundles,
        panels=panels,
        depth=taps * groups.channels,
        joins_taps=int(problem.adjacent and arrangement.joins_taps),
        parts=(*computed(_bands, batch, axes[0].results, bands, row_parts), panel_parts),
        slice_depth=slice_depth,
        block=block,
        totals_size=totals,
        staging=staging,
    )
    bundle, columns = arrangement.bundle, arrangement.columns
    is_short = groups.number % bundle > 0
    form = _Form(
        arrangement,
        len(axes),
        isinstance(arrangement, AcrossGroups) and (is_short or bundle * groups.channels < WIDTH),
        is_short or columns % WIDTH > 0 or bundle * groups.filters % columns > 0,
    )
    key = "regional", form, epilogue.form
    return jit.kernel(
        f"convolution:regions by {arrangement.name}",
        jit.compiled(key, lambda: _Writer(form, epilogue, arguments).write()),
        [problem.layout, weights, *epilogue.layouts],
        [epilogue.output_layout],
        threads,
        arguments,
        scratch=dtype.itemsize * threads * staging,
        overwrites=epilogue.overwrites,
    )


def _bands(batch: int, lines: int, each: int, threads: int) -> tuple[int, int]:
    """Into how many parts to cut the batch and the first axis, for some bands to each thread."""
    if each * threads <= batch and (batch % threads == 0 or batch >= 4 * threads):
        return each * threads, 1
    images = min(batch, each * threads)
    return images, min(ceil_div(each, images) * threads, lines)


def _nested(k: Builder, counts: Sequence[Int]) -> Iterator[list[Int]]:
    if not counts:
        yield []
        return
    for index in k.range(0, counts[0]):
        for others in _nested(k, counts[1:]):
            yield [index, *others]


class _Writer(Writer):
    def __init__(self, form: _Form, epilogue: Epilogue, arguments: Arguments) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        self.form, self.finisher = form, EpilogueWriter(k, epilogue)
        super().__init__(k, k.arguments)
        self.axes = [AxisWriter(k, words) for words in k.arguments.axes]
        self.number, self.channels, self.filters = self.groups
        self.totals = k.scratch + k.thread * self.staging
        # Words: [pixel][its first source, its row of the result], [run][source, step, length]
        self.pixels = self.totals + self.totals_size
        self.runs = self.pixels + 4 * _LISTED

    def write(self) -> Builder:
        k, wholes = self.k, [self.batch, self.axes[0].results, self.bundles * self.panels]
        for task in k.positions(self.parts, *k.share(math.prod(self.parts))):
            images, lines, panels = map(part_of, wholes, task, self.parts)
            for spans in regions(k, self.axes, lines):
                runs = self._list_runs(spans)
                dims = [images[1] - images[0], *(span.pixels for span in spans)]
                for first in k.range(0, math.prod(dims), _LISTED):
                    count = (math.prod(dims) - first).min(_LISTED)
                    self._list_pixels(images[0], spans, k.positions(dims, first, first + count))
                    for top in k.range(0, count, self.block):
                        rows = top, (top + self.block).min(count)
                        for bundle, panel in k.positions([self.bundles, self.panels], *panels):
                            self._block(rows, bundle, panel, *runs)
        return k

    def _list_runs(self, spans: Sequence[Span]) -> tuple[Int, Int]:
        """Gives their number, and how many of them make a slice of the sum."""
        k, count, last = self.k, self.k.variable(self.k.integer(0)), spans[-1].taps
        joins = self.joins_taps > 0
        length = joins.choose(last, 1) * self.channels
        piece = ceil_div(length, ceil_div(length, self.slice_depth).max(1)).max(1)
        for taps in _nested(k, [*(span.taps for span in spans[:-1]), joins.choose(1, last)]):
            source = tap = k.integer(0)
            for axis, span, index in zip(self.axes, spans, taps):
                source = source * axis.sources + index * axis.tap_step
                tap = tap * axis.kernel + span.tap + index
            for start in k.range(0, length, piece):
                words = source * self.stride + start, tap * self.channels + start
                for place, word in enumerate([*words, (length - start).min(piece)]):
                    self.runs.store_word(3 * count.value + place, word)
                count.value += 1
        return count.value, self.slice_depth // piece

    def _list_pixels(self, image: Int, spans: Sequence[Span], positions: Any) -> None:
        count = self.k.variable(self.k.integer(0))
        for sample, *position in positions:
            source = result = image + sample
            for axis, span, index in zip(self.axes, spans, position):
                source = source * axis.sources + span.source + index * axis.source_step
                result = result * axis.results + span.result + index * axis.result_step
            self.pixels.store_word(2 * count.value, source * self.stride)
            self.pixels.store_word(2 * count.value + 1, result)
            count.value += 1

    def _block(self, rows: tuple[Int, Int], bundle: Int, panel: Int, runs: Int, each: Int) -> None:
        """Each slice is summed by itself, so that no run of additions is long."""
        k, way = self.k, self.form.arrangement
        group = bundle * way.bundle
        present = (self.number - group).min(way.bundle)
        data = k.operands[0] + group * self.channels
        weights = k.operands[1] + (bundle * self.panels + panel) * self.depth * way.pitch
        mask = k.first_lanes(present * self.channels) if self.form.ragged_channels else None
        column = group * self.filters + panel * way.columns
        width = (present * self.filters - panel * way.columns).min(way.columns)
        for opening in k.range(0, runs.max(1), each):
            closing = (opening + each).min(runs)
            for top in k.range(*rows, way.shape.rows):
                bottom = (top + way.shape.rows).min(rows[1])
                totals = self.totals + (top - rows[0]) * way.shape.columns
                for height in self._heights(bottom - top):
                    numbers = [(top + r).min(bottom - 1) for r in range(height)]
                    starts = [data + self.pixels.load_word(2 * n, Int) for n in numbers]
                    tile = Tile(k, height, way.shape.vectors)
                    for run in k.range(opening, closing):
                        source, step, length = (
                            self.runs.load_word(3 * run + i, Int) for i in range(3)
                        )
                        pointers = [start + source for start in starts]
                        way.accumulate(
                            tile, Operands(pointers, weights, step, length, self.depth, mask)
                        )
                    self._keep(
                        way.totals(k, [x for row in tile.sums for x in row]), totals, opening
                    )
                with k.when(closing.equals(runs)):
                    self._finish(
                        top,
                        bottom,
                        totals,
                        column,
                        width,
                        data + self.runs.load_word(3 * (runs - 1).max(0), Int),
                    )

    def _heights(self, wanted: Int) -> Iterator[int]:
        full = self.form.arrangement.shape.rows
        for is_tall in self.k.either(wanted > full // 2):
            if is_tall:
                yield full
                continue
            for is_single in self.k.either(wanted.equals(1)):
                yield 1 if is_single else full // 2

    def _keep(self, vectors: Sequence[Any], totals: Pointer, opening: Int) -> None:
        for is_first in self.k.either(opening.equals(0)):
            for number, vector in enumerate(vectors):
                cell = totals + number * WIDTH
                cell.store(vector if is_first else vector + cell.load())

    def _finish(
        self, top: Int, bottom: Int, totals: Pointer, column: Int, width: Int, ahead: Pointer
    ) -> None:
        k, way = self.k, self.form.arrangement
        lanes = range(0, way.columns, WIDTH)
        masks = [k.first_lanes(width - i) if self.form.ragged_filters else None for i in lanes]
        for number in k.range(top, bottom):
            sums = totals + (number - top) * way.pitch
            cells = [(column + i, mask, (sums + i).load()) for i, mask in zip(lanes, masks)]
            self.finisher.finish(self.pixels.load_word(2 * number + 1, Int), cells)
            onward = 2 * (number + way.shape.rows).min(_LISTED - 1)
            (ahead + self.pixels.load_word(onward, Int)).prefetch(level=2)
            lines = [column + i for i in range(0, way.columns, line_length(k))]
            self.finisher.prefetch(self.pixels.load_word(onward + 1, Int), lines)
