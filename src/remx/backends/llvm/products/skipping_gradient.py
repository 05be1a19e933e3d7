"""Sums a slice of a direct weight gradient without the pixels at which the data is zero.

One row of the gradient at a time meets a block of staged maps that stays in the first-level cache.
"""

from collections.abc import Sequence
from typing import Any

from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.lanes import lane_bits, set_bits
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Longs, Pointer
from remx.backends.llvm.products.skipping import Skipping
from remx.backends.llvm.products.tiles import LINE_FLOATS, Tile

_SAMPLED_STEPS = 8


def words_size(form: Skipping, steps: int, groups: int) -> int:
    """How many numbers of scratch memory hold the bits of so many groups of rows."""
    return ceil_div(steps, form.block) * groups * 2 * WIDTH


class SkippingWriter(Writer):
    """`gradient` is the writer of the dense sums, which has staged both operands."""

    def __init__(self, k: Builder, form: Skipping, gradient: Any, words: Pointer) -> None:
        super().__init__(k, k.arguments.skipping)
        self.form, self.gradient, self.words = form, gradient, words
        self.steps, self.width = gradient.form.steps, form.vectors * WIDTH

    def _window(self, group: Int, step: Any) -> Pointer:
        return self.gradient.windows + (group * self.steps + step) * WIDTH

    def pays(self, groups: Int, depth: Int) -> Flag:
        k, nonzero = self.k, self.k.variable(self.k.integer(0))
        for group, sample in k.cells([(0, groups), (0, _SAMPLED_STEPS)]):
            cells = self._window(group, sample * depth // _SAMPLED_STEPS).load()
            nonzero.value += k.call(Int, "llvm.ctpop.i64", lane_bits([cells != 0]))
        return 100 * nonzero.value < self.percent * groups * (_SAMPLED_STEPS * WIDTH)

    def write(
        self, part: Int, panels: Any, groups: Any, depth: Int, streams: Sequence[tuple[Any, Int]]
    ) -> None:
        """Each of the `streams` is where some numbers that are needed next start, and their count."""
        k, form, count = self.k, self.form, groups[1] - groups[0]
        blocks = ceil_div(depth, form.block)
        for block, group in k.cells([(0, blocks), (0, count)]):
            self._note_bits(group, part_of(depth, block, blocks), block * count + group)
        rounds = ceil_div(panels[1] - panels[0], form.panels) * blocks * count * WIDTH
        ahead = [
            (k.variable(x), ceil_div(size, rounds.max(1) * LINE_FLOATS)) for x, size in streams
        ]
        for first in k.range(panels[0], panels[1], form.panels):
            own = [(first + i).min(panels[1] - 1) for i in range(form.panels)]
            for block in k.range(0, blocks):
                start = block * depth // blocks
                maps = [
                    self.gradient.panels + ((panel - panels[0]) * self.steps + start) * self.width
                    for panel in own
                ]
                for row in k.range(0, count * WIDTH):
                    for position, lines in ahead:
                        for _ in k.range(0, lines):
                            position.value.prefetch(level=2)
                            position.value += LINE_FLOATS
                    totals = [self.gradient.sums.at(part, x, groups[0] * WIDTH + row) for x in own]
                    bits = self.words.load_word(block * count * WIDTH + row, Int)
                    cells = self._window(row // WIDTH, start) + row % WIDTH
                    self._add_row(bits, cells, maps, totals, panels[1] - first)

    def _note_bits(self, group: Int, steps: tuple[Int, Int], number: Int) -> None:
        """Each row of the group gets a word, with a bit for each step at which it is not zero."""
        k = self.k
        bits, bit = (k.variable(Longs.of(k, x)) for x in (0, 1))
        for step in k.range(*steps):
            bits.value |= (self._window(group, step).load() != 0).choose(bit.value, 0)
            bit.value <<= 1
        (self.words + number * 2 * WIDTH).store(bits.value)

    def _add_row(
        self, bits: Int, cells: Pointer, maps: list[Pointer], totals: list[Pointer], present: Int
    ) -> None:
        k = self.k
        tiles = [Tile(k, 1, self.form.vectors) for _ in maps]
        for start in totals:
            for cell in range(0, self.width, LINE_FLOATS):
                (start + self.width + cell).prefetch()
        for step in set_bits(k, bits):
            factor = (cells + step * WIDTH).broadcast()
            for tile, panel in zip(tiles, maps):
                for vector, total in enumerate(tile.sums[0]):
                    terms = (panel + step * self.width + vector * WIDTH).load()
                    total.value = factor.multiply_add(terms, total.value)
        for number, (tile, start) in enumerate(zip(tiles, totals)):
            with k.when(present > number):
                tile.add_to(start)
