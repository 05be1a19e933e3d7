"""The squares of a channels-last image that Winograd's tiles cover.

A dilated filter is a plain one on each sheet of the image: the pixels that lie whole dilations apart.
Each plane of a volume is an image of its own. For a filter of one line, squares have one row.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.backends import costs
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, unravel
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Mask, Pointer, Vector
from remx.backends.llvm.products.winograd_transforms import both_ways
from remx.core.sizes.symbols import computed, typical
from remx.core.types import Shape
from remx.ops.primitives.windows import Windows

# So many squares ahead, pixels are asked for.
_AHEAD = 2


def sheets(shape: Shape, dilations: Sequence[int]) -> Shape:
    """The shape with its sheets as images. Some may lack the last line or column."""
    count = shape[0] * math.prod(shape[2:-2]) * math.prod(dilations[-2:])
    return count, shape[1], *map(ceil_div, shape[-2:], dilations[-2:])


def is_line(windows: Windows) -> bool:
    return windows.kernel[-2] == 1


def tile_grid(shape: Shape, windows: Windows, size: int) -> list[int]:
    """How many images there are, and how many tiles down and across all their sheets."""
    sides = 1 if is_line(windows) else size, size
    counts = [
        computed(_tiles_along, length, step, side) if step > 1 else ceil_div(length, side)
        for length, step, side in zip(shape[-2:], windows.dilations[-2:], sides)
    ]
    return [shape[0] * math.prod(shape[2:-2]), *counts]


def _tiles_along(length: int, dilation: int, size: int) -> int:
    """The sheets take turns, so those that need a tile less are simply left out at the end."""
    rounds, rest = divmod(length, size * dilation)
    return rounds * dilation + min(rest, dilation)


class Squares(Writer):
    """Reads squares of `side` pixels that lie `size` apart. What is outside the sheet is zero."""

    def __init__(
        self,
        k: Builder,
        words: Arguments,
        image: Pointer,
        size: int,
        side: int,
        is_line: bool = False,
    ) -> None:
        super().__init__(k, words)
        self.image, self.size, self.side = image, size, side
        self.row_step, self.rows = (1, 1) if is_line else (size, side)
        if is_line and self.dilated is not None:
            self.dilated[0][0] = k.integer(1)  # which saves half of the divisions

    @staticmethod
    def arguments(
        shape: Shape, stride: int, before: Sequence[int], dilations: Sequence[int]
    ) -> Arguments:
        """The padding must be a multiple of the dilation."""
        _, channels, height, width = sheets(shape, dilations)
        return Arguments(
            zeros=np.zeros(channels + 4 * WIDTH, np.float32),
            height=height,
            width=width,
            stride=stride,
            is_far=int(8 * typical(math.prod(shape)) > costs.resident_bytes()),
            top=before[-2] // dilations[-2],
            left=before[-1] // dilations[-1],
            dilated=(dilations[-2:], shape[-2:]) if max(dilations[-2:]) > 1 else None,
        )

    def _sheet(self, sheet: Int) -> tuple[Int, Sequence[Any], Sequence[Int]]:
        """The number of its first pixel, the steps to its next line and column, and its sides."""
        if self.dilated is None:
            return sheet * self.height * self.width, (self.width, 1), (self.height, self.width)
        (down, across), (height, width) = self.dilated
        image, y, x = unravel(sheet, [sheet, down, across])
        sides = ceil_div(height - y, down), ceil_div(width - x, across)
        return (image * height + y) * width + x, (down * width, across), sides

    def tile(self, number: Int, grid: Sequence[Int]) -> Sequence[Int]:
        """The sheet of a tile of a `tile_grid`, and how many tiles down and across it lies there."""
        image, y, x = unravel(number, grid)
        if self.dilated is None:
            return image, y, x
        down, across = self.dilated[0]
        return (image * down + y % down) * across + x % across, y // down, x // across

    def sides(self, sheet: Int) -> Sequence[Int]:
        return self._sheet(sheet)[2]

    def locate(self, sheet: Int, y: Int, x: Int) -> tuple[Flag, Int]:
        """Whether a position in the padded sheet is no padding, and the number of its pixel."""
        (first, steps, (height, width)), y, x = self._sheet(sheet), y - self.top, x - self.left
        inside = ((y >= 0) & (y < height)) & ((x >= 0) & (x < width))
        return inside, first + y * steps[0] + x * steps[1]

    def pixel(self, sheet: Int, y: Int, x: Int) -> Pointer:
        """At a position in the padded sheet."""
        inside, number = self.locate(sheet, y, x)
        return inside.choose(self.image + number * self.stride, self.zeros)

    def pixels(self, sheet: Int, down: Int, across: Int) -> list[list[Pointer]]:
        first, steps, (height, width) = self._sheet(sheet)
        ys = [down * self.row_step + i - self.top for i in range(self.rows)]
        xs = [across * self.size + i - self.left for i in range(self.side)]
        lines = [
            ((y >= 0) & (y < height), self.image + (first + y * steps[0]) * self.stride) for y in ys
        ]
        columns = [((x >= 0) & (x < width), x * steps[1] * self.stride) for x in xs]
        return [[(a & b).choose(line + x, self.zeros) for b, x in columns] for a, line in lines]

    def prefetch(self, pixels: Any, channel: Int) -> None:
        """Of an image too large to be in cache, asks for what is new in a later square."""
        ahead = self.stride * self.size * _AHEAD + channel
        with self.k.when(self.is_far > 0):
            for row in pixels:
                for pixel in row[-self.size :]:
                    (pixel + ahead).prefetch(level=2)


def load_channels(pixels: Any, channel: Int, mask: Mask | None) -> list[list[Vector]]:
    return [[(pixel + channel).load(mask) for pixel in row] for row in pixels]


def transformed(k: Builder, square: Any, transform: Any) -> list[Vector]:
    with k.contracting():
        return list(itertools.chain(*both_ways(transform, square)))
