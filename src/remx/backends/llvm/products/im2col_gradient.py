"""The weight gradient of row-major operands, as dot products of the maps and the unfolded windows."""

import math

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div, part_of, ravel
from remx.backends.llvm.language.values import WIDTH, DoublePointer, Doubles, Int, Pointer
from remx.backends.llvm.products.im2col import Blocks, Problem
from remx.backends.llvm.products.tiles import dot_products
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import computed, typical


def weight_gradient(problem: Problem) -> Kernel:
    threads, (number, channels, filters), tile = problem.threads(), problem.groups, problem.dots
    arguments = problem.arguments(threads)
    arguments.parts = 1 if typical(number) >= 4 * threads else threads
    rows = computed(min, channels, problem.slice) * problem.taps
    slices = ceil_div(channels, problem.slice)
    arguments.tiles = slices, ceil_div(filters, tile[0]), ceil_div(rows, tile[1])
    totals = 8 * WIDTH * arguments.parts * number * math.prod(arguments.tiles)
    form = tile, problem.stride, problem.dtype
    return jit.kernel(
        "convolution:im2col weight gradient",
        jit.compiled(("im2col gradient", form), lambda: _Writer(*form, arguments).write()),
        [row_major(problem.maps), row_major(problem.image)],
        [row_major((problem.maps[1], channels, *problem.windows.kernel))],
        threads,
        arguments,
        scratch=problem.dtype.itemsize * threads * arguments.staging + totals,
    )


class _Writer(Blocks):
    """Each block's sums are added in float64, to totals of [part][group][*tiles][lane]."""

    def __init__(self, tile: tuple[int, int], stride: int, dtype: DType, arguments: Arguments):
        super().__init__(Builder([dtype] * 3, arguments), stride)
        self.tile, self.size = tile, WIDTH * math.prod(self.tiles)
        self.totals = DoublePointer.of(self.k, self.k.scratch + self.k.threads * self.staging)

    def write(self) -> Builder:
        k, dims = self.k, [self.batch, self.blocks]
        for task in k.range(*k.share(self.parts * self.number)):
            totals, share = self.totals + task * self.size, task // self.number
            for cell in k.range(0, self.size, WIDTH):
                (totals + cell).store(Doubles.of(k, 0))
            for sample, number in k.positions(dims, *part_of(math.prod(dims), share, self.parts)):
                self._add(totals, sample * self.number + task % self.number, self._block(number))
        k.barrier()
        self._collect()
        return k

    def _add(self, totals: Pointer, image: Int, block: tuple[Int, Int]) -> None:
        k, (height, width) = self.k, self.tile
        maps = self._maps(k.operands[0], image, block)
        for piece in k.range(0, self.slices):
            windows = self._windows(k.operands[1], image, piece, block)
            count = self._slice(piece)[1] * self.taps
            for down, across in k.cells([(0, self.tiles[1]), (0, ceil_div(count, width))]):
                lefts = [
                    maps.at((down * height + r).min(self.filters - 1), 0) for r in range(height)
                ]
                rights = [windows.at((across * width + c).min(count - 1), 0) for c in range(width)]
                cell = totals + ravel([piece, down, across], self.tiles) * WIDTH
                cell.store(
                    cell.load() + dot_products(k, lefts, rights, (0, block[1] - block[0]), True)
                )

    def _collect(self) -> None:
        k, (height, width), depth = self.k, self.tile, self.channels * self.taps
        dims = [self.number, self.filters, self.slices]
        for group, row, piece in k.positions(dims, *k.share(math.prod(dims))):
            first, count = (x * self.taps for x in self._slice(piece))
            for column in k.range(0, count, width):
                tile = ravel(
                    [group, piece, row // height, column // width], [self.number, *self.tiles]
                )
                total, mask = (
                    k.variable(Doubles.of(k, 0)),
                    k.first_lanes((count - column).min(width)),
                )
                for part in k.range(0, self.parts):
                    cell = self.totals + part * self.number * self.size + tile * WIDTH
                    total.value += (cell + row % height * width).load(mask)
                cell = k.operands[-1] + (group * self.filters + row) * depth + first + column
                cell.store(k.vector(total.value), mask)
