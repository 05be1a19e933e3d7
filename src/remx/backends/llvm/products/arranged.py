"""Packs weights for an Arrangement."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import WIDTH, Words, transposed
from remx.backends.llvm.products.arrangements import NO_WEIGHT, Arrangement, Groups
from remx.backends.llvm.products.packing import offsets_of
from remx.core.dtypes import DType
from remx.core.layout import Strides
from remx.core.types import TensorType

# So many steps ahead, the weights are asked for.
_AHEAD = 8


@dataclass(frozen=True)
class Arranged:
    """[panel][tap][step][lane], with the taps of each axis in the given order.

    Without any orders, every tap counts as a filter of its own.
    """

    arrangement: Arrangement
    groups: Groups
    transposed: bool
    tap_orders: tuple[tuple[int, ...], ...]
    dtype: DType

    takes_any_strides: ClassVar[bool] = True

    @property
    def nbytes(self) -> int:
        shape = self.arrangement.packed_shape(self.groups)
        return self.dtype.itemsize * math.prod(shape) * math.prod(map(len, self.tap_orders))

    def converter(self, type_: TensorType, strides: Strides) -> Kernel:
        first, second, *others = map(int, strides)
        if self.transposed:
            by_group = self.groups.channels * first, first, second
        else:
            by_group = self.groups.filters * first, second, first
        taps = np.ravel(sum(np.ix_(*map(np.multiply, self.tap_orders, others))))
        panels, steps, lanes = self.arrangement.packed_shape(self.groups)
        shape = type_.shape[self.transposed], *type_.shape[2 + len(self.tap_orders) :]
        filters = offsets_of(shape, (by_group[2], *others))
        offsets = self.arrangement.offsets(self.groups, by_group, filters)
        if len(taps) == 1 == by_group[1]:  # to the layout, steps are as good as taps
            taps, steps = np.arange(steps), 1
        if ((np.diff(offsets) == 1) | (offsets[:, 1:] == NO_WEIGHT)).all():
            reading = "adjacent"
        else:
            in_runs = np.array_equal(np.sort(taps), np.arange(len(taps)))
            reading = "transposing" if in_runs else "gathering"
        arguments = Arguments(
            lane_offsets=np.pad(offsets.ravel(), (0, WIDTH)).astype(np.int32),
            # Each packed tap's offset; or, for transposing, the packed tap at each offset.
            tap_table=(np.argsort(taps) if reading == "transposing" else taps).astype(np.int32),
            panels=panels,
            taps=len(taps),
            steps=steps,
            lanes=lanes,
            down=by_group[1],
        )
        form = reading, self.dtype
        code = jit.compiled(("arrange", *form), lambda: _write(arguments, *form))
        threads = jit.threads_for(type_.size)
        return jit.kernel(f"pack:{reading}", code, [strides], [self], threads, arguments)


def _write(arguments: Arguments, reading: str, dtype: DType) -> Builder:
    k = Builder([dtype, dtype], arguments)
    given = k.read(k.arguments)
    dims, tap_size = [given.panels, given.steps], given.steps * given.lanes
    for panel, step in k.positions(dims, *k.share(math.prod(dims))):
        for lane, mask in k.vectors(0, given.lanes, ragged=True):
            entries = given.lane_offsets + panel * given.lanes + lane
            offsets, source = entries.load(kind=Words), k.operands[0] + step * given.down
            exists = ~offsets.equals(NO_WEIGHT) & k.first_lanes(given.lanes - lane)
            target = k.operands[1] + panel * given.taps * tap_size + step * given.lanes + lane
            if reading == "adjacent":
                (source + _AHEAD * given.down + entries.load_int32()).prefetch(level=2)
            if reading != "transposing":
                for tap in k.range(0, given.taps):
                    start = source + (given.tap_table + tap).load_int32()
                    if reading == "adjacent":
                        vector = (start + entries.load_int32()).load(exists)
                    else:
                        vector = start.gather(offsets, exists)
                    (target + tap * tap_size).store(vector, mask)
                continue
            for first in k.range(0, given.taps, WIDTH):
                starts = [(entries + i).load_int32() for i in range(WIDTH)]
                starts = [start.equals(NO_WEIGHT).choose(0, start) for start in starts]
                present = k.first_lanes(given.taps - first)
                rows = [(source + start + first).load(present) for start in starts]
                for start in starts:
                    (source + start + first + _AHEAD * given.down).prefetch(level=2)
                for i, vector in enumerate(transposed(rows)):
                    with k.when(first + i < given.taps):
                        tap = (given.tap_table + first + i).load_int32()
                        (target + tap * tap_size).store(exists.choose(vector, 0), mask)
    return k
