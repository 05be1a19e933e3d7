"""Rearranges weights into panels: a few vectors of result columns, for each step of the sum."""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from remx.backends import costs
from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Vector, transposed
from remx.backends.llvm.products.arithmetic import FLOAT32, INT16, Arithmetic
from remx.backends.llvm.products.winograd_codes import CodeTransforms
from remx.backends.llvm.products.winograd_guard import ScalesWriter, scales_size
from remx.backends.llvm.products.winograd_transforms import (
    LINE_TAPS,
    both_ways,
    load_square,
    transforms_for,
)
from remx.core.layout import Strides
from remx.core.sizes.symbols import table
from remx.core.types import Shape, TensorType


def offsets_of(shape: Shape, strides: Strides) -> np.ndarray:
    """Each element's offset, in row-major order."""
    offsets: np.ndarray = np.zeros((), np.int64)
    for dim, stride in zip(shape, strides):
        offsets = np.add.outer(offsets, np.arange(dim) * stride)
    return offsets.reshape(-1).astype(np.int32)


def _points(winograd: int, line: int) -> int:
    return winograd and (winograd + line - 1 if line else (winograd + 2) ** 2)


@dataclass(frozen=True)
class Panels:
    """[matrix][panel][tap][depth][columns], with zeros in the columns beyond the last.

    Axes before the two named ones count matrices, and those after them are taps. For Winograd
    with outputs of `winograd` pixels a side, the taps are those of the transformed filter and
    then the plain ones, and the channels' scales follow; a volume's planes count as depth.
    In integers there are only the transformed taps.
    A step of depth is a word, which may hold several numbers. If the arithmetic shifts, or zeros
    may be skipped, the sums for data of zeros follow, negated, as [matrix][panel][columns].
    """

    shape: Shape
    column_axis: int
    depth_axis: int
    columns: int
    flipped: bool = False
    winograd: int = 0
    arithmetic: Arithmetic = FLOAT32
    for_skipping: bool = False

    takes_any_strides: ClassVar[bool] = True

    @property
    def _matrix_axes(self) -> slice:
        return slice(min(self.column_axis, self.depth_axis))

    @property
    def _line(self) -> int:
        """How many taps Winograd's filter has, if they lie along one axis."""
        taps = self.winograd and math.prod(self.shape[2:])
        return taps if taps in LINE_TAPS else 0

    @property
    def _tap_axes(self) -> slice:
        is_square = self.winograd and not self._line
        return slice(-2 if is_square else max(self.column_axis, self.depth_axis) + 1, None)

    @property
    def _planes(self) -> int:
        return math.prod(self.shape[2:-2]) if self.winograd and not self._line else 1

    @property
    def _has_zero_sums(self) -> bool:
        return self.arithmetic.shifts or self.for_skipping

    @property
    def count(self) -> int:
        return ceil_div(self.shape[self.column_axis], self.columns)

    @property
    def nbytes(self) -> int:
        taps = _points(self.winograd, self._line)
        taps += 0 if taps and self.arithmetic == INT16 else math.prod(self.shape[self._tap_axes])
        panels = math.prod(self.shape[self._matrix_axes]) * self.count
        words = ceil_div(self.shape[self.depth_axis] * self._planes, self.arithmetic.per_word)
        scales = scales_size(words) if self.winograd else 0
        size = panels * (taps * words + self._has_zero_sums) * self.columns + scales
        return self.arithmetic.dtype.itemsize * size

    def is_exact(self, type_: TensorType) -> bool:
        return type_.dtype == np.float32 and self.arithmetic == FLOAT32

    def unpack(self, packed: np.ndarray, target: np.ndarray) -> None:
        batch, taps = self.shape[self._matrix_axes], math.prod(self.shape[self._tap_axes])
        depth = self.shape[self.depth_axis] * self._planes
        packed_taps = _points(self.winograd, self._line) + taps
        shape = math.prod(batch), self.count, packed_taps, depth, self.columns
        panels: np.ndarray = np.ndarray(shape, np.float32, packed)[:, :, -taps:]
        columns = np.moveaxis(target, self.column_axis, 0)
        for number in range(self.count):
            own = columns[number * self.columns :][: self.columns]
            panel = panels[:, number, :: -1 if self.flipped else 1, :, : len(own)]
            own[...] = panel.transpose(3, 0, 2, 1).reshape(own.shape)

    def converter(self, type_: TensorType, strides: Strides) -> Kernel:
        return self.scaling_converter(type_, strides, np.empty(0, np.float32))

    def scaling_converter(self, type_: TensorType, strides: Strides, factors: np.ndarray) -> Kernel:
        shape, across, down = self.shape, strides[self.column_axis], strides[self.depth_axis]
        batch = shape[self._matrix_axes]
        taps = offsets_of(shape[self._tap_axes], strides[self._tap_axes])
        is_whole = np.array_equal(taps, range(len(taps)))
        planes = (self._planes, strides[2]) if self._planes > 1 else None
        if across == 1:
            reading = "adjacent"
        elif is_whole and down == len(taps) and not self.flipped and not planes:
            reading = "transposing"
        else:
            reading = "transposing taps" if is_whole and len(taps) > 1 else "gathering"
        arguments = Arguments(
            matrix_offsets=table(offsets_of, batch, strides[self._matrix_axes]),
            tap_offsets=taps[::-1].copy() if self.flipped else taps,
            matrices=math.prod(batch),
            panels=self.count,
            taps=len(taps),
            width=shape[self.column_axis],
            depth=shape[self.depth_axis] * self._planes,
            across=across,
            down=down,
            planes=planes,
            factors=factors,
            is_scaled=int(factors.size > 0),
            vectors=self.columns // WIDTH,
            has_zero_sums=int(self._has_zero_sums),
            streams=int(self.winograd > 0 and self.nbytes > costs.streamed_bytes()),
        )
        threads = jit.threads_for(type_.size)
        form = reading, self.winograd, self._line, self.arithmetic
        staging = threads * len(taps) * WIDTH * self.columns
        notes = ScalesWriter.scratch_size(arguments.depth, self.count * self.columns)
        return jit.kernel(
            f"pack:{reading}",
            jit.compiled(("pack", form, planes is None), lambda: _Packer(arguments, *form).write()),
            [strides],
            [self],
            threads,
            arguments,
            scratch=self.arithmetic.dtype.itemsize * (staging + notes * bool(self.winograd)),
        )


class _Packer(Writer):
    """Each task stages WIDTH steps of depth in cache, as [step][tap][columns], then writes them."""

    def __init__(
        self,
        arguments: Arguments,
        reading: str,
        winograd: int,
        line: int,
        arithmetic: Arithmetic,
    ) -> None:
        self.reading, self.winograd, self.arithmetic = reading, winograd, arithmetic
        self.line = line
        # Down a panel of narrow vectors, each row would give only one cache line.
        self.goes_across = reading == "adjacent" and WIDTH < 16
        k = Builder([arithmetic.dtype] * 2, arguments)
        super().__init__(k, k.arguments)
        self.columns = self.vectors * WIDTH
        self.words = ceil_div(self.depth, arithmetic.per_word)
        self.staged = k.scratch + k.thread * self.taps * WIDTH * self.columns
        notes = k.scratch + k.threads * self.taps * WIDTH * self.columns
        self.scales = ScalesWriter(k, notes, self.depth, self.panels * self.vectors)

    def write(self) -> Builder:
        k, columns = self.k, self.columns
        points, is_guarded = _points(self.winograd, self.line), self.arithmetic != INT16
        packed_taps = self.taps + points if is_guarded or not points else points
        order = -1 if self.goes_across else 1
        dims = [self.matrices, *(self.panels, ceil_div(self.depth, WIDTH))[::order]]
        stages = {"transposing": self._stage_runs, "transposing taps": self._stage_taps}
        stage = stages.get(self.reading, self._stage_cells)
        for matrix, *place in k.positions(dims, *k.share(math.prod(dims))):
            panel, block = place[::order]
            first, steps = block * WIDTH, (self.depth - block * WIDTH).min(WIDTH)
            origin = k.operands[0] + (self.matrix_offsets + matrix).load_int32()
            for lane in k.range(0, columns, WIDTH):
                column = panel * columns + lane
                stage(
                    origin + column * self.across,
                    self.width - column,
                    first,
                    steps,
                    self.staged + lane,
                )
                with k.when(self.is_scaled > 0):
                    self._scale(column, steps, self.staged + lane)
            number = matrix * self.panels + panel
            word = first // self.arithmetic.per_word
            target = k.operands[1] + (number * packed_taps * self.words + word) * columns
            if self.winograd and is_guarded:
                self._write_transformed(panel, first, steps, target)
            elif self.winograd:
                self._write_transformed_codes(steps, target)
            else:
                self._write_plain(steps, target)
        if self.winograd and is_guarded:
            k.fence()
            end = k.operands[1] + self.panels * packed_taps * self.depth * columns
            self.scales.write(end, self.taps * self.width)
        else:
            with k.when(self.has_zero_sums > 0):
                self._write_zero_sums()
        return k

    def _scale(self, column: Int, steps: Int, staged: Pointer) -> None:
        factors = (self.factors + column).load(self.k.first_lanes(self.width - column))
        for step in self.k.range(0, steps * self.taps):
            cell = staged + step * self.columns
            cell.store(cell.load() * factors)

    def _write_zero_sums(self) -> None:
        """Of integers, they cancel the data's shift. Of floats, they are 0 if all weights are finite."""
        k, length, panels = self.k, self.taps * self.words, self.matrices * self.panels
        zeros = self.arithmetic.preparation(k)(k.vector(0))
        k.barrier()
        for panel in k.range(*k.share(panels)):
            for lane in k.range(0, self.columns, WIDTH):
                total = k.variable(k.vector(0))
                for step in k.range(panel * length, (panel + 1) * length):
                    weights = (k.operands[1] + step * self.columns + lane).load()
                    total.value = self.arithmetic.multiply_add(zeros, weights, total.value)
                target = k.operands[1] + (panels * length + panel) * self.columns + lane
                target.store(k.real.BITS.of(k, 0) - total.value.reinterpret(k.real.BITS))

    def _offset(self, step: Int) -> Int:
        if self.planes is None:
            return step * self.down
        count, stride = self.planes
        return step // count * self.down + step % count * stride

    def _stage_runs(
        self, start: Pointer, present: Int, first: Int, steps: Int, staged: Pointer
    ) -> None:
        start += self._offset(first)
        for cell in self.k.range(0, steps * self.taps, WIDTH):
            for r, vector in enumerate(
                self._square(start + cell, present, steps * self.taps - cell)
            ):
                (staged + (cell + r) * self.columns).store(vector)

    def _stage_taps(
        self, start: Pointer, present: Int, first: Int, steps: Int, staged: Pointer
    ) -> None:
        k = self.k
        for step in k.range(0, steps):
            for cell in k.range(0, self.taps, WIDTH):
                square = self._square(
                    start + self._offset(first + step) + cell, present, self.taps - cell
                )
                for r, vector in enumerate(square):
                    with k.when(cell + r < self.taps):
                        tap = (self.tap_offsets + cell + r).load_int32()  # a flip undoes itself
                        (staged + (step * self.taps + tap) * self.columns).store(vector)

    def _square(self, start: Pointer, present: Int, length: Int) -> list[Vector]:
        """For each of the adjacent cells from `start` on, a vector of the columns' own."""
        lanes = (present > 0).choose(self.k.first_lanes(length), False)
        rows = [start + (present - 1).max(0).min(r) * self.across for r in range(WIDTH)]
        for row in rows:
            self._prefetch(row)
        vectors = transposed([row.load(lanes) for row in rows])
        return [self.k.first_lanes(present).choose(vector, 0) for vector in vectors]

    def _stage_cells(
        self, start: Pointer, present: Int, first: Int, steps: Int, staged: Pointer
    ) -> None:
        k = self.k
        mask, offsets = k.first_lanes(present), k.lane_numbers() * self.across.in_all_lanes()
        for step in k.range(0, steps):
            for tap in k.range(0, self.taps):
                cell = start + self._offset(first + step) + (self.tap_offsets + tap).load_int32()
                self._prefetch(cell)
                vector = (
                    cell.load(mask) if self.reading == "adjacent" else cell.gather(offsets, mask)
                )
                (staged + (step * self.taps + tap) * self.columns).store(vector)

    def _prefetch(self, cell: Pointer) -> None:
        """Asks for the next task's. The processor does not foresee such long strides."""
        (cell + (2 * self.columns if self.goes_across else WIDTH * self.down)).prefetch(level=2)

    def _write_plain(self, steps: Int, target: Pointer) -> None:
        k, count, columns = self.k, self.arithmetic.per_word, self.columns
        for tap in k.range(0, self.taps):
            for word in k.range(0, ceil_div(steps, count)):
                own = [word * count + place for place in range(count)]
                for lane in k.range(0, columns, WIDTH):
                    numbers = [
                        (self.staged + (s * self.taps + tap) * columns + lane).load() for s in own
                    ]
                    numbers[1:] = [(s < steps).choose(x, 0) for s, x in zip(own[1:], numbers[1:])]
                    cell = target + (tap * self.words + word) * columns + lane
                    cell.store(self.arithmetic.word(numbers))

    def _write_transformed_codes(self, steps: Int, target: Pointer) -> None:
        k, columns, transform = self.k, self.columns, CodeTransforms(self.winograd).filter
        for word, vector in k.cells([(0, steps // 2), (0, self.vectors)]):
            starts = (self.staged + (2 * word + i) * self.taps * columns for i in (0, 1))
            squares = (load_square(start + vector * WIDTH, 3, columns) for start in starts)
            pair = (itertools.chain(*both_ways(transform, x)) for x in squares)
            for point, numbers in enumerate(zip(*pair)):
                cell = target + (point * self.words + word) * columns + vector * WIDTH
                cell.store(self.arithmetic.word(numbers))

    def _write_transformed(self, panel: Int, first: Int, steps: Int, target: Pointer) -> None:
        k, columns = self.k, self.columns
        for step in k.range(0, steps):
            for lane in k.range(0, columns, WIDTH):
                cells = self.staged + step * self.taps * columns + lane
                square = load_square(cells, self.line or 3, columns, self.line > 0)
                results = both_ways(transforms_for(self.winograd, self.line or 3).filter, square)
                vector = (panel * columns + lane) // WIDTH
                self.scales.note(vector, first + step, list(itertools.chain(*square)))
                for streams in k.either(self.streams > 0):
                    cell, spacing = target + step * columns + lane, self.depth * columns
                    for weights in itertools.chain(*results, *square):
                        (cell.stream if streams else cell.store)(weights)
                        cell += spacing
