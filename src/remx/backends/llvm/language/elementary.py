"""The rest of a formula's `m`: powers, and the trigonometric and hyperbolic functions.

Most give float32 results through float64, in which their plain formulas neither overflow nor
cancel. So they have no form for float64 itself.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from remx.backends.llvm.language.control import Function, outlined
from remx.backends.llvm.language.functions import SINC, VectorMath, polynomial
from remx.backends.llvm.language.values import Doubles, Mask, Vector, every_lane

# The bits of 1 / (2 pi) after the point. Any float32 times one piece of them is exact in float64.
_TURN, _PIECES, _PIECE_BITS = 0x145F306DC9C882A53F84EAFA3EA69BB81B6C52B3278872083FC, 7, 29


def _widely(function: Callable[..., Any]) -> Callable[..., Vector]:
    """Has a method of Doubles take and give Vectors."""

    @functools.wraps(function)
    def narrow(self: "ElementaryMath", *arguments: Any) -> Vector:
        if self.kind is Doubles:
            raise NotImplementedError
        wide = ElementaryMath(self.source, widened=True)
        return function(wide, *[self.vector(x).to(Doubles) for x in arguments]).to(Vector)

    return narrow


class ElementaryMath(VectorMath):
    """An operator whose formula needs a function that is not here is left to NumPy."""

    def copysign(self, x: Any, y: Any) -> Vector:
        return self.vector(x).intrinsic("copysign", y)

    def isnan(self, x: Vector) -> Mask:
        return x != x

    def isinf(self, x: Vector) -> Mask:
        return self.abs(x) == math.inf

    def isfinite(self, x: Vector) -> Mask:
        return self.abs(x) < math.inf

    def _has_sign(self, x: Vector) -> Mask:
        return self.copysign(1, x) < 0

    # --- powers ---

    def power(self, x: Any, y: Any) -> Vector:
        if self.kind is Doubles:
            raise NotImplementedError
        return outlined("power", _power, self.vector(x), self.vector(y))

    @_widely
    def _power_of_magnitude(self, x: Vector, y: Vector) -> Vector:
        return self.exp(y * self.log(self.abs(x)))

    @_widely
    def cbrt(self, x: Vector) -> Vector:
        return self.copysign(self.exp(self.log(self.abs(x)) * (1 / 3)), x)

    @_widely
    def hypot(self, x: Vector, y: Vector) -> Vector:
        return self.where(self.isinf(x) | self.isinf(y), math.inf, self.sqrt(x * x + y * y))

    @_widely
    def log2(self, x: Vector) -> Vector:
        return self.log(x) * (1 / math.log(2))

    @_widely
    def log10(self, x: Vector) -> Vector:
        return self.log(x) * (1 / math.log(10))

    # --- angles ---

    def _turns(self, x: Vector) -> Vector:
        """x / (2 pi) less a whole number, however large x is."""
        total: Any = 0
        for number in range(1, _PIECES + 1):
            piece = (_TURN >> (_PIECES - number) * _PIECE_BITS) % (1 << _PIECE_BITS)
            product = x * math.ldexp(piece, -number * _PIECE_BITS)
            total = product - self.rint(product) + total
        return total

    def _sine(self, turns: Vector) -> Vector:
        halves = self.rint(turns * 2)
        rest = turns * 2 - halves
        size = rest * polynomial(rest * rest, [math.pi * term for term in SINC])
        return self.where(self._is_odd(halves), -size, size)

    def _is_odd(self, x: Vector) -> Mask:
        return self.abs(x - self.trunc(x * 0.5) * 2) == 1

    @_widely
    def sin(self, x: Vector) -> Vector:
        return self.where(x == 0, x, self._sine(self._turns(x)))

    @_widely
    def cos(self, x: Vector) -> Vector:
        return self._sine(self._turns(x) + 0.25)

    @_widely
    def tan(self, x: Vector) -> Vector:
        turns = self._turns(x)
        return self.where(x == 0, x, self._sine(turns) / self._sine(turns + 0.25))

    def arctan2(self, y: Any, x: Any) -> Vector:
        y, x = self.vector(y), self.vector(x)
        rise, run = self.abs(y), self.abs(x)
        is_steep = rise > run
        slope = self.where(is_steep, run, rise) / self.where(is_steep, rise, run)
        slope = self.where(rise == run, self.sign(run), slope)  # two zeros, or two infinities
        # Turned back by an eighth if need be, the angle is small enough for its series.
        is_turned = slope > math.tan(math.pi / 8)
        slope = self.where(is_turned, (slope - 1) / (slope + 1), slope)
        terms = [(-1) ** n / (2 * n + 1) for n in range(self.format.fraction_bits * 2 // 5)]
        angle = slope * polynomial(slope * slope, terms) + self.where(is_turned, math.pi / 4, 0)
        angle = self.where(is_steep, math.pi / 2 - angle, angle)
        return self.copysign(self.where(self._has_sign(x), math.pi - angle, angle), y)

    def arctan(self, x: Vector) -> Vector:
        return self.arctan2(x, 1)

    def arcsin(self, x: Vector) -> Vector:
        return self.arctan2(x, self.sqrt((1 - x) * (1 + x)))

    def arccos(self, x: Vector) -> Vector:
        return self.arctan2(self.sqrt((1 - x) * (1 + x)), x)

    # --- hyperbolas ---

    @_widely
    def sinh(self, x: Vector) -> Vector:
        rise = self.expm1(self.minimum(self.abs(x), 100))
        return self.copysign((rise + rise / (rise + 1)) * 0.5, x)

    @_widely
    def cosh(self, x: Vector) -> Vector:
        half = self.exp(self.abs(x)) * 0.5
        return half + 0.25 / half

    @_widely
    def arcsinh(self, x: Vector) -> Vector:
        size = self.log1p(self.abs(x) + x * x / (self.sqrt(x * x + 1) + 1))
        return self.where(self.isinf(x), x, self.copysign(size, x))

    @_widely
    def arccosh(self, x: Vector) -> Vector:
        return self.where(x < 1, math.nan, self.log(x + self.sqrt(x * x - 1)))

    @_widely
    def arctanh(self, x: Vector) -> Vector:
        return self.copysign(self.log1p(self.abs(x) * 2 / (1 - self.abs(x))) * 0.5, x)

    def any_power(self, x: Vector, y: Vector) -> Vector:
        """With C's answers for negative numbers, zeros and infinities."""
        size = self._power_of_magnitude(x, y)
        signed = self.where(self._is_odd(y), self.copysign(size, x), size)
        is_complex = (x < 0) & (x > -math.inf) & (self.trunc(y) != y)
        is_one = (y == 0) | (x == 1) | ((x == -1) & self.isinf(y))
        return self.where(is_one, 1, self.where(is_complex, math.nan, signed))


def _power(f: Function, x: Vector, y: Vector) -> Vector:
    """A square and its gradient are the commonest powers by far, and skip the logarithm."""
    is_low, result = (y == 1) | (y == 2), f.variable((y == 1).choose(x, x * x))
    with f.when(~every_lane(is_low)):
        result.value = is_low.choose(result.value, ElementaryMath(f).any_power(x, y))
    return result.value
