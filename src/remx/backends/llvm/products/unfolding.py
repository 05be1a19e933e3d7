"""Moves a block of windows between row-major planes and a matrix of [channel][tap][window]."""

import math
from collections.abc import Iterator

from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.lanes import thinned
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer, interleaved
from remx.backends.llvm.products.rows import window_table
from remx.ops.primitives.windows import Windows

# Along a line. A vector of windows is picked out of so many vectors of cells.
LONGEST_STRIDE = 4


def cost(windows: Windows, channels: int, slices: int) -> float:
    """Of unfolding an image's channels in so many slices, in multiply-adds of vectors."""
    *lines, count = windows.counts
    vectors = math.prod([*lines, *windows.kernel]) * ceil_div(count, WIDTH)
    return vectors * (channels * 5 + slices * 9) * (windows.strides[-1] + 1)


def arguments(windows: Windows) -> Arguments:
    table, _, lines = window_table(Windows(*(axes[:-1] for axes in windows)), windows.sizes[-1])
    return Arguments(
        table=table,
        lines=lines,
        plane=math.prod(windows.sizes),
        width=windows.sizes[-1],
        count=windows.counts[-1],
        taps=windows.kernel[-1],
        dilation=windows.dilations[-1],
        before=windows.before[-1],
    )


class UnfoldingWriter(Writer):
    """The matrix lies at `matrix`, and each row has a vector to spare within its `pitch`."""

    def __init__(
        self, k: Builder, words: Arguments, stride: int, matrix: Pointer, pitch: Int
    ) -> None:
        super().__init__(k, words)
        self.stride, self.matrix, self.pitch = stride, matrix, pitch

    def unfold(self, planes: Pointer, channels: Int, block: tuple[Int, Int]) -> None:
        for entries, _, cells in self._vectors(planes, channels, block):
            for cell, _ in cells:
                (cell + channels * self.plane).prefetch(level=2)
            entries.store(thinned([cell.load(mask) for cell, mask in cells]))

    def fold(self, planes: Pointer, channels: Int, block: tuple[Int, Int]) -> None:
        """Adds the matrix to the planes."""
        gaps = [self.k.vector(0)] * (self.stride - 1)
        for entries, present, cells in self._vectors(planes, channels, block):
            for (cell, mask), vector in zip(cells, interleaved([entries.load(present), *gaps])):
                cell.store(cell.load(mask) + vector, mask)

    def _vectors(
        self, planes: Pointer, channels: Int, block: tuple[Int, Int]
    ) -> Iterator[tuple[Pointer, Mask, list[tuple[Pointer, Mask]]]]:
        """Each vector of the matrix, its windows within the line, and the cells that it spans."""
        k, (first, last) = self.k, block
        lines = first // self.count, ceil_div(last, self.count)
        for down, across, line in k.cells([(0, self.lines), (0, self.taps), lines]):
            offset, corner = (self.table + line * self.lines + down).load_int32(), line * self.count
            width, stop = (offset < 0).choose(0, self.width), (last - corner).min(self.count)
            for x in k.range((first - corner).max(0), stop, WIDTH):
                start = x * self.stride + across * self.dilation - self.before
                starts = [start + i * WIDTH for i in range(self.stride)]
                masks = [k.first_lanes(width - s) & ~k.first_lanes(0 - s) for s in starts]
                present = k.first_lanes(stop - x)
                for channel in k.range(0, channels):
                    row = (channel * self.lines + down) * self.taps + across
                    cells = [planes + channel * self.plane + offset + s for s in starts]
                    entries = self.matrix + row * self.pitch + (corner + x - first)
                    yield entries, present, list(zip(cells, masks))
