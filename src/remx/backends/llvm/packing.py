"""Rearranges weights into panels: a few vectors of result columns, for each step of the sum."""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from remx.backends.kernel import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.builder import Builder
from remx.backends.llvm.tiles import ceil_div
from remx.backends.llvm.values import WIDTH, Int, Pointer, transposed
from remx.backends.llvm.winograd_transforms import Transforms, both_ways, load_square
from remx.core.layout import Strides
from remx.core.types import Shape, TensorType


def offsets_of(shape: Shape, strides: Strides) -> np.ndarray:
    """Each element's offset, in row-major order."""
    offsets = np.zeros((), np.int64)
    for dim, stride in zip(shape, strides):
        offsets = np.add.outer(offsets, np.arange(dim) * stride)
    return offsets.reshape(-1)


@dataclass(frozen=True)
class Panels:
    """[matrix][panel][tap][depth][columns], with zeros in the columns beyond the last.

    Axes before the two named ones count matrices, and those after them are taps. For Winograd
    with outputs of `winograd` pixels a side, the taps are those of the transformed filter.
    """

    shape: Shape
    column_axis: int
    depth_axis: int
    columns: int
    flipped: bool = False
    winograd: int = 0

    takes_any_strides: ClassVar[bool] = True

    @property
    def _matrix_axes(self) -> slice:
        return slice(min(self.column_axis, self.depth_axis))

    @property
    def _tap_axes(self) -> slice:
        return slice(max(self.column_axis, self.depth_axis) + 1, None)

    @property
    def count(self) -> int:
        return ceil_div(self.shape[self.column_axis], self.columns)

    @property
    def nbytes(self) -> int:
        taps = (self.winograd + 2) ** 2 if self.winograd else math.prod(self.shape[self._tap_axes])
        panels = math.prod(self.shape[self._matrix_axes]) * self.count
        return 4 * panels * taps * self.shape[self.depth_axis] * self.columns

    def converter(self, type_: TensorType, strides: Strides, unpack: bool = False) -> Kernel:
        shape, across, down = self.shape, strides[self.column_axis], strides[self.depth_axis]
        matrices = offsets_of(shape[self._matrix_axes], strides[self._matrix_axes])
        taps = offsets_of(shape[self._tap_axes], strides[self._tap_axes])
        in_runs = down == len(taps) and np.array_equal(taps, range(len(taps))) and not self.flipped
        reading = "adjacent" if across == 1 else "transposing" if in_runs else "gathering"
        tables = matrices.astype(np.int32), (taps[::-1] if self.flipped else taps).astype(np.int32)
        sizes = (
            len(matrices),
            self.count,
            len(taps),
            shape[self.column_axis],
            shape[self.depth_axis],
        )
        threads = jit.threads_for(type_.size)
        form = reading, self.columns // WIDTH, self.winograd
        return jit.kernel(
            f"pack:{reading}",
            jit.compiled(("pack", form), lambda: _Packer(*form).write()),
            [strides],
            [self],
            threads,
            [*tables, *sizes, across, down],
            scratch=4 * threads * len(taps) * WIDTH * self.columns,
        )


class _Packer:
    """Each task stages WIDTH steps of depth in cache, as [step][tap][columns], then writes them."""

    def __init__(self, reading: str, vectors: int, winograd: int) -> None:
        self.reading, self.columns, self.winograd = reading, vectors * WIDTH, winograd
        self.k = k = Builder(2)
        self.matrix_offsets, self.tap_offsets = k.pointer(), k.pointer()
        self.matrices, self.panels, self.taps, self.width, self.depth = k.sizes(5)
        self.across, self.down = k.sizes(2)
        self.staged = k.scratch + k.thread * self.taps * WIDTH * self.columns

    def write(self) -> Builder:
        k, columns = self.k, self.columns
        packed_taps = (self.winograd + 2) ** 2 if self.winograd else self.taps
        dims = [self.matrices, self.panels, ceil_div(self.depth, WIDTH)]
        for matrix, panel, block in k.positions(dims, *k.share(math.prod(dims))):
            first, steps = block * WIDTH, (self.depth - block * WIDTH).min(WIDTH)
            origin = k.operands[0] + (self.matrix_offsets + matrix).load_int32() + first * self.down
            for lane in k.range(0, columns, WIDTH):
                column = panel * columns + lane
                stage = self._stage_runs if self.reading == "transposing" else self._stage_cells
                stage(origin + column * self.across, self.width - column, steps, self.staged + lane)
            number = matrix * self.panels + panel
            target = k.operands[1] + (number * packed_taps * self.depth + first) * columns
            (self._write_transformed if self.winograd else self._write_plain)(steps, target)
        return k

    def _stage_runs(self, start: Pointer, present: Int, steps: Int, staged: Pointer) -> None:
        k = self.k
        for cell in k.range(0, steps * self.taps, WIDTH):
            lanes = k.first_lanes(steps * self.taps - cell)
            rows = [
                (start + (present - 1).max(0).min(r) * self.across + cell) for r in range(WIDTH)
            ]
            squares = [row.load((present > 0).choose(lanes, False)) for row in rows]
            for r, vector in enumerate(transposed(squares)):
                (staged + (cell + r) * self.columns).store(k.first_lanes(present).choose(vector, 0))

    def _stage_cells(self, start: Pointer, present: Int, steps: Int, staged: Pointer) -> None:
        k = self.k
        mask, offsets = k.first_lanes(present), k.lane_numbers() * self.across.in_all_lanes()
        for step in k.range(0, steps):
            for tap in k.range(0, self.taps):
                cell = start + step * self.down + (self.tap_offsets + tap).load_int32()
                vector = (
                    cell.load(mask) if self.reading == "adjacent" else cell.gather(offsets, mask)
                )
                (staged + (step * self.taps + tap) * self.columns).store(vector)

    def _write_plain(self, steps: Int, target: Pointer) -> None:
        for tap in self.k.range(0, self.taps):
            for step in self.k.range(0, steps):
                for lane in range(0, self.columns, WIDTH):
                    vector = (self.staged + (step * self.taps + tap) * self.columns + lane).load()
                    (target + (tap * self.depth + step) * self.columns + lane).store(vector)

    def _write_transformed(self, steps: Int, target: Pointer) -> None:
        k, columns = self.k, self.columns
        for step in k.range(0, steps):
            for lane in k.range(0, columns, WIDTH):
                cells = self.staged + step * 9 * columns + lane
                square = load_square(cells, 3, columns)
                results = itertools.chain(*both_ways(Transforms(self.winograd).filter, square))
                for tap, vector in enumerate(results):
                    (target + (tap * self.depth + step) * columns + lane).store(vector)
