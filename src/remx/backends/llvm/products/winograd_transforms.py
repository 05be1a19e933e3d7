"""The transforms of Winograd's F(2, 3) and F(4, 3), along one axis, on anything that has arithmetic.

They evaluate at 0, 1, -1 and infinity, and for F(4, 3) also at 2 and -2.
"""

from collections.abc import Callable, Sequence
from typing import Any

Line = Sequence[Any]


def load_square(start: Any, side: int, step: Any, is_line: bool = False) -> list[Line]:
    """Vectors that lie `step` apart, row after row."""
    rows = range(1 if is_line else side)
    return [[(start + (y * side + x) * step).load() for x in range(side)] for y in rows]


def both_ways(transform: Callable[[Line], Line], square: Sequence[Line]) -> list[Line]:
    """Applies a transform down the columns of a square, and then along its rows.

    A line is a square of one row, and is only transformed along that.
    """
    columns = [transform(column) if len(square) > 1 else column for column in zip(*square)]
    return [transform(row) for row in zip(*columns)]


class Transforms:
    def __init__(self, outputs: int) -> None:
        self.small = outputs == 2

    def data(self, d: Line) -> Line:
        if self.small:
            return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]
        even, odd = d[4] - d[2] * 4, d[3] - d[1] * 4
        far_even, far_odd = d[4] - d[2], d[3] - d[1]
        return (
            (d[0] - d[2]) * 4 + far_even,
            even + odd,
            even - odd,
            far_even + far_odd * 2,
            far_even - far_odd * 2,
            d[5] - d[3] - far_odd * 4,
        )

    def filter(self, g: Line) -> Line:
        ends = g[0] + g[2]
        if self.small:
            return g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]
        far = g[0] * (1 / 24) + g[2] * (1 / 6)
        return (
            g[0] * 0.25,
            (ends + g[1]) * (-1 / 6),
            (ends - g[1]) * (-1 / 6),
            far + g[1] * (1 / 12),
            far - g[1] * (1 / 12),
            g[2],
        )

    def result(self, m: Line) -> Line:
        total, difference = m[1] + m[2], m[1] - m[2]
        if self.small:
            return m[0] + total, difference + m[3]
        far_total, far_difference = m[3] + m[4], m[3] - m[4]
        return (
            m[0] + total + far_total,
            difference + far_difference * 2,
            total + far_total * 4,
            difference + far_difference * 8 + m[5],
        )

    def result_adjoint(self, y: Line) -> Line:
        if self.small:
            return y[0], y[0] + y[1], y[0] - y[1], y[1]
        even, odd = y[0] + y[2], y[1] + y[3]
        far_even, far_odd = y[0] + y[2] * 4, y[1] + y[3] * 4
        return y[0], even + odd, even - odd, far_even + far_odd * 2, far_even - far_odd * 2, y[3]

    def filter_adjoint(self, u: Line) -> Line:
        total, difference = u[1] + u[2], u[1] - u[2]
        if self.small:
            return u[0] + total * 0.5, difference * 0.5, total * 0.5 + u[3]
        far_total, far_difference = u[3] + u[4], u[3] - u[4]
        return (
            u[0] * 0.25 - total * (1 / 6) + far_total * (1 / 24),
            far_difference * (1 / 12) - difference * (1 / 6),
            (far_total - total) * (1 / 6) + u[5],
        )
