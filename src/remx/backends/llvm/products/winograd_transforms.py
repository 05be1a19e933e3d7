"""The transforms of Winograd's F(m, r), along one axis, on anything that has arithmetic.

They evaluate at 0, at pairs of opposite points, and at infinity. Filters of two taps have points of
their own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Line = Sequence[Any]
# By the number of taps, one of each pair for F(4, taps). These amplify rounding errors least: 3, 6
# and 13 times along each axis. For three taps the usual 1 and 2 would do so twice as much.
_POINTS = {3: (0.5**0.5, 2**0.5), 5: (0.5, 1, 2), 7: (0.375, 0.875, 1.25, 2)}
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


class SmallTransforms:
    """F(2, 3) evaluates at 0, 1, -1 and infinity."""

    def data(self, d: Line) -> Line:
        return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]

    def filter(self, g: Line) -> Line:
        ends = g[0] + g[2]
        return g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]

    def result(self, m: Line) -> Line:
        return m[0] + (m[1] + m[2]), (m[1] - m[2]) + m[3]

    def result_adjoint(self, y: Line) -> Line:
        return y[0], y[0] + y[1], y[0] - y[1], y[1]

    def filter_adjoint(self, u: Line) -> Line:
        total, difference = u[1] + u[2], u[1] - u[2]
        return u[0] + total * 0.5, difference * 0.5, total * 0.5 + u[3]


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
    """It starts from a term that needs no multiplication, so that each other is a multiply-add."""
    pairs = sorted(zip(values, np.array(weights, np.float32)), key=lambda pair: pair[1] != 1)
    first, *others = (x if weight == 1 else x * float(weight) for x, weight in pairs)
    return sum(others, first)


def _with_roots(points: Sequence[float]) -> np.ndarray:
    """The rising coefficients of the polynomial in x * x that is zero at these pairs."""
    return np.poly(np.square(points))[::-1]


def _parts(values: Line) -> list[tuple[Any, Any]]:
    """The sum and the difference of each pair's values."""
    return [(a + b, a - b) for a, b in zip(values[1::2], values[2::2])]


def _at_pair(even: Any, odd: Any, point: float) -> list[Any]:
    return [_weighted((odd, even), (sign * point, 1)) for sign in (1, -1)]


class LongTransforms:
    """F(4, taps). A pair of points shares the sums over the even and the odd positions.

    An even number of taps has the points of the next odd one, but for infinity.
    """

    def __init__(self, taps: int) -> None:
        self.points, self.is_odd = _POINTS[taps | 1], taps % 2 == 1
        self.all = _with_roots(self.points)
        self.others = [_with_roots([q for q in self.points if q != p]) for p in self.points]
        # [pair][tap]
        self.factors = [
            point ** np.arange(taps) / (2 * point**2 * np.polyval(others[::-1], point**2))
            for point, others in zip(self.points, self.others)
        ]

    def data(self, d: Line) -> Line:
        middle = []
        for point, others in zip(self.points, self.others):
            middle += _at_pair(_weighted(d[2::2], others), _weighted(d[1::2], others), point)
        last = [_weighted(d[1::2], self.all)] if self.is_odd else []
        return _weighted(d[::2], self.all), *middle, *last

    def filter(self, g: Line) -> Line:
        middle = []
        for factors in self.factors:
            even, odd = _weighted(g[::2], factors[::2]), _weighted(g[1::2], factors[1::2])
            middle += [even + odd, even - odd]
        return g[0] * float(1 / self.all[0]), *middle, *([g[-1]] if self.is_odd else [])

    def _gathered(self, values: Line, first: float, factors: Any) -> Line:
        """`factors` is [pair][result]. The value at 0 goes to the first, and infinity's to the last."""
        parts, count = _parts(values), len(factors[0])
        terms = [[(x[i % 2], own[i]) for x, own in zip(parts, factors)] for i in range(count)]
        terms[0].append((values[0], first))
        terms[-1] += [(values[-1], 1)] * self.is_odd
        return [_weighted(*zip(*own)) for own in terms]

    def result(self, m: Line) -> Line:
        return self._gathered(m, 1, np.power.outer(self.points, range(4)))

    def result_adjoint(self, y: Line) -> Line:
        middle = []
        for point in self.points:
            even, odd = (_weighted(y[i::2], (1, point**2)) for i in (0, 1))
            middle += _at_pair(even, odd, point)
        return y[0], *middle, *([y[3]] if self.is_odd else [])

    def filter_adjoint(self, u: Line) -> Line:
        return self._gathered(u, 1 / self.all[0], self.factors)


def transforms_for(outputs: int, taps: int) -> Any:
    if taps == 2:
        return ShortTransforms(outputs)
    return SmallTransforms() if outputs == 2 else LongTransforms(taps)
