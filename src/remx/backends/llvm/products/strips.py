"""Copies a block of a product's operand into strips, each of which a tile reads as one run."""

from typing import Any, NamedTuple

from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, transposed

# So many steps ahead, lines are asked for.
_AHEAD = 8


class Strips(NamedTuple):
    """A matrix whose steps of depth lie `down` apart, and its strips `across` apart for each column."""

    origin: Pointer
    across: Any
    down: Any
    # From column to column within a strip, if that is not `across`.
    within: int | None = None

    def at(self, first: Int, offset: Any = 0) -> Pointer:
        return self.origin + first * self.across + offset * (self.within or self.across)


def staged(
    k: Builder,
    source: Strips,
    target: Pointer,
    columns: tuple[Int, Int],
    steps: tuple[Int, Int],
    width: int,
    turns: bool = False,
) -> Strips:
    """The source's columns are adjacent, or with `turns` its steps. Each column of the copy takes
    WIDTH + 1 steps more than it has, and those beyond the last hold zeros or repeat it."""
    height = steps[1] - steps[0] + WIDTH
    height += 1 - (height & 1)  # so that the strips do not share the cache's sets
    copy = Strips(target - columns[0] * height - steps[0] * width, height, width, 1)
    (_turn if turns else _copy)(k, source, copy, columns, steps)
    return copy


def _turn(k: Builder, source: Strips, copy: Strips, columns: Any, steps: Any) -> None:
    for first in k.range(columns[0], columns[1], copy.down):
        for lane in k.range(0, copy.down, WIDTH):
            lines = [source.at((first + lane + i).min(columns[1] - 1)) for i in range(WIDTH)]
            for step in k.range(steps[0], steps[1], WIDTH):
                mask = k.first_lanes(steps[1] - step)
                for line in lines:
                    (line + step + 2 * WIDTH * source.across).prefetch(level=2)
                for i, vector in enumerate(transposed([(x + step).load(mask) for x in lines])):
                    (copy.at(first, lane) + (step + i) * copy.down).store(vector)


def _copy(k: Builder, source: Strips, copy: Strips, columns: Any, steps: Any) -> None:
    width = copy.down
    for step in k.range(*steps):
        line = source.origin + step * source.down
        for first in k.range(columns[0], columns[1], width):
            for is_whole in k.either(first + width + -width % WIDTH <= columns[1]):
                for lane in range(0, width, WIDTH):
                    mask = None if is_whole else k.first_lanes(columns[1] - first - lane)
                    (line + first + lane + _AHEAD * source.down).prefetch(level=2)
                    (copy.at(first, lane) + step * width).store((line + first + lane).load(mask))
