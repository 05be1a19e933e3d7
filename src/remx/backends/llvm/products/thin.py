"""Matrix products that read their operands where they lie, since packing would not be repaid.

The lanes of a vector run either along the right operand's rows, each of which is scaled by a number
of the left one, or along the depth of both, which gives dot products. Either may compute the
transposed product instead. Scaled rows may first copy each block of an operand within the cache, if
it is read often or lies the wrong way. A long sum is cut into parts, which are added last in float64.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, dot, ravel
from remx.backends.llvm.language.values import WIDTH, Doubles, Int, Mask, Pointer, Vector
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.strips import Strips, staged
from remx.backends.llvm.products.tiles import dot_products, span, tile_cycles, tile_shape
from remx.backends.target import target
from remx.core.cache import LRU
from remx.core.dtypes import DType
from remx.core.layout import Strides, dense_strides, is_gapless
from remx.core.sizes.symbols import computed, is_symbolic, may_be_ragged, typical

# The depth of a part. It is summed in slices or in lanes, so no run of additions is this long.
_PART = 2 * LONGEST_SUM
# How many rows of a wide operand are read side by side. The processor prefetches only so many.
_STREAMS = 16
_WIDEST_BLOCK = 2048
# How much slower a tile is than on panels: on strips, in place, and if its operands have gaps.
_STAGED, _UNPACKED, _WITH_GAPS = 1.08, 1.1, 1.25
# Panels write the result in strips, and the processor foresees no row of one.
_STRIP_CYCLES = 2.4

_estimates: LRU[tuple[float, "Method"]] = LRU(1024)


class Method(NamedTuple):
    dots: bool
    transposed: bool
    # Of a tile of the result, or of its transpose.
    rows: int
    columns: int
    # Whether blocks are staged: of the numbers that scale, and of the rows that are scaled.
    stages: tuple[bool, bool] = (False, False)
    # The latter lie along the depth, and are transposed on the way.
    turns: bool = False

    def adjacent_axes(self) -> list[int | None]:
        """The axis that must have stride 1 in the left operand, the right one and the result."""
        if self.dots:
            return [-1, -2, -1 - self.transposed]
        if self.transposed:
            return [-2 + self.turns, -1 if self.stages[0] else None, -2]
        return [-2 if self.stages[0] else None, -1 - self.turns, -1]


def better_than_packing(lhs: Slot, rhs: Slot, output: Slot) -> list[Method]:
    """The methods that should be quicker than the kernel for packed operands, the best first."""
    slots = typical((lhs, rhs, output))
    (*batch, rows, depth), columns = slots[0].type.shape, slots[1].type.shape[-1]
    # Costs are counted as for float32, so that only the tiles differ.
    dtype = lhs.type.dtype

    def converting(slot: Slot, axis: int | None) -> float:
        if slot.is_weight or _layout(slot, axis) == slot.strides:
            return 0
        return costs.transposing_cycles(*slot.type.shape[-2:]) + costs.STEP_CYCLES / math.prod(
            batch
        )

    def with_memory(cycles: float) -> float:
        moving = (rows * depth + depth * columns + rows * columns) * costs.MOVING_CYCLES
        return max(cycles, moving) + min(cycles, moving) / 8

    tile = tile_shape(rows, columns, dtype)
    panels = ceil_div(columns, tile.columns)
    packed = with_memory(ceil_div(rows, tile.rows) * panels * _tile_cycles(dtype, *tile, depth))
    packed += converting(slots[0], -1) + converting(slots[2], -1)
    if panels > 4 and slots[2].type.nbytes > target().l2 // 2:
        packed += rows * panels * _STRIP_CYCLES / span(dtype)
    if not rhs.is_weight:
        steps = depth if slots[1].strides[-1] == 1 else max(depth, WIDTH)
        packing = panels * tile.columns * steps * costs.TRANSPOSING_CYCLES
        packed += (packing + costs.STEP_CYCLES / math.prod(batch)) / rhs.readers
    is_dense = all(is_gapless(slot.type.shape[-2:], slot.strides[-2:]) for slot in slots[:2])
    options, slowing = [], _UNPACKED if is_dense else _WITH_GAPS
    # Packing one panel would only copy it. That kernel then gains only by asking ahead for the rows.
    is_panel = is_dense and columns == tile.columns and slots[1].strides[-1] == 1
    is_panel = is_panel and slots[0].type.nbytes <= costs.resident_bytes()
    for dots, transposed in itertools.product((False, True), repeat=2):
        asked = dots, transposed, rows, depth, columns, dtype
        key = asked, target()
        cycles, method = _estimates.get(key) or _estimates.put(key, _estimate(*asked))
        for way, staging in _ways(method, slots):
            conversions = sum(map(converting, slots, way.adjacent_axes()))
            own = (
                _STAGED
                if way.stages[1]
                else 1
                if is_panel and not (dots or transposed)
                else slowing
            )
            options.append((with_memory(cycles) * own + staging + conversions, way))
    better = [method for cycles, method in sorted(options) if cycles < packed]
    if (
        better
        and rhs.is_weight
        and slots[1].type.nbytes > target().l2
        and columns >= 8 * tile.columns
    ):
        # If it must be copied, panels are as quick to stream, and serve calls with more rows too.
        return better if _layout(rhs, better[0].adjacent_axes()[1]) == rhs.strides else []
    return better


def _ways(method: Method, slots: Sequence[Slot]) -> Iterator[tuple[Method, float]]:
    """With the staging that suits the operands, and the cycles of that for one matrix."""
    if method.dots:
        yield method, 0
        return
    order = -1 if method.transposed else 1
    left, right = slots[:2][::order]
    (rows, depth), columns = left.type.shape[-2:][::order], right.type.shape[-2:][::order][1]
    (down, step), (pitch, across) = (slot.strides[-2:][::order] for slot in (left, right))
    far = costs.FAR_BYTES // left.type.dtype.itemsize
    is_large = costs.rereading(depth * columns * left.type.dtype.itemsize) > 1
    is_distant = rows * depth * left.type.dtype.itemsize > costs.resident_bytes()
    is_repaid = columns > method.columns or (columns >= 2 * WIDTH and is_distant)
    is_crowded = down == 1 and step >= far and depth > _STREAMS and is_repaid
    cycles = is_crowded * rows * depth * costs.STAGING_CYCLES
    is_reread = rows > 2 * method.rows and depth > _STREAMS // 2 and is_large
    stages = is_reread and (pitch if across == 1 else columns) >= far
    staging = depth * columns * costs.STAGING_CYCLES
    yield method._replace(stages=(is_crowded, stages)), cycles + stages * staging
    if pitch == 1 < across and not right.is_weight and is_large:
        turning = 2 * staging * ceil_div(depth, WIDTH) * WIDTH / depth
        yield method._replace(stages=(is_crowded, True), turns=True), cycles + turning


def _tile_cycles(dtype: DType, rows: int, vectors: int, steps: float, slices: int = 1) -> float:
    return tile_cycles(rows, vectors * span(dtype), steps, slices) / span(dtype)


def _tiles(dots: bool, dtype: DType) -> list[tuple[int, int]]:
    if dots:
        sides = [(r, c) for r in (1, 2, 4, 8) for c in (1, 2, 4, 8)]
        return [(r, c) for r, c in sides if r * c * span(dtype) <= WIDTH]
    sides = [(r, v) for r in (1, 2, 3, 4, 6, 8) for v in (1, 2, 3, 4, 8)]
    return [(r, v * WIDTH) for r, v in sides if (r * v + v) * span(dtype) < target().registers]


def _estimate(
    dots: bool, transposed: bool, rows: int, depth: int, columns: int, dtype: DType
) -> tuple[float, Method]:
    """The cycles for one matrix, with the best tile."""
    if transposed:
        rows, columns = columns, rows
    slices = ceil_div(
        depth, _blocks(Method(dots, False, 1, 1), dtype.itemsize, rows, depth, columns, 1)[2]
    )

    def cycles(tile: tuple[int, int]) -> float:
        r, c = tile
        if dots:  # it loads more, its lanes must be added up, and each row is stored by itself
            each = (
                _tile_cycles(dtype, r, c, ceil_div(depth, WIDTH) * 1.2, slices) + 2 * r * c + 8 * r
            )
        else:
            each = _tile_cycles(dtype, r, c // WIDTH, depth, slices)
            each *= 1 + 0.4 / ceil_div(columns, c) * (columns % c > 0)  # the last tile has masks
        return ceil_div(rows, r) * ceil_div(columns, c) * each

    best = min(_tiles(dots, dtype), key=cycles)
    return cycles(best), Method(dots, transposed, *best)


def _blocks(
    method: Method,
    itemsize: int,
    rows: int,
    depth: int,
    columns: int,
    least: int,
) -> tuple[int, int, int]:
    """The rows and columns of a task, of which there are at least `least`, and a slice's depth."""
    room, depth = costs.chunk_bytes() // itemsize, min(depth, _PART)
    widest = room // depth if method.dots else _WIDEST_BLOCK
    steps = min(max(room // 8 // min(columns, max(widest, 1)), _STREAMS, 2 * rows), 512)
    if method.dots:
        steps = _PART
    elif any(method.stages):
        steps = ceil_div(depth, ceil_div(depth, 256 if method.turns else min(max(steps, 64), 256)))
        is_brief = method.turns and rows <= 2 * method.rows
        widest = min(widest, (target().l1 // 2 // itemsize if is_brief else room) // steps)
    across = ceil_div(columns, max(widest, 1))
    down = ceil_div(rows * min(columns, max(widest, 1)), room) if steps < depth else 1
    down = max(down, ceil_div(rows * steps, room) * method.stages[0])
    if rows > columns:
        down = ceil_div(down, least) * least
    else:
        across = ceil_div(across, least) * least
    height = ceil_div(rows, down * method.rows) * method.rows
    return height, ceil_div(columns, across * method.columns) * method.columns, steps


def _layout(slot: Slot, axis: int | None) -> Strides:
    shape = slot.type.shape
    if axis is None or slot.strides[axis] == 1 or shape[axis] == 1:
        return slot.strides
    return dense_strides(shape, [*range(len(shape) - 2), -3 - axis, axis])


class _Form(NamedTuple):
    method: Method
    batch_axes: int
    # Along the lanes.
    ragged: bool
    sliced: bool
    parted: bool


def product(op: Any, inputs: Sequence[Slot], output: Slot, method: Method) -> Kernel:
    *layouts, _ = map(_layout, (*inputs[:2], output), method.adjacent_axes())
    (*batch, rows, columns), depth = output.type.shape, inputs[0].type.shape[-1]
    left, right = layouts
    if method.transposed:
        rows, columns = columns, rows
        left, right = ((*steps[:-2], steps[-1], steps[-2]) for steps in (right, left))
    epilogue = Epilogue(op, inputs, output, axis=len(batch) + (not method.transposed))
    matrices, parts = math.prod(batch), ceil_div(depth, _PART) if depth > _PART else 1
    work = rows * depth * columns // 16 + (rows * depth + depth * columns + rows * columns) // 2
    threads = jit.threads_for(matrices * work)
    is_even = typical(matrices * parts) % threads == 0 or typical(matrices * parts) > 4 * threads
    sizes = rows, depth, columns, 1 if is_even else threads
    itemsize = inputs[0].type.dtype.itemsize
    height, width, steps = computed(_blocks, method, itemsize, *sizes)
    ragged = may_be_ragged(depth, WIDTH) if method.dots else may_be_ragged(columns, method.columns)
    sliced = not method.dots and (is_symbolic(depth) or steps < depth)
    form = _Form(method, len(batch), ragged, sliced, parts > 1)
    pitch = ceil_div(columns, method.columns) * method.columns if form.parted else width
    # A spare step takes what a short store overruns, and keeps strips out of each other's sets.
    copies = [(steps + WIDTH + 1) * n * wanted for n, wanted in zip((height, width), method.stages)]
    copies = [ceil_div(size, WIDTH) * WIDTH for size in copies]
    arguments = Arguments(
        epilogue=epilogue.arguments,
        batch=batch,
        left_strides=left,
        right_strides=right,
        rows=rows,
        depth=depth,
        columns=columns,
        parts=parts,
        height=height,
        width=width,
        steps=steps,
        pitch=pitch,
        copy_sizes=copies,
    )
    kept_rows = parts * matrices * rows if form.parted else threads * height * form.sliced
    code = jit.compiled(
        ("thin", form, epilogue.form), lambda: _ThinWriter(form, epilogue, arguments).write()
    )
    return jit.kernel(
        "matmul:dots" if method.dots else "matmul:rows" + " staged" * any(method.stages),
        code,
        [*layouts, *epilogue.layouts],
        [epilogue.output_layout],
        threads,
        arguments,
        scratch=itemsize * (threads * sum(copies) + kept_rows * pitch),
        overwrites=epilogue.overwrites,
    )


# Results of one row: for each vector, its first column, its mask and its value.
_Cells = list[tuple[Int, Mask | None, Vector]]
_Span = tuple[Int, Int]


class _ThinWriter(Writer):
    def __init__(self, form: _Form, epilogue: Epilogue, arguments: Arguments) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        self.form, self.tile, self.finisher = form, form.method, EpilogueWriter(k, epilogue)
        super().__init__(k, k.arguments)
        self.all_rows = math.prod(self.batch) * self.rows
        own = k.scratch + k.thread * sum(self.copy_sizes)
        self.copies = own, own + self.copy_sizes[0]
        self.kept = k.scratch + k.threads * sum(self.copy_sizes)

    def write(self) -> Builder:
        k = self.k
        blocks = ceil_div(self.rows, self.height), ceil_div(self.columns, self.width)
        dims = [self.parts, *blocks, *self.batch]
        for part, down, across, *matrix in k.positions(dims, *k.share(math.prod(dims))):
            self._block(part, matrix, down * self.height, across * self.width)
        if self.form.parted:
            k.barrier()
            self._add_parts()
        return k

    def _block(self, part: Int, matrix: Sequence[Int], top: Int, start: Int) -> None:
        k, form, number = self.k, self.form, ravel(matrix, self.batch)
        left = k.operands[self.tile.transposed] + dot(matrix, self.left_strides[:-2])
        right = k.operands[not self.tile.transposed] + dot(matrix, self.right_strides[:-2])
        if form.parted:
            kept = self.kept + (part * self.all_rows + number * self.rows) * self.pitch
        else:
            kept = self.kept + ((k.thread * self.height - top) * self.pitch - start)
        bottom, stop = (top + self.height).min(self.rows), (start + self.width).min(self.columns)
        opening, end = part * _PART, (part * _PART + _PART).min(self.depth)
        for first in k.range(opening, end, self.steps) if form.sliced else [opening]:
            last = (first + self.steps).min(end) if form.sliced else end
            lefts = Strips(left, *self.left_strides[-2:])
            rights = Strips(right, 1, self.right_strides[-2])
            if self.tile.stages[0]:
                lefts = staged(
                    k, lefts, self.copies[0], (top, bottom), (first, last), self.tile.rows
                )
            if self.tile.stages[1]:
                rights = (
                    rights._replace(across=self.right_strides[-1]) if self.tile.turns else rights
                )
                where = self.copies[1], (start, stop), (first, last), self.tile.columns
                rights = staged(k, rights, *where, self.tile.turns)
            for row in k.range(top, bottom, self.tile.rows):
                # A tile that reaches past the end repeats the last row, and drops those results.
                own = [(row + r).min(bottom - 1) for r in range(self.tile.rows)]
                starts = [lefts.at(row, r - row) for r in own]
                if self.tile.stages[0]:
                    starts = [lefts.at(row, r) for r in range(self.tile.rows)]
                if self.tile.dots:
                    tiles = self._dots(starts, right, (start, stop), (first, last))
                else:
                    tiles = self._scaled_rows(
                        starts, lefts.down, rights, (start, stop), (first, last)
                    )
                for results in tiles:
                    places = [kept + r * self.pitch for r in own]
                    if form.sliced:
                        results = self._with_kept(results, places, first > opening)
                    is_open = form.sliced and not form.parted
                    for done in k.either(last.equals(end)) if is_open else [not form.parted]:
                        for r, cells in enumerate(results):
                            with k.when(row + r < bottom):
                                if done:
                                    self.finisher.finish(number * self.rows + own[r], cells)
                                else:
                                    self._keep(places[r], cells)

    def _scaled_rows(
        self, rows: Sequence[Pointer], down: Any, right: Strips, columns: _Span, steps: _Span
    ) -> Iterator[list[_Cells]]:
        k, width = self.k, self.tile.columns
        for start in k.range(*columns, width):
            lanes = [start + lane for lane in range(0, width, WIDTH)]
            # Masked loads make the loop half as slow again, so only the last tile has them.
            for cut in k.either(start + width > columns[1]) if self.form.ragged else [False]:
                masks = [k.first_lanes(columns[1] - lane) if cut else None for lane in lanes]
                sums = [[k.variable(k.vector(0)) for _ in lanes] for _ in rows]
                for step in k.range(*steps):
                    line = right.at(start) + step * right.down
                    vectors = [
                        (line + v * WIDTH).load(None if self.tile.stages[1] else mask)
                        for v, mask in enumerate(masks)
                    ]
                    for row, totals in zip(rows, sums):
                        factor = (row + step * down).broadcast()
                        for total, vector in zip(totals, vectors):
                            total.value = factor.multiply_add(vector, total.value)
                yield [list(zip(lanes, masks, [x.value for x in totals])) for totals in sums]

    def _dots(
        self, rows: Sequence[Pointer], right: Pointer, columns: _Span, steps: _Span
    ) -> Iterator[list[_Cells]]:
        k, width = self.k, self.tile.columns
        for start in k.range(*columns, width):
            own = [(start + c).min(columns[1] - 1) for c in range(width)]
            lines = [right + column * self.right_strides[-1] for column in own]
            tile = dot_products(k, rows, lines, steps, self.form.ragged)
            mask = k.first_lanes((columns[1] - start).min(width))
            picks = [[r * width + i % width for i in range(WIDTH)] for r in range(len(rows))]
            yield [[(start, mask, tile.shuffle(tile, lanes))] for lanes in picks]

    def _with_kept(
        self, results: Sequence[_Cells], places: Sequence[Pointer], are_kept: Any
    ) -> list[_Cells]:
        totals = [[self.k.variable(value) for *_, value in cells] for cells in results]
        with self.k.when(are_kept):
            for place, cells, row in zip(places, results, totals):
                for (column, *_), total in zip(cells, row):
                    total.value += (place + column).load()
        return [
            [(column, mask, total.value) for (column, mask, _), total in zip(cells, row)]
            for cells, row in zip(results, totals)
        ]

    def _keep(self, place: Pointer, cells: _Cells) -> None:
        for column, mask, value in cells:
            (place + column).store(value, mask if self.tile.dots else None)

    def _add_parts(self) -> None:
        k, dims = self.k, [self.all_rows, ceil_div(self.columns, WIDTH)]
        for row, vector in k.positions(dims, *k.share(math.prod(dims))):
            column, total = vector * WIDTH, k.variable(Doubles.of(k, 0))
            mask = k.first_lanes(self.columns - column)
            for part in k.range(0, self.parts):
                place = self.kept + (part * self.all_rows + row) * self.pitch + column
                total.value += place.load(mask)
            self.finisher.finish(row, [(column, mask, k.vector(total.value))])
