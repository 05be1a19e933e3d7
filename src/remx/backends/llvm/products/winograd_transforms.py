"""The transforms of Winograd's F(m, r), along one axis, on anything that has arithmetic.

They evaluate at 0, at pairs of opposite points, and at infinity. F(2, 3) has the pair 1 and -1, and
F(4, 3) also 2 and -2. Filters of two taps have points of their own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Line = Sequence[Any]
# By the number of taps, one of each pair for F(4, taps). These amplify rounding errors least: 6 and
# 13 times, where F(4, 3) along two axes does so 31 times.
_POINTS = {5: (0.5, 1, 2), 7: (0.375, 0.875, 1.25, 2)}
LINE_TAPS = 2, 3, 4, 5, 6, 7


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


class ShortTransforms:
    """F(2, 2) evaluates at 0, 1 and infinity, and F(4, 2) also at -1 and 2."""

    def __init__(self, outputs: int) -> None:
        self.small = outputs == 2

    def data(self, d: Line) -> Line:
        if self.small:
            return d[0] - d[1], d[1], d[2] - d[1]
        odd, near = d[3] - d[1], d[3] - d[2]
        return (
            (d[0] - d[2]) * 2 + odd,
            near - d[1] * 2,
            (d[1] - d[2]) * 2 + near,
            odd,
            d[4] - d[2] - odd * 2,
        )

    def filter(self, g: Line) -> Line:
        total = g[0] + g[1]
        if self.small:
            return g[0], total, g[1]
        return g[0] * 0.5, total * -0.5, (g[1] - g[0]) * (1 / 6), (total + g[1]) * (1 / 6), g[1]

    def result(self, m: Line) -> Line:
        if self.small:
            return m[0] + m[1], m[1] + m[2]
        total, difference = m[1] + m[2], m[1] - m[2]
        return (
            m[0] + total + m[3],
            difference + m[3] * 2,
            total + m[3] * 4,
            difference + m[3] * 8 + m[4],
        )

    def result_adjoint(self, y: Line) -> Line:
        if self.small:
            return y[0], y[0] + y[1], y[1]
        even, odd = y[0] + y[2], y[1] + y[3]
        return y[0], even + odd, even - odd, y[0] + y[2] * 4 + (y[1] + y[3] * 4) * 2, y[3]

    def filter_adjoint(self, u: Line) -> Line:
        if self.small:
            return u[0] + u[1], u[1] + u[2]
        shared = u[3] * (1 / 6) - u[1] * 0.5
        return shared + u[0] * 0.5 - u[2] * (1 / 6), shared + (u[2] + u[3]) * (1 / 6) + u[4]


def _weighted(values: Line, weights: Any) -> Any:
    terms = [x if weight == 1 else x * float(weight) for x, weight in zip(values, weights)]
    return sum(reversed(terms[:-1]), terms[-1])


def _with_roots(points: Sequence[float]) -> np.ndarray:
    """The rising coefficients of the polynomial in x * x that is zero at these pairs."""
    return np.poly(np.square(points))[::-1]


class LongTransforms:
    """F(4, taps). A pair of points shares the sums over the even and the odd positions.

    An even number of taps has the points of the next odd one, but for infinity.
    """

    def __init__(self, taps: int) -> None:
        self.points, self.is_odd = _POINTS[taps | 1], taps % 2 == 1
        self.all = _with_roots(self.points)
        self.others = [_with_roots([q for q in self.points if q != p]) for p in self.points]

    def data(self, d: Line) -> Line:
        middle = []
        for point, others in zip(self.points, self.others):
            even, odd = _weighted(d[2::2], others), _weighted(d[1::2], others)
            middle += [_weighted((odd, even), (sign * point, 1)) for sign in (1, -1)]
        last = [_weighted(d[1::2], self.all)] if self.is_odd else []
        return _weighted(d[::2], self.all), *middle, *last

    def filter(self, g: Line) -> Line:
        middle = []
        for point, others in zip(self.points, self.others):
            powers = point ** np.arange(len(g)) / (
                2 * point**2 * np.polyval(others[::-1], point**2)
            )
            even, odd = _weighted(g[::2], powers[::2]), _weighted(g[1::2], powers[1::2])
            middle += [even + odd, even - odd]
        return g[0] * float(1 / self.all[0]), *middle, *([g[-1]] if self.is_odd else [])

    def result(self, m: Line) -> Line:
        pairs = [(a + b, a - b) for a, b in zip(m[1::2], m[2::2])]
        y = [_weighted([x[i % 2] for x in pairs], np.power(self.points, i)) for i in range(4)]
        return y[0] + m[0], y[1], y[2], y[3] + m[-1] if self.is_odd else y[3]


def transforms_for(outputs: int, taps: int) -> Any:
    if taps > 3:
        return LongTransforms(taps)
    return Transforms(outputs) if taps == 3 else ShortTransforms(outputs)
