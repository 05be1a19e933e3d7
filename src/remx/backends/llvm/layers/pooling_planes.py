"""Max pooling over row-major data and its gradient, with a plane in each lane of a vector.

Gathering is slow, but only the windows' own cells are read. It suits few windows, and short lines.
"""

import math
from collections.abc import Sequence
from typing import Any

from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, ravel
from remx.backends.llvm.language.lanes import beats, greater
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Words
from remx.backends.llvm.layers.pooling_lines import window_bounds
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.core.types import TensorType
from remx.ops.primitives.pooling import MaxPool, MaxPoolGradient


def cycles(op: Any, data: TensorType) -> float:
    """In the unit of `pooling_lines.cycles`, which counts float64 as float32."""
    cells, size = math.prod(op.windows.kernel), math.prod(op.windows.sizes)
    if not isinstance(op, MaxPool | MaxPoolGradient) or cells > LONGEST_SUM or size >= 1 << 26:
        return math.inf
    planes, count, cells = typical((math.prod(data.shape[:2]), math.prod(op.windows.counts), cells))
    each = count * (1.2 * cells + 4)
    if isinstance(op, MaxPoolGradient):
        each = 1.3 * each + typical(size) / 4
    return ceil_div(planes, WIDTH) * WIDTH * each * 4 / data.dtype.itemsize


def pool(op: Any, data: TensorType, slots: Sequence[Slot]) -> Kernel:
    routes, windows = isinstance(op, MaxPoolGradient), op.windows
    arguments = Arguments(planes=math.prod(data.shape[:2]), **windows._asdict())
    form = routes, data.dtype
    key = "pool planes", len(data.shape), form
    code = jit.compiled(key, lambda: _Writer(*form, arguments).write())
    *inputs, output = (row_major(slot.type.shape) for slot in slots)
    name, threads = f"pooling:max{' gradient' * routes} across planes", jit.threads_for(data.size)
    return jit.kernel(name, code, inputs, [output], threads, arguments, scratch=8 * WIDTH * threads)


class _Writer(Writer):
    def __init__(self, routes: bool, dtype: DType, arguments: Arguments) -> None:
        k = Builder([dtype] * (2 + routes), arguments)
        super().__init__(k, k.arguments)
        self.routes = routes
        self.size, self.count = (k.integer(math.prod(dims)) for dims in (self.sizes, self.counts))
        # A vector, from which each plane takes its own lane.
        self.found = k.scratch.plus_bytes(8 * WIDTH * k.thread)

    def write(self) -> Builder:
        k = self.k
        for vector in k.range(*k.share(ceil_div(self.planes, WIDTH))):
            first, stop = vector * WIDTH, (vector * WIDTH + WIDTH).min(self.planes)
            if self.routes:
                for cell, mask in k.vectors(first * self.size, stop * self.size, ragged=True):
                    (k.operands[2] + cell).store(k.vector(0), mask)
            # Lanes beyond the last plane repeat the first.
            lanes = k.first_lanes(stop - first).choose(k.lane_numbers(), 0)
            offsets = lanes * self.size.in_all_lanes()
            for window in k.positions(self.counts, 0, self.count):
                self._search(first, offsets, window)
                for plane in k.range(first, stop):
                    place = plane * self.count + ravel(window, self.counts)
                    self._deliver(plane, plane - first, place)
        return k

    def _search(self, first: Int, offsets: Words, window: Sequence[Int]) -> None:
        """Finds the maxima; or for the gradient, where the first of each lies in its plane."""
        k, data = self.k, self.k.operands[self.routes] + first * self.size
        bounds = window_bounds(self, window)
        corner = ravel([start for start, _ in bounds], self.sizes)
        best = k.variable(k.vector(-math.inf))
        winner = k.variable(corner.in_all_lanes().to(k.real.BITS))
        for cell in k.cells(bounds):
            place = ravel(cell, self.sizes)
            old, new = best.value, (data + place).gather(offsets, Mask.of(k, True))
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
