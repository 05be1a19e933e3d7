"""Splits a strided filter into short ones of stride 1, for Winograd's kernels.

A phase has the taps that lie whole strides apart. In a convolution the data's phases are stacked
as channels. In a transposed one, each phase gives the results that lie whole strides apart.
"""

import math
from typing import NamedTuple

import numpy as np

from remx.backends.llvm.language.builder import ceil_div
from remx.graph.attributes import Ints
from remx.ops.primitives.windows import Windows


def _over_image(windows: Windows) -> Windows:
    """A line is an image of one row."""
    return Windows(*zip(*[(1, 1, 1, 1, 1, 0), *zip(*windows)][-2:]))


class Phases(NamedTuple):
    kernel: Ints
    strides: Ints
    transposed: bool

    @property
    def number(self) -> int:
        return math.prod(self.strides)

    @property
    def stacked(self) -> int:
        """How many times more channels there are."""
        return 1 if self.transposed else self.number

    @property
    def apart(self) -> int:
        """How many convolutions there are."""
        return self.number if self.transposed else 1

    @property
    def sides(self) -> Ints:
        """Of the longest phase."""
        return tuple(map(ceil_div, self.kernel, self.strides))

    @property
    def is_ragged(self) -> bool:
        """Whether some phases lack their last row or column of taps."""
        return math.prod(self.sides) * self.number > math.prod(self.kernel)

    def windows(self, windows: Windows) -> Windows:
        """Of stride 1: over the stack, or those of a phase but for their padding."""
        sizes, counts, *_ = _over_image(windows)
        if self.transposed:
            ends = counts, tuple(map(ceil_div, sizes, self.strides))
        else:
            ends = tuple(count + side - 1 for count, side in zip(counts, self.sides)), counts
        return Windows(*ends, self.sides, (1, 1), (1, 1), (0, 0))

    def taps(self) -> np.ndarray:
        """[phase][its tap]: the number of the filter's tap, or -1 if there is none."""
        numbers, (down, across) = np.arange(math.prod(self.kernel)), self.strides
        taps = np.full((down, across, *self.sides), -1, np.int32)
        for y, x in np.ndindex(down, across):
            own = numbers.reshape(self.kernel)[y::down, x::across]
            taps[y, x, : len(own), : len(own[0])] = np.flip(own) if self.transposed else own
        return taps.reshape(self.number, -1)

    def places(self, before: Ints) -> np.ndarray:
        """[transposed phase]: the sheet of the result that it gives, and its top and left padding."""
        phases, strides = np.array(list(np.ndindex(self.strides))), np.array(self.strides)
        shifts, sheets = divmod(phases - (0, *before)[-2:], strides)
        padding = ceil_div(self.kernel - phases, strides) - 1 + shifts
        return np.column_stack([sheets @ (strides[1], 1), padding]).astype(np.int64)


def phases_of(windows: Windows, transposed: bool) -> Phases | None:
    """None unless they are squares or lines of two or three taps."""
    if len(windows.kernel) > 2 or max(windows.strides) == 1 or max(windows.dilations) > 1:
        return None
    image = _over_image(windows)
    phases = Phases(image.kernel, image.strides, transposed)
    rows, taps = phases.sides
    is_line = all(ends[0] == 1 for ends in image[2:4]) and image.sizes[0] == image.counts[0]
    # A window of one tap has too small a share of its tile for the guard.
    least = 3 if transposed and phases.is_ragged else 2
    return phases if least <= taps <= 3 and (rows == taps or is_line) else None
