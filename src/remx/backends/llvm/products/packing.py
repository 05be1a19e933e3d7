"""Rearranges weights into panels: a few vectors of result columns, for each step of the sum."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from remx.backends import costs
from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Vector, transposed
from remx.backends.llvm.products.arithmetic import FLOAT32, INT16, Arithmetic
from remx.backends.llvm.products.phases import Phases
from remx.backends.llvm.products.small_codes import append_bytes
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

# Without it, the staged taps would compete for a few sets of the cache.
_SKEW = 16


def offsets_of(shape: Shape, strides: Strides, dtype: Any = np.int32) -> np.ndarray:
    """Each element's offset, in row-major order."""
    axes = [np.arange(dim) * stride for dim, stride in zip(shape, strides) if dim != 1]
    return functools.reduce(np.add.outer, axes or [np.arange(1)]).reshape(-1).astype(dtype)


def _points(winograd: int, sides: Shape) -> int:
    return winograd and math.prod(winograd + side - 1 for side in sides if side > 1)


def plain_places(winograd: int, sides: Shape) -> list[int]:
    """Where each plain tap lies among those packed for Winograd. They follow the transformed ones,
    but a 3x3 filter's corners come through the transform unchanged, and are not stored again."""
    points, side = _points(winograd, sides), winograd + 2
    corners = {0: 0, 2: side - 1, 6: points - side, 8: points - 1} if sides == (3, 3) else {}
    later = itertools.count(points)
    return [corners[tap] if tap in corners else next(later) for tap in range(math.prod(sides))]


def _all_taps(winograd: int, sides: Shape) -> int:
    return winograd and max(plain_places(winograd, sides)) + 1


@dataclass(frozen=True)
class Panels:
    """[matrix][panel][tap][depth][columns], with zeros in the columns beyond the last.

    Axes before the two named ones count matrices, and those after them are taps. For Winograd
    with outputs of `winograd` pixels a side, the taps are those of the transformed filter and
    then the plain ones, and the channels' scales follow; a volume's planes count as depth.
    In integers there are only the transformed taps. Phases count as depth, or if transposed as
    matrices.
    A step of depth is a word, which may hold several numbers. If the arithmetic shifts, or zeros
    may be skipped, the sums for data of zeros follow, negated, as [matrix][panel][columns].
    With `also_bytes`, what `small_codes` needs follows instead.
    """

    shape: Shape
    column_axis: int
    depth_axis: int
    columns: int
    flipped: bool = False
    winograd: int = 0
    arithmetic: Arithmetic = FLOAT32
    for_skipping: bool = False
    phases: Phases | None = None
    also_bytes: bool = False

    takes_any_strides: ClassVar[bool] = True

    @property
    def _matrix_axes(self) -> slice:
        return slice(min(self.column_axis, self.depth_axis))

    @property
    def _sides(self) -> Shape:
        """Of Winograd's filter."""
        if self.phases:
            return self.phases.sides[-2:]
        taps = self.winograd and math.prod(self.shape[2:])
        return (1, taps) if taps in LINE_TAPS else self.shape[-2:] if taps else ()

    @property
    def _has_planes(self) -> bool:
        return self.winograd > 0 and self._sides[0] > 1 and not self.phases

    @property
    def _tap_axes(self) -> slice:
        first = max(self.column_axis, self.depth_axis) + 1
        return slice(-2 if self._has_planes else first, None)

    @property
    def _planes(self) -> int:
        return math.prod(self.shape[2:-2]) if self._has_planes else 1

    @property
    def _has_zero_sums(self) -> bool:
        return self.arithmetic.shifts or self.for_skipping

    @property
    def count(self) -> int:
        return ceil_div(self.shape[self.column_axis], self.columns)

    @property
    def _phased(self) -> tuple[int, int]:
        """How many panels there are for all the phases, and their depth."""
        apart, stacked = (self.phases.apart, self.phases.stacked) if self.phases else (1, 1)
        return apart * self.count, stacked * self.shape[self.depth_axis] * self._planes

    @property
    def nbytes(self) -> int:
        (count, depth), counted = self._phased, _points if self.arithmetic == INT16 else _all_taps
        taps = counted(self.winograd, self._sides) or math.prod(self.shape[self._tap_axes])
        panels = math.prod(self.shape[self._matrix_axes]) * count
        words = ceil_div(depth, self.arithmetic.per_word)
        scales = scales_size(words) if self.winograd else 0
        appended = 1 + words // 2 if self.also_bytes else self._has_zero_sums
        size = panels * (taps * words + appended) * self.columns + scales
        return self.arithmetic.dtype.itemsize * size

    def is_exact(self, type_: TensorType) -> bool:
        return type_.dtype == np.float32 and self.arithmetic == FLOAT32 and not self.phases

    def unpack(self, packed: np.ndarray, target: np.ndarray) -> None:
        batch, taps = self.shape[self._matrix_axes], math.prod(self.shape[self._tap_axes])
        depth = self.shape[self.depth_axis] * self._planes
        places = plain_places(self.winograd, self._sides) if self.winograd else range(taps)
        shape = math.prod(batch), self.count, max(places) + 1, depth, self.columns
        panels: np.ndarray = np.ndarray(shape, np.float32, packed)
        step = -1 if self.flipped else 1
        order = places[::step] if self.winograd else slice(None, None, step)
        columns = np.moveaxis(target, self.column_axis, 0)
        for number in range(self.count):
            own = columns[number * self.columns :][: self.columns]
            panel = panels[:, number][:, order, :, : len(own)]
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
        block = WIDTH * self.columns
        staging = len(taps) * block + _all_taps(self.winograd, self._sides) * (block + _SKEW)
        arguments = Arguments(
            staging=staging,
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
            phases=self.phases and (self.phases.taps(), self.phases.apart, self.phases.stacked),
            factors=factors,
            is_scaled=int(factors.size > 0),
            vectors=self.columns // WIDTH,
            has_zero_sums=int(self._has_zero_sums),
            streams=int(self.winograd > 0 and self.nbytes > costs.streamed_bytes()),
        )
        threads = jit.threads_for(type_.size)
        form = reading, self.winograd, self._sides, self.arithmetic, self.also_bytes
        notes = ScalesWriter.scratch_size(self._phased[1], self._phased[0] * self.columns)
        key = "pack", form, planes is None, self.phases is None
        return jit.kernel(
            f"pack:{reading}",
            jit.compiled(key, lambda: _Packer(arguments, *form).write()),
            [strides],
            [self],
            threads,
            arguments,
            scratch=self.arithmetic.dtype.itemsize
            * (threads * staging + notes * bool(self.winograd)),
        )


class _Packer(Writer):
    """Each task stages WIDTH steps of depth in cache, as [step][tap][columns], then writes them."""

    def __init__(
        self,
        arguments: Arguments,
        reading: str,
        winograd: int,
        sides: Shape,
        arithmetic: Arithmetic,
        also_bytes: bool,
    ) -> None:
        self.reading, self.winograd, self.arithmetic = reading, winograd, arithmetic
        self.sides, self.also_bytes = sides, also_bytes
        # Down a panel of narrow vectors, each row would give only one cache line.
        self.goes_across = reading == "adjacent" and WIDTH < 16
        k = Builder([arithmetic.dtype] * 2, arguments)
        super().__init__(k, k.arguments)
        self.columns = self.vectors * WIDTH
        self.words = ceil_div(self.depth, arithmetic.per_word)
        self.all_taps = _all_taps(winograd, sides)
        self.staged = k.scratch + k.thread * self.staging
        self.gathered = self.staged + self.taps * WIDTH * self.columns
        notes = k.scratch + k.threads * self.staging
        phases: Any = self.phases or (None, 1, 1)
        self.phase_taps, self.apart, self.stacked = phases
        self.all_panels, self.all_depth = self.panels * self.apart, self.depth * self.stacked
        self.scales = ScalesWriter(k, notes, self.all_depth, self.all_panels * self.vectors)

    def write(self) -> Builder:
        k, columns = self.k, self.columns
        points, is_guarded = _points(self.winograd, self.sides), self.arithmetic != INT16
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
            target = k.operands[1] + (number * (points or self.taps) * self.words + word) * columns
            if self.winograd and is_guarded:
                self._write_transformed(panel, first, steps)
            elif self.winograd:
                self._write_transformed_codes(steps, target)
            else:
                self._write_plain(steps, target)
        if self.winograd and is_guarded:
            k.fence()
            self.scales.write(
                self._transformed(self.all_panels),
                self.taps * self.width // self.stacked,
                self.sides,
            )
        elif self.also_bytes:
            k.barrier()
            append_bytes(k, k.operands[1], self.panels, self.words, columns)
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

    def _transformed(self, panel: Int) -> Pointer:
        return self.k.operands[1] + panel * self.all_taps * self.all_depth * self.columns

    def _write_transformed(self, panel: Int, first: Int, steps: Int) -> None:
        """They gather in cache first. Memory is slow to take a vector here and a vector there."""
        k, columns, side = self.k, self.columns, self.sides[1]
        for apart, stacked in k.cells([(0, self.apart), (0, self.stacked)]):
            own, channel = apart * self.panels + panel, stacked * self.depth + first
            for step, vector in k.cells([(0, steps), (0, self.vectors)]):
                cells = self.staged + step * self.taps * columns + vector * WIDTH
                taps, noted = self._filter(cells, apart + stacked)
                square = [taps[start : start + side] for start in range(0, len(taps), side)]
                results = both_ways(transforms_for(self.winograd, side).filter, square)
                self.scales.note(own * self.vectors + vector, channel + step, noted)
                cell = self.gathered + step * columns + vector * WIDTH
                plain = dict(zip(plain_places(self.winograd, self.sides), taps))
                for weights in (dict(enumerate(itertools.chain(*results))) | plain).values():
                    cell.store(weights)
                    cell += WIDTH * columns + _SKEW
            target = self._transformed(own) + channel * columns
            for streams in k.either(self.streams > 0):
                for tap, lane in k.cells([(0, self.all_taps), (0, steps * self.vectors)]):
                    weights = (
                        self.gathered + tap * (WIDTH * columns + _SKEW) + lane * WIDTH
                    ).load()
                    cell = target + tap * self.all_depth * columns + lane * WIDTH
                    (cell.stream if streams else cell.store)(weights)

    def _filter(self, cells: Pointer, phase: Int) -> tuple[list[Vector], list[Vector]]:
        """Its taps, and those that the guard notes. A missing one is zero, so a stacked channel that
        lacks one supports no window. A transposed phase's windows are taken as shorter instead."""
        count = math.prod(self.sides)
        if self.phase_taps is None:
            taps = [(cells + tap * self.columns).load() for tap in range(count)]
            return taps, taps
        numbers = [(self.phase_taps + phase * count + i).load_int32() for i in range(count)]
        loaded = [(cells + (n < 0).choose(numbers[0], n) * self.columns).load() for n in numbers]
        taps = [(n < 0).choose(0, x) for n, x in zip(numbers, loaded)]
        return taps, [(self.apart > 1).choose(*pair) for pair in zip(loaded, taps)]
