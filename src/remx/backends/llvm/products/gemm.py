"""One kernel for matrix products and direct convolutions: rows times packed weights.

A convolution's row is a window, gathered tap by tap through a table of offsets. Each thread takes
its rows a chunk at a time, and each chunk a slice of the depth at a time, so that both the chunk
and the weights of one panel stay in the second-level cache.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import TOGETHER, Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Pointer
from remx.backends.llvm.products.arithmetic import SMALL_BYTES, Arithmetic
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.rows import Rows, locate_window
from remx.backends.llvm.products.skipping import FEWEST_ROWS, Skipping, SkippingWriter
from remx.backends.llvm.products.small_codes import are_small, copy_as_bytes
from remx.backends.llvm.products.tiles import (
    Readahead,
    Tile,
    TileShape,
    column_masks,
    divided,
    heights,
    line_length,
    thread_grid,
)
from remx.backends.target import target
from remx.core.dtypes import DType
from remx.core.sizes.symbols import computed, is_symbolic, may_be_ragged, table, typical

_MOST_CHUNK_TILES, _STREAMS = 96, 4


class _Form(NamedTuple):
    tile: TileShape
    ragged: bool
    gathers: bool
    sliced: bool
    # How many lines each step asks for, and at how many places the steps do so in turn.
    lines: int
    streams: int
    arithmetic: Arithmetic
    skipping: Skipping | None
    tries_bytes: bool


class _Factors(NamedTuple):
    """Where the rows and the panels are, with lengths in words."""

    arithmetic: Arithmetic
    data: Pointer
    stride: Int
    depth: Int
    weights: Pointer


class _Spread(NamedTuple):
    """A thread's rows, spread evenly over its tiles. Those with a spare row come last, so any tile
    may read as many rows as the tallest has."""

    top: Int
    least: Int
    # The first tile with a spare row.
    taller: Int
    tallest: Int

    @staticmethod
    def of(top: Int, rows: Int, tiles: Int) -> "_Spread":
        return _Spread(top, rows // tiles, tiles - rows % tiles, ceil_div(rows, tiles))

    def start(self, tile: Int) -> Int:
        return self.top + tile * self.least + (tile - self.taller).max(0)


def gemm(
    name: str, rows: Rows, weights: Any, columns: int, tile: TileShape, epilogue: Epilogue
) -> Kernel:
    """`weights` are Panels of the tile's width."""
    depth, matrices = rows.taps * rows.run, rows.matrices
    dtype = weights.arithmetic.dtype
    threads = jit.threads_for(matrices * rows.length * (depth + 16) * columns // 4)
    row_parts, panel_parts = (1, 1)
    if may_be_ragged(matrices, threads) and typical(matrices) < 8 * threads:
        team = threads if is_symbolic(matrices) else threads // math.gcd(threads, matrices)
        run = min(typical(depth), 2 * typical(rows.run))
        operands = typical(rows.length) * run, typical(depth * columns)
        by_rows = costs.divides_rows(*operands, dtype.itemsize)
        row_parts, panel_parts = thread_grid(team, rows.length, weights.count, by_rows, tile.rows)
    own_tiles = ceil_div(ceil_div(rows.length, row_parts), tile.rows)
    # Each slice is summed by itself, so that no run of additions is long.
    slices = computed(_slices, depth) if typical(own_tiles) > 1 or depth > LONGEST_SUM else 1
    step_bytes, slice_depth = dtype.itemsize * tile.rows, ceil_div(depth, slices)
    chunks = ceil_div(own_tiles, computed(_most_chunk_tiles, step_bytes, slice_depth, rows.run))
    chunk_tiles = ceil_div(own_tiles, chunks)
    # The rows are too large to be in cache already.
    streams = rows.table is None and dtype.itemsize * typical(rows.length * depth) > target().l2
    # The weights stay in cache, so the steps ask for the next chunk's rows in their place.
    keeps_weights = streams and _keeps_weights(rows, columns, dtype)
    lines = Readahead.lines_for(tile, chunk_tiles, dtype)
    # So few rows only wait for the weights.
    waits = typical(own_tiles) <= 2 and typical(weights.nbytes) > 2 * target().l2
    ragged, gathers = may_be_ragged(columns, tile.columns), rows.table is not None
    # One kernel then serves every depth. Only narrow products are quick enough to notice.
    sliced = weights.arithmetic.per_word == 1 or slices > 1
    own_panels, skipping, skipping_words = ceil_div(weights.count, panel_parts), None, None
    partial = chunk_tiles * tile.rows * tile.columns * own_panels * (slices > 1)
    # Skipping would fetch the weights in bursts, unless it needs only some of them.
    if weights.for_skipping and not (waits and typical(rows.length) >= FEWEST_ROWS):
        skipping = Skipping.of(tile, *typical((rows.length, own_panels)))
        skipping_words, partial = skipping.layout(
            chunk_tiles * tile.rows, own_panels, rows.run, slice_depth, slices > 1
        )
    # A tile may read rows beyond its chunk's.
    as_bytes = (chunk_tiles + 1) * tile.rows * (depth // 2) if weights.also_bytes else 0
    partial += as_bytes
    reading = lines, _STREAMS if waits else 1
    form = _Form(
        tile, ragged, gathers, sliced, *reading, weights.arithmetic, skipping, weights.also_bytes
    )
    arguments = Arguments(
        epilogue=epilogue.arguments,
        matrix_offsets=rows.starts,
        matrices=matrices,
        rows=rows.length,
        stride=rows.stride,
        run=rows.run,
        depth=depth,
        columns=columns,
        panels=weights.count,
        row_parts=row_parts,
        panel_parts=panel_parts,
        chunks=chunks,
        slices=slices,
        partial_size=partial,
        bytes_offset=partial - as_bytes if weights.also_bytes else None,
        streams=int(streams and not keeps_weights),
        keeps_weights=int(keeps_weights),
        lines=rows.lines,
        step_offsets=None,
        skipping=skipping_words,
    )
    if rows.table is not None:
        arguments.table, arguments.zeros = rows.table, table(np.zeros, rows.run, dtype.name)
        arguments.pixels, arguments.taps = rows.pixels, rows.taps
    if rows.lines is not None and not target().multiplies_by_lane:  # its taps are short
        arguments.step_offsets = table(_step_offsets, rows.table, rows.run)
    key = "gemm", form, rows.lines is None, epilogue.form
    return jit.kernel(
        name if skipping is None else f"{name} or skipping zeros",
        jit.compiled(key, lambda: _GemmWriter(form, epilogue, arguments).write()),
        [rows.layout, weights, *epilogue.layouts],
        [epilogue.output_layout],
        threads,
        arguments,
        scratch=dtype.itemsize * threads * partial,
        overwrites=epilogue.overwrites,
    )


def _keeps_weights(rows: Rows, columns: int, dtype: DType) -> bool:
    """Whether they stay in cache while the rows pass as one run."""
    depth, stride, matrices, columns = typical((rows.run, rows.stride, rows.matrices, columns))
    is_one_run = matrices == 1 and depth <= costs.slice_depth() and stride <= 2 * depth
    return is_one_run and dtype.itemsize * depth * columns <= costs.chunk_bytes()


def _step_offsets(taps: np.ndarray, run: int) -> np.ndarray:
    return np.add.outer(taps, np.arange(run, dtype=np.int32))


def _slices(depth: int) -> int:
    return ceil_div(depth, max(costs.slice_depth(), math.isqrt(depth)))


def _most_chunk_tiles(step_bytes: int, slice_depth: int, run: int) -> int:
    fitting = costs.chunk_bytes() // (step_bytes * min(slice_depth, 2 * run))
    return max(min(fitting, _MOST_CHUNK_TILES), 1)


class _GemmWriter(Writer):
    def __init__(self, form: _Form, epilogue: Epilogue, arguments: Arguments) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        self.form, self.finisher = form, EpilogueWriter(k, epilogue)
        super().__init__(k, k.arguments)
        self.line = line_length(k)
        data = k.numbers(k.operands[0])
        self.factors = _Factors(form.arithmetic, data, self.stride, self.depth, k.operands[1])

    def write(self) -> Builder:
        k, dims = self.k, [self.matrices, self.row_parts, self.panel_parts]
        tasks = self.matrices * self.row_parts * self.panel_parts
        write = self._bytes_or_shorts if self.form.tries_bytes else self._dense_or_skipping
        for matrix, row_part, panel_part in k.positions(dims, *k.share(tasks)):
            panels = part_of(self.panels, panel_part, self.panel_parts)
            top, bottom = part_of(self.rows, row_part, self.row_parts)
            tiles = ceil_div(bottom - top, self.form.tile.rows)
            for chunk in k.range(0, self.chunks):
                own = part_of(tiles, chunk, self.chunks)
                with k.when(own[0] < own[1]):
                    write(matrix, panels, own, _Spread.of(top, bottom - top, tiles))
        return k

    def _bytes_or_shorts(self, matrix: Int, panels: Any, tiles: Any, spread: _Spread) -> None:
        k, width, (first, end) = self.k, self.form.tile.columns, map(spread.start, tiles)
        marks = self.factors.weights + self.panels * self.depth * width
        copied = k.scratch + k.thread * self.partial_size + self.bytes_offset
        are_bytes = k.variable(are_small(k, marks, panels[0] * width, panels[1] * width))
        with k.when(are_bytes.value):
            source = self.factors.data + first * self.stride
            are_bytes.value = copy_as_bytes(k, source, self.stride, end - first, self.depth, copied)
        half, weights = self.depth // 2, marks + self.panels * width
        narrow = _Factors(SMALL_BYTES, copied + (0 - first) * half, half, half, weights)
        for in_bytes in k.either(are_bytes.value):
            self._chunk(narrow if in_bytes else self.factors, matrix, panels, tiles, spread)

    def _dense_or_skipping(self, matrix: Int, panels: Any, tiles: Any, spread: _Spread) -> None:
        k = self.k
        if self.form.skipping is None:
            self._chunk(self.factors, matrix, panels, tiles, spread)
            return
        skipping = SkippingWriter(k, self.form.skipping, self, self.finisher)
        first, end = map(spread.start, tiles)
        for skips in k.either(skipping.pays((first, end), panels)):
            if skips:
                skipping.write((first, end), panels, k.scratch + k.thread * self.partial_size)
            else:
                self._chunk(self.factors, matrix, panels, tiles, spread)

    def _chunk(
        self, factors: _Factors, matrix: Int, panels: Any, tiles: Any, spread: _Spread
    ) -> None:
        k, shape, (arithmetic, data, stride, depth, weights) = self.k, self.form.tile, factors
        offsets = [k.integer(0), *((spread.tallest - 1).min(r) for r in range(1, shape.rows))]
        data += (self.matrix_offsets + matrix).load_int32()
        weights_end = weights + self.matrices * self.panels * depth * shape.columns

        def weights_at(panel: Int, step: Any) -> Pointer:
            return weights + ((matrix * self.panels + panel) * depth + step) * shape.columns

        for piece in k.range(0, self.slices if self.form.sliced else 1):
            steps = part_of(depth, piece, self.slices)
            partial = k.variable(k.scratch + k.thread * self.partial_size)
            for panel in k.range(*panels):
                wrapped = weights_at(panels[0], (steps[1] < depth).choose(steps[1], 0))
                following = (panel + 1 < panels[1]).choose(weights_at(panel + 1, steps[0]), wrapped)
                # The rows' next slice, or the next chunk's first; each panel asks for a share.
                chunk_rows = (tiles[1] - tiles[0]) * spread.least
                onward = (steps[1] < depth).choose(steps[1], chunk_rows * stride)
                lines = ceil_div(steps[1] - steps[0], self.line) * self.streams
                share = part_of(lines, panel - panels[0], panels[1] - panels[0])
                row = k.variable(spread.start(tiles[0]))
                width: Any = shape.columns
                if not self.form.gathers:
                    span = ceil_div(chunk_rows * stride, depth * (panels[1] - panels[0]))
                    next_rows = data + (row.value + chunk_rows) * stride
                    next_rows += (panel - panels[0]) * span * depth
                    width = (self.keeps_weights > 0).choose(span, width)
                    following = (self.keeps_weights > 0).choose(next_rows, following)
                readahead = Readahead(k, following, width, tiles[1] - tiles[0], self.form.lines)
                if self.form.streams > 1:
                    readahead.split(k, self.form.streams, steps[1] - steps[0])
                for number in k.range(*tiles):
                    first, height = row.value, spread.least + (number >= spread.taller)
                    tile = Tile(k, shape.rows, shape.vectors, arithmetic)
                    if arithmetic.shifts:
                        initial = (matrix * self.panels + panel) * shape.columns
                        with k.when(piece.equals(0)):
                            tile.start_from(weights_end + initial)
                    self._prefetch_results(matrix * self.rows + first, panel)
                    if self.form.gathers:
                        rows: Any = list(self._windows(data, [first + r for r in offsets]))
                    else:
                        rows = [data + first * stride + r * stride for r in offsets]
                        self._prefetch_rows([start + onward for start in rows], share)
                    self._sum(tile, rows, height, weights_at(panel, 0), steps, readahead)
                    if self.form.sliced:
                        with k.when(piece > 0):
                            tile.add_from(partial.value)
                    result = matrix * self.rows + first
                    self._finish(tile, result, height, panel, steps[1].equals(depth), partial.value)
                    row.value = first + height
                    partial.value += shape.rows * shape.columns

    def _prefetch_results(self, first: Int, panel: Int) -> None:
        height, width = self.form.tile.rows, self.form.tile.columns
        # Such short sums end before a line arrives.
        first += self.keeps_weights * 2 * height
        self.finisher.prefetch(
            first, [panel * width + c for c in range(0, width, self.line)], height
        )

    def _prefetch_rows(self, rows: Sequence[Pointer], lines: tuple[Int, Int]) -> None:
        for line in self.k.range(*lines):
            for row in rows:
                (row + line * self.line).prefetch(level=2)

    def _sum(
        self,
        tile: Tile,
        rows: Sequence[Any],
        height: Int,
        panel: Pointer,
        steps: Any,
        ahead: Readahead,
    ) -> None:
        """`rows` has their starts, or if it gathers what `_windows` gives."""
        k, width = self.k, self.form.tile.columns

        def accumulate(starts: Sequence[Pointer], step: Int, count: Int, **more: Any) -> None:
            # Only this loop is written for each height, which keeps the kernel quick to compile.
            for size in heights(k, height, len(starts)):
                tile.accumulate(starts[:size], panel + step * width, count, 1, [ahead], **more)

        if not self.form.gathers:
            accumulate([row + steps[0] for row in rows], steps[0], steps[1] - steps[0])
            return
        images, entries = rows
        if self.step_offsets is not None:
            accumulate(images, steps[0], steps[1] - steps[0], offsets=self.step_offsets + steps[0])
            return
        taps = (
            (steps[0] // self.run, ceil_div(steps[1], self.run))
            if self.form.sliced
            else (0, self.taps)
        )
        for tap in k.range(*taps):
            base = tap * self.run
            first, last = (steps[0] - base).max(0), (steps[1] - base).min(self.run)
            if not self.form.sliced:
                first, last = k.integer(0), self.run
            offsets = [(entry + tap).load_int32() for entry in entries]
            starts = [image + offset for image, offset in zip(images, offsets)]
            if self.lines is None:
                starts = [(o < 0).choose(k.numbers(self.zeros), x) for o, x in zip(offsets, starts)]
            accumulate([start + first for start in starts], base + first, last - first)

    def _windows(self, data: Pointer, rows: Sequence[Int]) -> Iterator[tuple[Pointer, ...]]:
        """Where the rows' offsets count from, and where they are listed."""
        k, outer, inner = self.k, rows[0] // self.pixels, rows[0] % self.pixels
        found = [(k.variable(data), k.variable(self.table)) for _ in rows]
        # Most tiles lie within one line or image, and a short sum would notice the difference.
        for wraps in k.either(inner + len(rows) > self.pixels):
            places = [(outer, inner + (row - rows[0])) for row in rows]
            for (image, entries), place in zip(
                found, divided(rows, self.pixels) if wraps else places
            ):
                origin, entries.value = locate_window(self, *place)
                image.value = data + origin
        return zip(*[(image.value, entries.value) for image, entries in found])

    def _finish(
        self,
        tile: Tile,
        first: Int,
        height: Int,
        panel: Int,
        is_last: Flag,
        partial: Pointer,
    ) -> None:
        k, shape = self.k, self.form.tile
        for done in k.either(is_last) if self.form.sliced else [True]:
            if not done:
                tile.store(partial)
                continue
            left = panel * shape.columns
            masks = column_masks(k, self.columns - left, shape.vectors, self.form.ragged)
            columns = [left + v * WIDTH for v in range(shape.vectors)]
            together = ceil_div(TOGETHER, shape.vectors) if self.finisher.has_series else 1
            for top in range(0, shape.rows, together):
                rows = [
                    (height > r, first + r, list(zip(columns, masks, tile.row(r))))
                    for r in range(top, min(top + together, shape.rows))
                ]
                with k.when(height > top) if top else contextlib.nullcontext():
                    self.finisher.finish_rows(rows)
