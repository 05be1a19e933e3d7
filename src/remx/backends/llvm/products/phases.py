"""Splits a strided or a long filter into short ones of stride 1, for Winograd's kernels.

A phase has a few taps that lie whole strides apart. In a convolution the data's phases are stacked
as channels, and so are the planes of a volume's window. In a transposed one, each phase gives the
results that lie whole strides apart.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from remx.backends.llvm.language.builder import ceil_div
from remx.graph.attributes import Ints
from remx.ops.primitives.windows import Windows


def over_image(windows: Windows) -> Windows:
    """A line is an image of one row."""
    return Windows(*zip((1, 1, 1, 1, 1, 0), *zip(*windows))) if len(windows.kernel) < 2 else windows


class Phases(NamedTuple):
    kernel: Ints
    strides: Ints
    # Of the longest phase.
    sides: Ints
    transposed: bool

    def corners(self) -> np.ndarray:
        """[phase]: its first tap's place in the filter."""
        along = [
            [tap for tap in range(kernel) if tap // stride % side == 0]
            for kernel, stride, side in zip(self.kernel, self.strides, self.sides)
        ]
        return np.array(list(itertools.product(*along)), np.int64)

    @property
    def number(self) -> int:
        return len(self.corners())

    @property
    def stacked(self) -> int:
        """How many times more channels there are."""
        return 1 if self.transposed else self.number

    @property
    def apart(self) -> int:
        """How many convolutions there are."""
        return self.number if self.transposed else 1

    @property
    def complete(self) -> int:
        """How many phases have all their taps."""
        return int((self.taps() >= 0).all(1).sum())

    @property
    def is_ragged(self) -> bool:
        """Whether some phases lack their last rows or columns of taps."""
        return math.prod(self.sides) * self.number > math.prod(self.kernel)

    def windows(self, windows: Windows) -> Windows:
        """Of stride 1: over the stack, or those of a phase but for their padding."""
        (sizes, counts, *_), ones = over_image(windows), (1,) * len(self.sides)
        if self.transposed:
            ends = counts, tuple(map(ceil_div, sizes, self.strides))
        else:
            ends = tuple(count + side - 1 for count, side in zip(counts, self.sides)), counts
        return Windows(*ends, self.sides, ones, ones, (0,) * len(ones))

    def taps(self) -> np.ndarray:
        """[phase][its tap]: the number of the filter's tap, or -1 if there is none."""
        numbers = np.arange(math.prod(self.kernel)).reshape(self.kernel)
        taps = np.full((self.number, *self.sides), -1, np.int32)
        for phase, corner in zip(taps, self.corners()):
            spans = zip(corner, self.strides, self.sides)
            own = numbers[tuple(slice(i, i + step * side, step) for i, step, side in spans)]
            phase[tuple(map(slice, own.shape))] = np.flip(own) if self.transposed else own
        return taps.reshape(self.number, -1)

    def places(self, before: Ints) -> np.ndarray:
        """[transposed phase]: the sheet of the result that it gives, and its top and left padding."""
        phases, strides = self.corners(), np.array(self.strides)
        shifts, sheets = divmod(phases - (0, *before)[-2:], strides)
        padding = ceil_div(self.kernel - phases, strides) - 1 + shifts
        return np.column_stack([sheets @ (strides[1], 1), padding]).astype(np.int64)


def phases_of(windows: Windows, transposed: bool) -> list[Phases]:
    """The ways to split a filter into squares, or a line of taps into shorter ones."""
    if not 0 < len(windows.kernel) <= 3 - transposed or max(windows.dilations) > 1:
        return []
    image = over_image(windows)
    *planes, rows, taps = map(ceil_div, image.kernel, image.strides)
    is_line = all(x[0] == 1 for x in image[2:4]) and image.sizes[0] == image.counts[0]
    is_line = is_line and not planes
    longest = taps if is_line else min(rows, taps)
    options = [
        Phases(*image[2:4], (*[1] * len(planes), 1 if is_line else side, side), transposed)
        for side in range(2, min(longest, 4) + 1)
    ]
    if transposed:
        # A window of one tap has too small a share of its tile for the guard.
        whole = [x for x in options if x.sides == (rows, taps) and taps <= 3]
        return [x for x in whole if taps == 3 or not x.is_ragged]
    return [x for x in options if x.number > 1 or x.sides[-1] > 3]
