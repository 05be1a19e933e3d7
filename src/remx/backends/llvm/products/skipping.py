"""Sums a product's rows without the steps at which they are zero, as ReLU leaves half or more.

One row at a time meets a block of weights that stays in the first-level cache. The other terms are
added in the dense tile's order, so the results are the same.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.lanes import lane_bits, set_bits
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Pointer, every_lane
from remx.backends.llvm.products.epilogue import EpilogueWriter
from remx.backends.llvm.products.rows import locate_window
from remx.backends.llvm.products.tiles import (
    BUSY_VECTORS,
    LINE_FLOATS,
    Tile,
    TileShape,
    column_masks,
)
from remx.core.sizes.symbols import typical

_SAMPLED_ROWS = 8
# Fewer leave most of a block of weights unread.
FEWEST_ROWS = 3
# A note has a bit for each of a row's cells in a block that is not zero, and their address. It takes
# the room of so many numbers. The cells of so many rows ahead are asked for.
_NOTE, _AHEAD = 4, 2


class Skipping(NamedTuple):
    # How many panels, of how many vectors, a row meets at once; and how many steps of them.
    panels: int
    vectors: int
    block: int
    # Whether only the weights that its few rows read are fetched from memory.
    is_thin: bool

    @staticmethod
    def of(tile: TileShape, rows: int, own_panels: int) -> "Skipping":
        groups = ceil_div(own_panels, ceil_div(BUSY_VECTORS, tile.vectors))
        panels = ceil_div(own_panels, groups)
        return Skipping(
            panels, tile.vectors, costs.skipping_block(panels * tile.columns), rows < FEWEST_ROWS
        )

    @property
    def columns(self) -> int:
        return self.panels * self.vectors * WIDTH

    def percent(self, own_panels: int) -> int:
        """Up to which share of nonzero numbers it pays."""
        filled = own_panels / (own_panels + -own_panels % self.panels)
        return int(100 * costs.densest_skipped(self.panels * self.vectors, filled))

    def layout(
        self, rows: int, own_panels: int, run: int, slice_depth: int, is_sliced: bool
    ) -> tuple[Arguments, int]:
        """For chunks of so many rows, and how many numbers of scratch memory a thread needs."""
        blocks = ceil_div(slice_depth, self.block) + slice_depth // run + 2
        sums = rows * self.columns
        earlier = sums + ceil_div((blocks * rows + _AHEAD) * _NOTE, LINE_FLOATS) * LINE_FLOATS
        percent = self.percent(typical(own_panels))
        size = earlier + is_sliced * ceil_div(own_panels, self.panels) * sums
        return Arguments(percent=percent, sums_size=sums, earlier=earlier), size


class _Block(NamedTuple):
    """Some steps of one tap."""

    tap: Int
    start: Int
    stop: Int
    opens_slice: Flag
    closes_slice: Flag
    # The first row's.
    notes: Pointer


class SkippingWriter(Writer):
    """`product` has the arguments of the `gemm` that it is a part of, for a single matrix."""

    def __init__(self, k: Builder, form: Skipping, product: Any, finisher: EpilogueWriter) -> None:
        super().__init__(k, k.arguments.skipping)
        self.form, self.product, self.finisher = form, product, finisher
        self.width, self.gathers = form.vectors * WIDTH, product.form.gathers

    def pays(self, rows: tuple[Int, Int], panels: tuple[Int, Int]) -> Flag:
        """Whether some of the rows show enough zeros, and no weight would make NaN of a zero."""
        k, product = self.k, self.product
        count, nonzero = (rows[1] - rows[0]).min(_SAMPLED_ROWS), k.variable(k.integer(0))
        for sample in k.range(0, count):
            row = rows[0] + (2 * sample + 1) * (rows[1] - rows[0]) // (2 * count)
            for _, start in self._rows((row, row + 1), product.depth // product.run // 2):
                for step in k.range(0, product.run, self.form.block):
                    bits = self._nonzero(start + step, product.run - step)
                    nonzero.value += k.call(Int, "llvm.ctpop.i64", bits)
        pays = k.variable(100 * nonzero.value < self.percent * count * product.run)
        zero_sums = self._weights(product.panels, 0)
        for column in k.range(panels[0] * self.width, panels[1] * self.width, WIDTH):
            pays.value &= every_lane((zero_sums + column).load() == 0)
        return pays.value

    def write(self, rows: tuple[Int, Int], panels: tuple[Int, Int], scratch: Pointer) -> None:
        """Scratch has a group of panels' sums for this slice so far, the slice's notes, and each
        group's sums for the earlier slices."""
        k, product, form = self.k, self.product, self.form
        notes, count = scratch + self.sums_size, rows[1] - rows[0]
        for piece in k.range(0, product.slices):
            steps = part_of(product.depth, piece, product.slices)
            for block in self._blocks(steps, notes, count):
                self._take_notes(rows, block)
            earlier = k.variable(scratch + self.earlier)
            for first in k.range(*panels, form.panels):
                is_last_group = first + form.panels >= panels[1]
                next_slice = (steps[1] < product.depth).choose(steps[1], 0)
                next_group = (
                    is_last_group.choose(panels[0], first + form.panels),
                    is_last_group.choose(next_slice, steps[0]),
                    notes,
                )
                for block in self._blocks(steps, notes, count):
                    next_block = first, block.stop, block.notes + count * _NOTE
                    onward = [block.closes_slice.choose(*x) for x in zip(next_group, next_block)]
                    sums = scratch, earlier.value
                    self._write_block(rows, (first, panels[1]), block, onward, piece > 0, sums)
                earlier.value += self.sums_size

    def _take_notes(self, rows: tuple[Int, Int], block: _Block) -> None:
        """They serve every group of panels, and no sum then waits for its row to be searched."""
        within, length = block.start - block.tap * self.product.run, block.stop - block.start
        for is_whole in self.k.either(length.equals(self.form.block)):
            for row, start in self._rows(rows, block.tap):
                note, cells = block.notes + (row - rows[0]) * _NOTE, start + within
                note.store_word(0, self._nonzero(cells, None if is_whole else length))
                note.store_word(1, cells)

    def _write_block(
        self,
        rows: tuple[Int, Int],
        panels: tuple[Int, Int],
        block: _Block,
        onward: list[Any],
        has_earlier: Flag,
        sums: tuple[Pointer, Pointer],
    ) -> None:
        """`onward` has the next block's first panel, first step and notes."""
        k, form, (first, end), count = self.k, self.form, panels, rows[1] - rows[0]
        is_last = block.stop.equals(self.product.depth)
        weights = self._group(first, block.start, end)
        following = self._group(onward[0], onward[1], end)
        lines = ceil_div(form.block * self.width // LINE_FLOATS, count)
        for number in k.range(0, count):
            note, row = block.notes + number * _NOTE, rows[0] + number
            if form.is_thin:
                self._fetch_needed(following, (onward[2] + number * _NOTE).load_word(0, Int))
            else:
                self._fetch_lines(following, (number * lines, (number + 1) * lines))
                later = (note + _AHEAD * _NOTE).load_word(1, Pointer)
                for cell in range(0, form.block, LINE_FLOATS):
                    (later + cell).prefetch()
            with k.when(is_last):
                columns = range(0, form.columns, LINE_FLOATS)
                self.finisher.prefetch(row + 2, [first * self.width + c for c in columns])
            running, earlier = (start + number * form.columns for start in sums)
            tile = Tile(k, 1, form.panels * form.vectors)
            with k.when(~block.opens_slice):
                tile.start_from(running)
            self._accumulate(tile, note, weights)
            for closes_slice in k.either(block.closes_slice):
                if closes_slice:
                    with k.when(has_earlier):
                        tile.add_from(earlier)
                    self._end_slice(tile, is_last, earlier, row, panels)
                else:
                    tile.store(running)

    def _weights(self, panel: Int, step: Any) -> Pointer:
        return self.k.operands[1] + (panel * self.product.depth + step) * self.width

    def _group(self, first: Int, step: Int, end: Int) -> list[Pointer]:
        """The last panel stands in for those past the end."""
        return [self._weights((first + i).min(end - 1), step) for i in range(self.form.panels)]

    def _blocks(self, steps: tuple[Int, Int], notes: Pointer, rows: Int) -> Iterator[_Block]:
        k, run = self.k, self.product.run
        step, note = k.variable(steps[0]), k.variable(notes)
        for _ in k.while_(lambda: step.value < steps[1]):
            tap = step.value // run
            stop = (step.value + self.form.block).min((tap + 1) * run).min(steps[1])
            ends = step.value.equals(steps[0]), stop.equals(steps[1])
            yield _Block(tap, step.value, stop, *ends, note.value)
            step.value, note.value = stop, note.value + rows * _NOTE

    def _rows(self, rows: tuple[Int, Int], tap: Int) -> Iterator[tuple[Int, Pointer]]:
        """Each row's number, and where a tap of it starts."""
        k, product = self.k, self.product
        if not self.gathers:
            for row in k.range(*rows):
                yield row, k.operands[0] + row * product.stride
            return
        for image, pixel in k.positions([product.rows // product.pixels, product.pixels], *rows):
            origin, entries = locate_window(product, image, pixel)
            start = k.operands[0] + origin + (offset := (entries + tap).load_int32())
            yield image * product.pixels + pixel, (offset < 0).choose(product.zeros, start)

    def _nonzero(self, cells: Pointer, count: Int | None) -> Int:
        """A bit for each of a block's first cells, or for all."""
        starts = range(0, self.form.block, WIDTH)
        masks = [None if count is None else self.k.first_lanes(count - i) for i in starts]
        return lane_bits([(cells + i).load(mask) != 0 for i, mask in zip(starts, masks)])

    def _fetch_lines(self, panels: list[Pointer], lines: tuple[Any, Any]) -> None:
        for line in self.k.range(*lines):
            for panel in panels:
                (panel + line * LINE_FLOATS).prefetch(level=2)

    def _fetch_needed(self, panels: list[Pointer], bits: Int) -> None:
        for step in set_bits(self.k, bits):
            own = [panel + step * self.width for panel in panels]
            self._fetch_lines(own, (0, ceil_div(self.width, LINE_FLOATS)))

    def _accumulate(self, tile: Tile, note: Pointer, panels: list[Pointer]) -> None:
        cells = note.load_word(1, Pointer)
        for step in set_bits(self.k, note.load_word(0, Int)):
            factor = (cells + step).broadcast()
            for number, total in enumerate(tile.sums[0]):
                panel, vector = divmod(number, self.form.vectors)
                weight = (panels[panel] + step * self.width + vector * WIDTH).load()
                total.value = factor.multiply_add(weight, total.value)

    def _end_slice(
        self, tile: Tile, is_last: Flag, earlier: Pointer, row: Int, panels: tuple[Int, Int]
    ) -> None:
        k, vectors = self.k, self.form.vectors
        for finishes in k.either(is_last):
            if not finishes:
                tile.store(earlier)
                continue
            sums = tile.row(0)
            for i in range(self.form.panels):
                with k.when(panels[0] + i < panels[1]):
                    left = (panels[0] + i) * self.width
                    remaining, ragged = self.product.columns - left, self.product.form.ragged
                    masks = column_masks(k, remaining, vectors, ragged)
                    cells = [
                        (left + v * WIDTH, masks[v], sums[i * vectors + v]) for v in range(vectors)
                    ]
                    self.finisher.finish(row, cells)
