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
from remx.backends.llvm.products.tiles import LINE_FLOATS, Tile, TileShape, column_masks

# Each multiply-add waits for the one before in its sum, so this many vectors keep a core busy.
_BUSY_VECTORS = 8
_SAMPLED_ROWS = 8


class Skipping(NamedTuple):
    # How many panels, of how many vectors, a row meets at once; and how many steps of them.
    panels: int
    vectors: int
    block: int
    # So few rows leave most of a block unread, and then only the rest is fetched from memory.
    is_thin: bool

    @staticmethod
    def of(tile: TileShape, rows: int, own_panels: int) -> "Skipping":
        groups = ceil_div(own_panels, ceil_div(_BUSY_VECTORS, tile.vectors))
        panels = ceil_div(own_panels, groups)
        return Skipping(panels, tile.vectors, costs.skipping_block(panels * tile.columns), rows < 3)

    @property
    def columns(self) -> int:
        return self.panels * self.vectors * WIDTH

    def arguments(self, chunk_rows: int, own_panels: int) -> Arguments:
        filled = own_panels / (own_panels + -own_panels % self.panels)
        density = costs.densest_skipped(self.panels * self.vectors, filled)
        return Arguments(percent=int(100 * density), buffer_size=chunk_rows * self.columns)


class _Block(NamedTuple):
    """Some steps of one tap."""

    tap: Int
    start: Int
    stop: Int
    opens_slice: Flag
    closes_slice: Flag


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
        k, product = self.k, self.product
        for first in k.range(*panels, self.form.panels):
            for piece in k.range(0, product.slices):
                for block in self._blocks(part_of(product.depth, piece, product.slices)):
                    self._write_block(rows, (first, panels[1]), block, piece > 0, scratch)

    def _write_block(
        self,
        rows: tuple[Int, Int],
        panels: tuple[Int, Int],
        block: _Block,
        has_earlier: Flag,
        scratch: Pointer,
    ) -> None:
        """Scratch has the rows' sums for this slice so far, and then those of the earlier slices."""
        k, form, (first, end) = self.k, self.form, panels
        is_last, length = block.stop.equals(self.product.depth), block.stop - block.start
        weights = self._group(first, block.start, end)
        onward = first + is_last.choose(form.panels, 0), is_last.choose(0, block.stop)
        following = self._group(*onward, end)
        lines = ceil_div(form.block * self.width // LINE_FLOATS, rows[1] - rows[0])
        within = block.start - block.tap * self.product.run
        for row, start in self._rows(rows, block.tap):
            number = row - rows[0]
            if form.is_thin:
                ahead = is_last.choose(0, within + length)
                self._fetch_needed(
                    following, self._nonzero(start + ahead, self.product.run - ahead)
                )
            else:
                self._fetch_lines(following, (number * lines, (number + 1) * lines))
            with k.when(is_last):
                columns = range(0, form.columns, LINE_FLOATS)
                self.finisher.prefetch(row + 2, [first * self.width + c for c in columns])
            running, tile = scratch + number * form.columns, Tile(k, 1, form.panels * form.vectors)
            with k.when(~block.opens_slice):
                tile.start_from(running)
            self._accumulate(tile, start + within, length, weights)
            for closes_slice in k.either(block.closes_slice):
                if closes_slice:
                    with k.when(has_earlier):
                        tile.add_from(running + self.buffer_size)
                    self._end_slice(tile, is_last, running + self.buffer_size, row, panels)
                else:
                    tile.store(running)

    def _weights(self, panel: Int, step: Any) -> Pointer:
        return self.k.operands[1] + (panel * self.product.depth + step) * self.width

    def _group(self, first: Int, step: Int, end: Int) -> list[Pointer]:
        """The last panel stands in for those past the end."""
        return [self._weights((first + i).min(end - 1), step) for i in range(self.form.panels)]

    def _blocks(self, steps: tuple[Int, Int]) -> Iterator[_Block]:
        k, run = self.k, self.product.run
        step = k.variable(steps[0])
        for _ in k.while_(lambda: step.value < steps[1]):
            tap = step.value // run
            stop = (step.value + self.form.block).min((tap + 1) * run).min(steps[1])
            yield _Block(tap, step.value, stop, step.value.equals(steps[0]), stop.equals(steps[1]))
            step.value = stop

    def _rows(self, rows: tuple[Int, Int], tap: Int) -> Iterator[tuple[Int, Pointer]]:
        """Each row's number, and where a tap of it starts."""
        k, product = self.k, self.product
        if not self.gathers:
            for row in k.range(*rows):
                yield row, k.operands[0] + row * product.stride
            return
        for image, pixel in k.positions([product.rows // product.pixels, product.pixels], *rows):
            offset = (product.table + pixel * product.taps + tap).load_int32()
            start = k.operands[0] + image * product.stride + offset
            yield image * product.pixels + pixel, (offset < 0).choose(product.zeros, start)

    def _nonzero(self, cells: Pointer, count: Int) -> Int:
        """A bit for each of a block's first cells."""
        starts = range(0, self.form.block, WIDTH)
        return lane_bits([(cells + i).load(self.k.first_lanes(count - i)) != 0 for i in starts])

    def _fetch_lines(self, panels: list[Pointer], lines: tuple[Any, Any]) -> None:
        for line in self.k.range(*lines):
            for panel in panels:
                (panel + line * LINE_FLOATS).prefetch(level=2)

    def _fetch_needed(self, panels: list[Pointer], bits: Int) -> None:
        for step in set_bits(self.k, bits):
            own = [panel + step * self.width for panel in panels]
            self._fetch_lines(own, (0, ceil_div(self.width, LINE_FLOATS)))

    def _accumulate(self, tile: Tile, cells: Pointer, count: Int, panels: list[Pointer]) -> None:
        if not self.gathers:
            for cell in range(0, self.form.block, LINE_FLOATS):
                (cells + 2 * self.product.stride + cell).prefetch()
        for step in set_bits(self.k, self._nonzero(cells, count)):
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
