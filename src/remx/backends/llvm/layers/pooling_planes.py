"""Max pooling over row-major data and its gradient, with a plane in each lane of a vector.

It suits short lines. Small planes are transposed in cache. Otherwise the cells are gathered, which
is slow, but reads only those of the windows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, ravel
from remx.backends.llvm.language.lanes import beats, greater
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Vector, transposed
from remx.backends.llvm.layers.pooling_lines import window_bounds
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.core.types import TensorType
from remx.ops.primitives.pooling import MaxPool, MaxPoolGradient


def _searching_cycles(op: Any, data: TensorType) -> tuple[float, float]:
    """For each plane, if it is gathered and if it is transposed."""
    size, count, cells = typical(tuple(map(math.prod, op.windows[:3])))
    if WIDTH * size * data.dtype.itemsize > costs.chunk_bytes():
        return 1.2 * count * cells, math.inf
    transposing = 0.5 * costs.transposing_cycles(WIDTH, max(size, WIDTH)) / WIDTH
    return 1.2 * count * cells, transposing + count * (3 * cells + 12) / WIDTH


def cycles(op: Any, data: TensorType) -> float:
    """In the unit of `pooling_lines.cycles`, which counts float64 as float32."""
    cells, size = math.prod(op.windows.kernel), math.prod(op.windows.sizes)
    if not isinstance(op, MaxPool | MaxPoolGradient) or cells > LONGEST_SUM or size >= 1 << 26:
        return math.inf
    planes, count = typical((math.prod(data.shape[:2]), math.prod(op.windows.counts)))
    each = min(_searching_cycles(op, data)) + 4 * count
    if isinstance(op, MaxPoolGradient):
        each = 1.3 * each + typical(size) / 4
    return ceil_div(planes, WIDTH) * WIDTH * each * 4 / data.dtype.itemsize


def pool(op: Any, data: TensorType, slots: Sequence[Slot]) -> Kernel:
    routes, windows = isinstance(op, MaxPoolGradient), op.windows
    gathering, transposing = _searching_cycles(op, data)
    transposes = transposing < gathering
    vectors = 1 + transposes * ceil_div(math.prod(windows.sizes), WIDTH) * WIDTH
    arguments = Arguments(planes=math.prod(data.shape[:2]), vectors=vectors, **windows._asdict())
    form = routes, transposes, data.dtype
    key = "pool planes", len(data.shape), form
    code = jit.compiled(key, lambda: _Writer(*form, arguments).write())
    *inputs, output = (row_major(slot.type.shape) for slot in slots)
    name, threads = f"pooling:max{' gradient' * routes} across planes", jit.threads_for(data.size)
    scratch = data.dtype.itemsize * WIDTH * vectors * threads
    return jit.kernel(name, code, inputs, [output], threads, arguments, scratch=scratch)


class _Writer(Writer):
    def __init__(self, routes: bool, transposes: bool, dtype: DType, arguments: Arguments) -> None:
        k = Builder([dtype] * (2 + routes), arguments)
        super().__init__(k, k.arguments)
        self.routes, self.transposes = routes, transposes
        self.size, self.count = (k.integer(math.prod(dims)) for dims in (self.sizes, self.counts))
        # A vector, from which each plane takes its own lane.
        self.found = k.scratch + k.thread * self.vectors * WIDTH

    def write(self) -> Builder:
        k = self.k
        for vector in k.range(*k.share(ceil_div(self.planes, WIDTH))):
            first, stop = vector * WIDTH, (vector * WIDTH + WIDTH).min(self.planes)
            if self.routes:
                for cell, mask in k.vectors(first * self.size, stop * self.size, ragged=True):
                    (k.operands[2] + cell).store(k.vector(0), mask)
            read = self._reader(first, stop)
            for window in k.positions(self.counts, 0, self.count):
                self._search(read, window)
                for plane in k.range(first, stop):
                    place = plane * self.count + ravel(window, self.counts)
                    self._deliver(plane, plane - first, place)
        return k

    def _reader(self, first: Int, stop: Int) -> Callable[[Int], Vector]:
        """What gives one cell of these planes. Lanes beyond the last plane repeat the first."""
        k, data = self.k, self.k.operands[self.routes] + first * self.size
        if not self.transposes:
            lanes = k.first_lanes(stop - first).choose(k.lane_numbers(), 0)
            offsets = lanes * self.size.in_all_lanes()
            return lambda place: (data + place).gather(offsets, Mask.of(k, True))
        cells = self.found + WIDTH
        planes = [data + (first + i < stop).choose(i, 0) * self.size for i in range(WIDTH)]
        for start in k.range(0, self.size, WIDTH):
            mask = k.first_lanes(self.size - start)
            for i, vector in enumerate(transposed([(x + start).load(mask) for x in planes])):
                (cells + (start + i) * WIDTH).store(vector)
        return lambda place: (cells + place * WIDTH).load()

    def _search(self, read: Callable[[Int], Vector], window: Sequence[Int]) -> None:
        """Finds the maxima; or for the gradient, where the first of each lies in its plane."""
        k, bounds = self.k, window_bounds(self, window)
        corner = ravel([start for start, _ in bounds], self.sizes)
        best = k.variable(k.vector(-math.inf))
        winner = k.variable(corner.in_all_lanes().to(k.real.BITS))
        for cell in k.cells(bounds):
            place = ravel(cell, self.sizes)
            old, new = best.value, read(place)
            best.value = greater(old, new)
            winner.value = beats(new, old).choose(
                place.in_all_lanes().to(k.real.BITS), winner.value
            )
        self.found.store((winner if self.routes else best).value)

    def _deliver(self, plane: Int, lane: Int, place: Int) -> None:
        k, own = self.k, self.k.numbers(self.found) + lane
        if self.routes:
            cell = k.operands[2] + plane * self.size + own.load_int32()
            cell.store_first(cell.broadcast() + (k.operands[0] + place).broadcast())
        else:
            (k.operands[1] + place).store_first(own.broadcast())
