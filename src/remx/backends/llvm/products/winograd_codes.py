"""Winograd's transforms for 8-bit codes, in integers. They are exact, and so need no guard.

Transformed data and weights fit in 16 bits. Their sums may wrap around in 32, but the results do not.
F(4, 3) has the points 0, 1, -1, -2, 1/2 and infinity. With those its fractions have a single 2 in their
denominators, so undoing them costs only one bit for each axis.
"""

from collections.abc import Sequence
from typing import Any

from remx.backends.llvm.language.narrow import Halves
from remx.backends.llvm.language.values import (
    WIDTH,
    Int,
    Lanes,
    Mask,
    Pointer,
    Vector,
    Words,
    converted,
)
from remx.backends.llvm.products.arithmetic import INT16, Shorts
from remx.backends.llvm.products.winograd_transforms import Line, SmallTransforms

# Four times a sum over this many channels of the largest codes fits in 32 bits.
MOST_CODED_CHANNELS = 2**29 // (9 * 255 * 128)


class _BytePairs(Lanes):
    TYPE = f"<{2 * WIDTH} x i8>"


def load_pairs(pixels: Sequence[Sequence[Pointer]], pair: Int, mask: Mask | None) -> list[Line]:
    """Two channels to a word."""

    def load(pixel: Any) -> Shorts:
        bits = Pointer.load(pixel + 2 * pair, mask, Halves if pixel.BYTES == 1 else Words)
        if pixel.BYTES == 1:
            return converted(pixel.EXTENSION, bits.reinterpret(_BytePairs), Shorts)
        return bits.reinterpret(Shorts)

    return [list(map(load, row)) for row in pixels]


class CodeTransforms(SmallTransforms):
    """The filter is made whole by a factor along each axis: 2 for F(2, 3), and 30 for F(4, 3)."""

    def __init__(self, outputs: int) -> None:
        self.small = outputs == 2

    def data(self, d: Line) -> Line:
        if self.small:
            return super().data(d)
        even, odd = d[4] - d[2], d[3] - d[1]
        return (
            (d[0] - d[2] + even) * 2 + odd * 3,
            (even + odd) * 2 + (d[3] + d[2]) * 3,
            (even - odd) * 2 + (d[3] - d[2]) * 3,
            even * 2 - odd,
            even + odd * 2,
            (d[5] - d[3] - odd) * 2 + even * 3,
        )

    def filter(self, g: Line) -> Line:
        if self.small:
            return [x * 2 for x in super().filter(g)]
        ends, far = g[0] + g[2], (g[0] - g[1] * 2 + g[2] * 4, g[0] * -4 - g[1] * 2 - g[2])
        return g[0] * 15, (g[1] + ends) * 5, (g[1] - ends) * 5, *far, g[2] * 15

    def result(self, m: Line) -> Line:
        if self.small:
            return super().result(m)
        total, difference = m[1] + m[2], m[1] - m[2]
        return (
            m[0] + total + m[3] + m[4] * 8,
            difference - m[3] * 2 + m[4] * 4,
            total + m[3] * 4 + m[4] * 2,
            difference - m[3] * 8 + m[4] + m[5],
        )

    def unscaled(self, result: Words) -> Vector:
        """An odd factor has an inverse among integers that wrap around."""
        quadruple = result if self.small else result * pow(15**2, -1, 2**32)
        return INT16.result(quadruple.shift_signed(2).reinterpret(Vector))
