"""Convolutions and their transposes as products of row-major matrices, whose columns are windows.

Vectors lie along the windows, so no operand is converted to channels-last. That suits layers with
few multiplications for each number that they move. Pointwise windows are read where they lie, and
others are unfolded a block of windows and a slice of channels at a time.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.values import WIDTH, Int, Pointer
from remx.backends.llvm.products import unfolding
from remx.backends.llvm.products.arrangements import Groups
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.tiles import TileShape, span
from remx.backends.target import target
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import computed, typical
from remx.core.types import Shape
from remx.ops.primitives.windows import Windows

# How many planes are read side by side. The processor prefetches only so many.
_STREAMS = 16
# The rows of a slice, unless its windows are few; and the most and least windows of a block.
_SLICE_ROWS, _LONGEST_BLOCK, _SHORTEST_BLOCK = 64, 2048, 64
# In multiply-adds of vectors: starting on a slice of a block, and adding up a tile's lanes.
_SLICE_COST, _LANES_COST = 150, 80


class Problem:
    """The windows lie over an `image`, and `maps` have a pixel for each of them."""

    def __init__(self, windows: Windows, groups: int, image: Shape, maps: Shape, dtype: DType):
        self.windows, self.image, self.maps, self.dtype = windows, image, maps, dtype
        self.groups = Groups(groups, image[1] // groups, maps[1] // groups)
        self.taps, self.pixels = math.prod(windows.kernel), math.prod(windows.counts)
        self.unfolds = max(windows.kernel + windows.strides) > 1 or windows.is_padded
        self._room = costs.chunk_bytes() // 2 // dtype.itemsize
        rows = max(_SLICE_ROWS, self._room // 2 // typical(self.pixels))
        self.slice = min(max(rows // typical(self.taps), 1), _STREAMS)

    def cost(self, kind: str) -> float:
        """Of a "convolution", a "transposed" one or a "gradient", in multiply-adds of vectors."""
        windows, (number, channels, filters), taps, pixels, batch = typical(
            (self.windows, self.groups, self.taps, self.pixels, self.image[0])
        )
        runs = self.groups.filters // _STREAMS, self.groups.channels // self.slice, self.taps
        is_large = pixels * taps // windows.counts[-1] > 1 << 20
        if is_large or max(runs) > LONGEST_SUM // 2 or self.stride > unfolding.LONGEST_STRIDE:
            return math.inf
        slices, own = ceil_div(channels, self.slice), min(channels, self.slice) * taps
        blocks, vectors = ceil_div(pixels, self._block(1)), ceil_div(pixels, WIDTH)
        if kind == "gradient":
            rows, columns = self.dots
            tiles = ceil_div(filters, rows) * ceil_div(own, columns)
            each = tiles * (vectors * _step(rows, columns) + blocks * _LANES_COST)
        else:
            rows, depth = (own, filters) if kind == "transposed" else (filters, own)
            tile = _tile(rows, self.dtype)
            steps = (depth + 3 * ceil_div(depth, _STREAMS)) * _step(*tile)
            each = ceil_div(rows, tile.rows) * ceil_div(vectors, tile.vectors) * steps
        total, folds = slices * (each + blocks * _SLICE_COST), self.unfolds and kind == "transposed"
        if self.unfolds:
            total += unfolding.cost(windows, channels, slices) * (1.5 if folds else 1)
        # One thread folds all of a plane's windows.
        tasks = batch * number * (slices if folds else ceil_div(pixels, _SHORTEST_BLOCK))
        return batch * number * total * (1 + -tasks % self.threads() / tasks)

    @property
    def dots(self) -> tuple[int, int]:
        """The filters and the rows of a weight gradient's tile."""
        _, channels, filters = typical(self.groups)
        own = min(channels, self.slice) * typical(self.taps)
        sides = [(r, c) for r in (1, 2, 4) for c in (1, 2, 4) if r * c * span(self.dtype) <= WIDTH]
        return min(sides, key=lambda s: ceil_div(filters, s[0]) * ceil_div(own, s[1]) * _step(*s))

    def _block(self, least: int) -> int:
        """How many windows one has, if an image is to have at least so many."""
        rows = self.slice * typical(self.taps) if self.unfolds else 1
        fitting = self._room // rows
        blocks = ceil_div(typical(self.pixels), min(max(fitting, _SHORTEST_BLOCK), _LONGEST_BLOCK))
        return (
            ceil_div(typical(self.pixels), ceil_div(blocks, least) * least * _SHORTEST_BLOCK)
            * _SHORTEST_BLOCK
        )

    def threads(self) -> int:
        work = math.prod(self.maps) * self.groups.channels * self.taps // 16
        return jit.threads_for(work + (math.prod(self.image) + math.prod(self.maps)) // 2)

    def arguments(self, threads: int) -> Arguments:
        images = typical(self.image[0] * self.groups.number)
        block = self._block(1 if images >= 4 * threads else threads // math.gcd(threads, images))
        return Arguments(
            unfolding=unfolding.arguments(self.windows) if self.unfolds else None,
            batch=self.image[0],
            groups=self.groups,
            taps=self.taps,
            pixels=self.pixels,
            plane=math.prod(self.image[2:]),
            block=block,
            slice=self.slice,
            staging=self.slice * self.taps * (block + WIDTH) * self.unfolds,
        )

    @property
    def stride(self) -> int:
        """Along a line, or 0 if nothing is unfolded."""
        return int(self.windows.strides[-1]) * self.unfolds


def _step(rows: int, vectors: int) -> float:
    return max(rows * vectors, rows + 2 * vectors) + (rows + vectors) / 4


def _tile(rows: int, dtype: DType) -> TileShape:
    options = [
        TileShape(r, max(v for v in (1, 2, 4) if (r * v + v) * span(dtype) < target().registers))
        for r in (1, 2, 4, 6)
    ]
    return min(options, key=lambda s: ceil_div(typical(rows), s.rows) * _step(*s) / s.vectors)


def convolve(problem: Problem, transposed: bool, weight: Slot, epilogue: Epilogue) -> Kernel:
    """The epilogue's operands must be the same for all pixels."""
    threads, (_, channels, filters) = problem.threads(), problem.groups
    rows = computed(min, channels, problem.slice) * problem.taps if transposed else filters
    arguments, tile = problem.arguments(threads), _tile(rows, problem.dtype)
    arguments.epilogue = epilogue.arguments
    source, result = (problem.maps, problem.image)[:: 1 if transposed else -1]
    form = tile, problem.stride, transposed
    return jit.kernel(
        "convolution:im2col" + " transposed" * transposed,
        jit.compiled(
            ("im2col", form, epilogue.form), lambda: _Writer(*form, epilogue, arguments).write()
        ),
        [row_major(source), row_major(weight.type.shape), *epilogue.layouts],
        [row_major(result)],
        threads,
        arguments,
        scratch=problem.dtype.itemsize * threads * arguments.staging,
    )


class Matrix(NamedTuple):
    start: Pointer
    pitch: Any
    step: Any = 1

    def at(self, row: Any, column: Any) -> Pointer:
        return self.start + row * self.pitch + column * self.step


class Blocks(Writer):
    def __init__(self, k: Builder, stride: int) -> None:
        super().__init__(k, k.arguments)
        self.number, self.channels, self.filters = self.groups
        self.blocks, self.slices = (
            ceil_div(self.pixels, self.block),
            ceil_div(self.channels, self.slice),
        )
        self.staged = Matrix(k.scratch + k.thread * self.staging, self.block + WIDTH)
        self.unfolder: Any = None
        if stride:
            words = k.arguments.unfolding
            self.unfolder = unfolding.UnfoldingWriter(k, words, stride, *self.staged[:2])

    def _block(self, number: Int) -> tuple[Int, Int]:
        return number * self.block, (number * self.block + self.block).min(self.pixels)

    def _slice(self, number: Int) -> tuple[Int, Int]:
        """Its first channel, and how many it has."""
        return number * self.slice, (self.channels - number * self.slice).min(self.slice)

    def _maps(self, start: Pointer, image: Int, block: tuple[Int, Int]) -> Matrix:
        """Here each group of a sample counts as an image."""
        return Matrix(start + image * self.filters * self.pixels + block[0], self.pixels)

    def _windows(self, start: Pointer, image: Int, piece: Int, block: tuple[Int, Int]) -> Matrix:
        first, count = self._slice(piece)
        planes = start + (image * self.channels + first) * self.plane
        if self.unfolder is None:
            return Matrix(planes + block[0], self.plane)
        self.unfolder.unfold(planes, count, block)
        return self.staged


class _Writer(Blocks):
    def __init__(
        self,
        tile: TileShape,
        stride: int,
        transposed: bool,
        epilogue: Epilogue,
        arguments: Arguments,
    ) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        self.tile, self.transposed, self.finisher = tile, transposed, EpilogueWriter(k, epilogue)
        super().__init__(k, stride)
        self.depth = self.channels * self.taps

    def write(self) -> Builder:
        k, dims = self.k, [self.batch, self.number]
        if not self.transposed:
            dims, task = [*dims, self.blocks], self._convolve
        elif self.unfolder is None:
            dims, task = [*dims, self.blocks, self.slices], self._spread
        else:
            dims, task = [*dims, self.slices], self._fold
        for sample, group, *part in k.positions(dims, *k.share(math.prod(dims))):
            weights = k.operands[1] + group * self.filters * self.depth
            task(sample * self.number + group, group, weights, *part)
        return k

    def _convolve(self, image: Int, group: Int, weights: Pointer, *part: Int) -> None:
        k, block = self.k, self._block(*part)
        sums = self._maps(k.operands[-1], image, block)
        for piece in k.range(0, self.slices):
            first, count = self._slice(piece)
            factors = Matrix(weights + first * self.taps, self.depth)
            windows = self._windows(k.operands[0], image, piece, block)
            sizes = self.filters, count * self.taps, block[1] - block[0]
            channel = (piece + 1 < self.slices).choose(-1, group * self.filters)
            self._multiply(sums, factors, windows, sizes, piece > 0, channel)

    def _spread(self, image: Int, group: Int, weights: Pointer, *part: Int) -> None:
        block = self._block(part[0])
        sums = self._windows(self.k.operands[-1], image, part[1], block)
        self._transposed(
            sums, image, weights, part[1], block, group * self.channels + part[1] * self.slice
        )

    def _fold(self, image: Int, group: Int, weights: Pointer, *part: Int) -> None:
        k, (first, count) = self.k, self._slice(*part)
        planes = k.operands[-1] + (image * self.channels + first) * self.plane
        for cell, mask in k.vectors(0, count * self.plane, ragged=True):
            (planes + cell).store(k.vector(0), mask)
        for block in map(self._block, k.range(0, self.blocks)):
            self._transposed(self.staged, image, weights, part[0], block, None)
            self.unfolder.fold(planes, count, block)
        for channel in k.range(0, count) if self.finisher.body else ():
            finish = self.finisher.of_column(group * self.channels + first + channel)
            for index, mask in k.vectors(0, self.plane, ragged=True):
                cell = planes + channel * self.plane + index
                cell.store(finish(cell.load(mask)), mask)

    def _transposed(
        self, sums: Matrix, image: Int, weights: Pointer, piece: Int, block: Any, channel: Any
    ) -> None:
        k, (first, count) = self.k, self._slice(piece)
        maps = self._maps(k.operands[0], image, block)
        for top in k.range(0, self.filters, _STREAMS):
            factors = Matrix(weights + top * self.depth + first * self.taps, 1, self.depth)
            sizes = count * self.taps, (self.filters - top).min(_STREAMS), block[1] - block[0]
            last = None if channel is None else (top + _STREAMS < self.filters).choose(-1, channel)
            self._multiply(
                sums, factors, maps._replace(start=maps.at(top, 0)), sizes, top > 0, last
            )

    def _strips(self, count: Int) -> Iterator[list[tuple[Int, Any]]]:
        """The columns of each tile, with their masks. The last few go a vector at a time."""
        k, width = self.k, self.tile.columns
        for start in k.range(0, count - count % width, width):
            yield [(start + lane, None) for lane in range(0, width, WIDTH)]
        for start in k.range(count - count % width, count, WIDTH):
            yield [(start, k.first_lanes(count - start))]

    def _multiply(
        self, sums: Matrix, left: Matrix, right: Matrix, sizes: Any, adds: Any, channel: Any
    ) -> None:
        """`channel` is the first row's if the sums are then complete, and otherwise -1 or None."""
        k, (rows, depth, columns) = self.k, sizes
        for top in k.range(0, rows, self.tile.rows):
            # A tile that reaches past the end repeats the last row.
            own = [(top + r).min(rows - 1) for r in range(self.tile.rows)]
            for strip in self._strips(columns):
                cells = [
                    [(sums.at(r, c), mask, k.variable(k.vector(0))) for c, mask in strip]
                    for r in own
                ]
                for step in k.range(0, depth):
                    vectors = [right.at(step, column).load(mask) for column, mask in strip]
                    for row, line in zip(own, cells):
                        factor = left.at(row, step).broadcast()
                        for (*_, total), vector in zip(line, vectors):
                            total.value = factor.multiply_add(vector, total.value)
                with k.when(adds):
                    for cell, mask, total in itertools.chain(*cells):
                        total.value += cell.load(mask)
                if channel is not None:
                    with k.when(channel >= 0):
                        for row, line in zip(own, cells):
                            finish = self.finisher.of_column(channel + row)
                            for *_, total in line:
                                total.value = finish(total.value)
                for cell, mask, total in itertools.chain(*cells):
                    cell.store(total.value, mask)
