"""The innermost part of every matrix product: a tile of the result, summed in registers."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.lanes import lane_sums
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer, Vector
from remx.backends.llvm.products.arithmetic import FLOAT32, Arithmetic
from remx.backends.target import target
from remx.core.dtypes import DType, float32, float64
from remx.core.sizes.symbols import typical

_LINE_BYTES = 64
LINE_FLOATS = _LINE_BYTES // 4
# Each multiply-add waits for the one before in its sum, so this many vectors keep a core busy.
BUSY_VECTORS = 8


def line_length(k: Builder) -> int:
    """How many of the kernel's numbers a line of the cache holds."""
    return _LINE_BYTES // k.scratch.BYTES


def span(dtype: DType) -> int:
    """How many registers a vector of sums takes."""
    return 2 if dtype == float64 else 1


class TileShape(NamedTuple):
    rows: int
    vectors: int

    @property
    def columns(self) -> int:
        return self.vectors * WIDTH


def in_vectors(shapes: Iterable[tuple[int, int]], dtype: DType) -> list[TileShape]:
    """Of tiles whose widths are given in registers, those that whole vectors fill."""
    return [TileShape(rows, n // span(dtype)) for rows, n in shapes if n % span(dtype) == 0]


def tile_slowing() -> dict[tuple[int, int], float]:
    """The rows and registers of the tiles that fit, and how much slower each is than the best."""
    if target().multiplies_by_lane:  # each row also has a register of factors
        return {(5, 4): 1.0, (7, 3): 1.01, (8, 2): 1.06, (8, 1): 1.3}
    if target().registers >= 32:
        return {(6, 4): 1.0, (8, 3): 1.01, (8, 2): 1.06, (8, 1): 1.3}
    # With eight rows, LLVM would load all their factors first, and spill a sum.
    return {(6, 2): 1.0, (4, 3): 1.01, (7, 1): 1.3}


def tile_shape(rows: int, columns: int, dtype: DType = float32) -> TileShape:
    """The shape that wastes least. Narrow tiles load more for each multiplication."""
    rows, columns = typical((rows, columns))
    slowing = tile_slowing()
    options = {s: slowing[s.rows, s.vectors * span(dtype)] for s in in_vectors(slowing, dtype)}
    best = min(options, key=lambda s: ceil_div(columns, s.columns) * s.columns * options[s])
    return best._replace(rows=ceil_div(rows, ceil_div(rows, best.rows)) if rows < 24 else best.rows)


def tile_cycles(rows: int, vectors: int, steps: float, slices: int = 1) -> float:
    """A cycle has two loads and two multiply-adds, and each sum waits four for the one before.
    The vectors come from the second-level cache, which is three times slower."""
    step = max(rows * vectors, rows + vectors, 8, 3 * vectors) / 2 + (rows + vectors) / 8
    return step * steps + (rows * vectors + 12) * slices


def thread_grid(
    threads: int, rows: int, panels: int, by_rows: bool, height: int = 1, preparing: float = 0
) -> tuple[int, int]:
    """Into how many parts to cut the rows and the panels, for the least work in the largest part.
    Some threads may be left over. `height` is a tile's, and `preparing` a row costs so many panels.
    """
    rows, panels = typical((rows, panels))
    grids = [(threads // across, across) for across in range(1, min(threads, panels) + 1)]

    def cost(grid: tuple[int, int]) -> float:
        own = ceil_div(rows, grid[0])
        own = max(own, ceil_div(own, height) * (height - 1))  # as `heights` computes them
        largest = own * (ceil_div(panels, grid[1]) + preparing)
        # All else being nearly equal, threads should share the smaller operand.
        return largest * (1 + 0.15 * (grid[by_rows] - 1) / threads)

    return min(grids, key=cost)


def divided(rows: Sequence[Int], length: Int) -> list[tuple[Int, Int]]:
    """Quotients and remainders with one division, for rows that each repeat or follow the last."""
    pairs = [(rows[0] // length, rows[0] % length)]
    for previous, row in itertools.pairwise(rows):
        quotient, remainder = pairs[-1][0], pairs[-1][1] + (row - previous)
        wraps = remainder.equals(length)
        pairs.append((quotient + wraps, wraps.choose(0, remainder)))
    return pairs


def column_masks(k: Builder, remaining: Int, vectors: int, ragged: bool) -> list[Mask | None]:
    return [k.first_lanes(remaining - v * WIDTH) if ragged else None for v in range(vectors)]


class Readahead:
    """Brings the weights or rows that are needed next into cache, a little at each step of the sums.

    Weights are read once in a call, so without this the first tile would wait for memory and the
    others leave it idle.
    """

    level = 2

    def __init__(self, k: Builder, start: Pointer, width: Any, tiles: Int, lines: int) -> None:
        """In `tiles` passes over the depth, it covers `width` elements for each step of one pass."""
        self.positions, self.lines = [k.variable(start)], lines
        self.step = ceil_div(k.integer(k.scratch.BYTES * width), tiles).min(lines * _LINE_BYTES)

    @classmethod
    def along(cls, k: Builder, start: Pointer, stride: Int, level: int = 2) -> "Readahead":
        """Asks for one line at each step, and so many elements further on at the next."""
        readahead = cls(k, start, 0, k.integer(1), 1)
        readahead.step, readahead.level = stride * start.BYTES, level
        return readahead

    @staticmethod
    def lines_for(tile: TileShape, tiles: int, dtype: DType = float32) -> int:
        """How many lines each step must ask for, if so many tiles are to cover the next panel."""
        # A line too many costs next to nothing, while each count needs a kernel of its own.
        return ceil_div(dtype.itemsize * tile.columns, _LINE_BYTES * min(typical(tiles), 2))

    def split(self, k: Builder, streams: int, steps: Int) -> None:
        """Has so many steps take turns at several places. Memory serves one run more slowly."""
        length = ceil_div(steps, streams) * self.step
        start = self.positions[0].value
        self.positions += [k.variable(start.plus_bytes(length * i)) for i in range(1, streams)]

    def advance(self) -> None:
        first, *others = (position.value for position in self.positions)
        for line in range(self.lines):
            first.plus_bytes(line * _LINE_BYTES).prefetch(self.level)
        for position, value in zip(self.positions, [*others, first.plus_bytes(self.step)]):
            position.value = value


class Tile:
    def __init__(
        self, k: Builder, rows: int, vectors: int, arithmetic: Arithmetic = FLOAT32
    ) -> None:
        self.k, self.vectors, self.arithmetic = k, vectors, arithmetic
        self.sums = [[k.variable(k.vector(0)) for _ in range(vectors)] for _ in range(rows)]

    def accumulate(
        self,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: Any,
        row_step: Any = 1,
        readaheads: Sequence[Readahead] = (),
        adjacent: bool = False,
        offsets: Pointer | None = None,
    ) -> None:
        """Adds rows[r][i * row_step] * panel[i] for i below `depth`. Each of `adjacent` rows starts
        one element after the last. With `offsets`, the factors are rows[r][offsets[i]]."""
        k, prepared, start = self.k, self.arithmetic.preparation(self.k), 0
        by_lane = target().multiplies_by_lane and k.real is Vector and offsets is None
        spread = self.arithmetic.spread

        def add(step: Int, factors: Iterable[Vector]) -> None:
            weights = [
                (panel + (step * self.vectors + v) * WIDTH).load() for v in range(self.vectors)
            ]
            for readahead in readaheads:
                readahead.advance()
            for factor, sums in zip(factors, self.sums):
                for total, weight in zip(sums, weights):
                    total.value = self.arithmetic.multiply_add(factor, weight, total.value)

        if by_lane and row_step == 1:
            for i in k.range(0, start := k.integer(depth) & -WIDTH, WIDTH):
                runs = [spread(prepared((row + i).load())) for row in rows]
                for lane in range(WIDTH):
                    add(i + lane, [run[lane] for run in runs])
        for i in k.range(start, depth):
            if by_lane and adjacent and len(rows) == WIDTH:
                add(i, spread(prepared((rows[0] + i * row_step).load())))
            else:
                cell = i * row_step if offsets is None else (offsets + i).load_int32()
                add(i, (prepared((row + cell).broadcast()) for row in rows))

    def accumulate_in_chains(
        self, rows: Sequence[Pointer], panel: Pointer, depth: Int, readaheads: Sequence[Readahead]
    ) -> None:
        """The same in another order. A small tile's steps take turns at several sets of sums, since
        each multiply-add waits for the last."""
        k, shape, width = self.k, (len(self.sums), self.vectors), self.vectors * WIDTH
        count = ceil_div(BUSY_VECTORS, math.prod(shape) * (1 if k.real is Vector else 2))
        others = [Tile(k, *shape, self.arithmetic) for _ in range(count - 1)]
        whole: Any = depth - depth % count if others else 0
        for first in k.range(0, whole, count) if others else ():
            for step, tile in enumerate([self, *others]):
                own = [row + first + step for row in rows]
                tile.accumulate(own, panel + (first + step) * width, 1, 1, readaheads)
        rest = [row + whole for row in rows]
        self.accumulate(rest, panel + whole * width, depth - whole, 1, readaheads)
        for other in others:
            for total, more in zip(*(itertools.chain(*tile.sums) for tile in (self, other))):
                total.value = self.arithmetic.add(total.value, more.value)

    def row(self, number: int) -> list[Vector]:
        return [self.arithmetic.result(total.value) for total in self.sums[number]]

    def start_from(self, row: Pointer) -> None:
        """Gives every row the same initial sums."""
        for sums in self.sums:
            for number, total in enumerate(sums):
                total.value = (row + number * WIDTH).load()

    def add_from(self, start: Pointer) -> None:
        for cell, total in self._cells(start):
            total.value = self.arithmetic.add(total.value, cell.load())

    def store(self, start: Pointer) -> None:
        for cell, total in self._cells(start):
            cell.store(total.value)

    def add_to(self, start: Pointer) -> None:
        for cell, total in self._cells(start):
            cell.store(cell.load() + total.value)

    def _cells(self, start: Pointer) -> list[tuple[Pointer, Any]]:
        totals = (total for sums in self.sums for total in sums)
        return [(start + number * WIDTH, total) for number, total in enumerate(totals)]


def dot_products(
    k: Builder, rows: Sequence[Pointer], lines: Sequence[Pointer], steps: Any, ragged: bool
) -> Vector:
    """The dot products over some steps, in lanes of [row][line]. Their number is a power of two."""
    sums = [k.variable(k.vector(0)) for _ in range(len(rows) * len(lines))]
    for step, mask in k.vectors(steps[0], steps[1], ragged):
        factors = [(row + step).load(mask) for row in rows]
        for c, line in enumerate(lines):
            vector = (line + step).load(mask)
            for factor, total in zip(factors, sums[c :: len(lines)]):
                total.value = factor.multiply_add(vector, total.value)
    return lane_sums([total.value for total in sums])


def heights(k: Builder, height: Int, full: int) -> Iterator[int]:
    """Writes a tile's code for the full height and for one row less, which serves any smaller.

    Rows are spread evenly over the tiles, so that few are computed in vain.
    """
    if full <= 2:
        yield full
        return
    for is_full in k.either(height.equals(full)):
        yield full if is_full else full - 1
