"""The `m` of elementwise formulas, on vectors: within a few ulp, and faithful to NaN and infinity."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from remx.backends.llvm.language.remainders import remainder
from remx.backends.llvm.language.values import (
    WIDTH,
    Doubles,
    Expression,
    Mask,
    Source,
    Vector,
    Words,
)


class _Format(NamedTuple):
    """What the functions need to know of a floating-point type."""

    fraction_bits: int
    bias: int
    # ln 2 in two parts; the first has few bits, so its product with an exponent is exact.
    ln2: tuple[float, float]
    # Beyond these, exp is 0 or infinite; and beyond the last, it is nothing beside 1.
    underflow: int
    overflow: int
    negligible: int
    # Of (exp(r) - 1 - r) / r**2, and the highest power in the series of artanh.
    exp_series: Sequence[float]
    log_degree: int


# Fitted for the relative error of exp(r) - 1, which is a quarter of an ulp.
_FLOAT_EXP = 0.49999998, 0.166665436, 0.0416671999, 0.00836652063, 0.00138825216
_DOUBLE_EXP = [1 / math.factorial(k) for k in range(2, 14)]
_FORMATS = {
    Vector: _Format(23, 127, (0.693359375, -2.12194440e-4), -104, 89, -20, _FLOAT_EXP, 9),
    Doubles: _Format(
        52, 1023, (0.6931471803691238, 1.9082149292705877e-10), -746, 710, -40, _DOUBLE_EXP, 21
    ),
}
# Ten digits take fewer terms.
_WIDENED = _FORMATS[Doubles]._replace(exp_series=_DOUBLE_EXP[:7], log_degree=11)
# In float64, erf is its series up to the first, and rounds to 1 beyond the second.
_ERF_NEAR, _ERF_FAR = 1, 6
# Of exp(x**2) erfc(x), in powers of `_erfc_argument(x)`, interpolated at Chebyshev's points.
# fmt: off
_ERFC = (
    0.2214295402299319, 0.16189356804102642, 0.03856057042517277, 0.005588816281778488,
    0.00019713917790396986, -8.07922035066306e-05, -7.340519336867462e-06, 1.979557384321515e-06,
    1.6350534220382292e-07, -7.003860617397589e-08, -6.029697235337353e-10, 2.5956378774733615e-09,
    -2.493910263486517e-10, -4.135042925352335e-11, 8.690727150274638e-12, -1.9882564730424848e-11,
    2.8295390721824435e-12, 5.153803310046594e-12,
)
# fmt: on
_ERF_NUMERATOR = (
    1.12837915,
    0.189667935,
    0.0526682319,
    0.00373839456,
    0.000285063435,
    2.06646653e-06,
)
_ERF_DENOMINATOR = (1, 0.501421612, 0.113819419, 0.0149143737, 0.00115738822, 3.8270016e-05)
_ERFINV_NUMERATOR = (
    0.886226938,
    0.306787623,
    0.0596530581,
    7.77420123e-3,
    6.44454199e-4,
    2.41913733e-5,
)
_ERFINV_DENOMINATOR = (1, 0.0843737743, 0.0321884636, 1.88354569e-3, 1.7906993e-4, 1.28171393e-6)
_GAMMALN_NUMERATOR = (0.577215642, 0.683948281, 0.205907292, 0.0140482229, 5.15303332e-05)
_GAMMALN_DENOMINATOR = (1, 1.60979365, 0.771451648, 0.117984034, 0.00414302961)
# sin(pi x) / (pi x), in powers of x**2.
SINC = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(7)]


def polynomial(x: Vector, coefficients: Sequence[Any]) -> Vector:
    """The coefficients start with the constant term."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x.multiply_add(total, coefficient)
    return total


def _polynomial_by_pairs(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The same with half the wait, since pairs of terms do not depend on each other."""
    pairs = [polynomial(x, coefficients[i : i + 2]) for i in range(0, len(coefficients), 2)]
    return polynomial(x * x, pairs)


def _erfc_argument(x: Vector) -> Vector:
    """From 1 to -1, as x goes from _ERF_NEAR to _ERF_FAR."""
    return 9.6 / (x + 2) - 2.2


def _intrinsic(name: str) -> Any:
    return lambda self, x: self.vector(x).intrinsic(name)


class VectorMath:
    def __init__(self, source: Source, widened: bool = False) -> None:
        """If `widened`, it computes in float64 for results in float32."""
        self.source = source
        self.special = self
        self.kind: Any = Doubles if widened else source.real
        self.format = _WIDENED if widened else _FORMATS[self.kind]

    def vector(self, x: Any) -> Vector:
        return self.kind.of(self.source, x)

    abs, sqrt = _intrinsic("fabs"), _intrinsic("sqrt")
    floor, ceil, trunc = _intrinsic("floor"), _intrinsic("ceil"), _intrinsic("trunc")

    def rint(self, x: Vector) -> Vector:
        result = x.intrinsic("roundeven")
        result.unrounded = x
        return result

    def where(self, condition: Mask, x: Any, y: Any) -> Vector:
        return condition.choose(self.vector(x), self.vector(y))

    def divide(self, x: Any, y: Any) -> Vector:
        return self.vector(x) / y

    def _replaces(self, beaten: Mask, other: Any) -> Mask:
        # Against a constant, one comparison keeps NaN and becomes a single instruction.
        is_number = not isinstance(other, Expression) and not math.isnan(other)
        return beaten if is_number else beaten | (self.vector(other) != other)

    def maximum(self, x: Any, y: Any) -> Vector:
        return self.where(self._replaces(self.vector(x) < y, y), y, x)

    def minimum(self, x: Any, y: Any) -> Vector:
        return self.where(self._replaces(self.vector(x) > y, y), y, x)

    def sign(self, x: Vector) -> Vector:
        return self.where(x > 0, 1, self.where(x < 0, -1, x))

    def _reduce(
        self, x: Vector, offset: int, less_one: bool = True
    ) -> tuple[Words, Vector, Vector]:
        """For x = n ln 2 + r with |r| <= ln 2 / 2: bits that end in n + offset, n, and exp(r)."""
        (high, low), rounding = self.format.ln2, 1.5 * 2**self.format.fraction_bits + offset
        shifted = x.multiply_add(1 / math.log(2), rounding)
        n = shifted - rounding
        r = n.multiply_add(-low, n.multiply_add(-high, x))
        series = _polynomial_by_pairs(r, self.format.exp_series)
        return self._bits(shifted), n, (r * r).multiply_add(series, r if less_one else r + 1)

    def _bits(self, x: Any) -> Any:
        return self.vector(x).reinterpret(self.kind.BITS)

    def _power_of_two(self, biased: Words) -> Vector:
        return (biased << self.format.fraction_bits).reinterpret(self.kind)

    def _scaled(self, excess: Vector, twice_biased: Words, n: Vector) -> Vector:
        """(1 + excess) * 2**n."""
        if WIDTH == 16 and self.kind is Vector:  # every lane, in the present rounding mode
            name, x = "llvm.x86.avx512.mask.scalef.ps.512", excess + 1
            return self.source.call(Vector, name, x, n, x, "i16 -1", "i32 4")
        half = twice_biased >> 1  # in two factors, so that each stays a normal number
        first, second = map(self._power_of_two, (half, twice_biased - half))
        return excess.multiply_add(first, first) * second

    def exp(self, x: Vector) -> Vector:
        # Results that underflow are very slow on some processors, so certain zeros are selected.
        vanishes = x < self.format.underflow
        limited = self.where(vanishes, 0, self.minimum(x, self.format.overflow))
        bits, n, excess = self._reduce(limited, 2 * self.format.bias)
        return self.where(vanishes, 0, self._scaled(excess, bits, n))

    def expm1(self, x: Vector) -> Vector:
        limited = self.maximum(self.minimum(x, self.format.overflow), self.format.negligible)
        bits, _, excess = self._reduce(limited, self.format.bias - 1)
        half = self._power_of_two(bits)  # 2**n itself can overflow when the result does not
        return (half.multiply_add(excess, half - 0.5) * 2).intrinsic("copysign", x)

    def sigmoid(self, x: Vector) -> Vector:
        # At the upper limit, half of the power is just infinite.
        highest = (self.format.bias + 2) * math.log(2)
        limited = self.minimum(self.maximum(0 - x, self.format.negligible), highest)
        bits, _, rest = self._reduce(limited, self.format.bias - 1, less_one=False)
        return 0.5 / self._power_of_two(bits).multiply_add(rest, 0.5)

    def tanh(self, x: Vector) -> Vector:
        limited = self.minimum(self.abs(x), self.format.negligible / -2)
        bits, _, excess = self._reduce(limited + limited, self.format.bias)
        power = self._power_of_two(bits)
        rise = power.multiply_add(excess, power - 1)
        return (rise / (rise + 2)).intrinsic("copysign", x)

    def _exponent(self, x: Vector) -> Any:
        """The n for which a normal x is 2**n times a number between sqrt(1/2) and sqrt(2)."""
        bits = self._bits(x) - self._bits(math.sqrt(0.5))
        return bits.shift_signed(self.format.fraction_bits)

    def _logarithm(self, exponent: Vector, excess: Vector) -> Vector:
        """Of 2**exponent * (1 + excess), by log(1 + excess) = 2 artanh(excess / (excess + 2))."""
        (high, low), s = self.format.ln2, excess / (excess + 2)
        series = s * polynomial(s * s, [2 / k for k in range(1, self.format.log_degree + 1, 2)])
        return exponent.multiply_add(high, exponent.multiply_add(low, series))

    def log(self, x: Vector) -> Vector:
        fraction, bias = self.format[:2]
        tiny = x < 2.0 ** (1 - bias)
        normal = self.where(tiny, x * 2.0**fraction, x)
        n = self._exponent(normal)
        rest = (self._bits(normal) - (n << fraction)).reinterpret(self.kind)
        exponent = n.to(Words).to(self.kind) - self.where(tiny, fraction, 0)
        special = self.where(x == 0, -math.inf, self.where(x < 0, math.nan, x))
        return self.where((x > 0) & (x < math.inf), self._logarithm(exponent, rest - 1), special)

    def log1p(self, x: Vector) -> Vector:
        rounded = x + 1
        n = self._exponent(rounded)
        # From x itself, since the addition rounded some of it away.
        exponent = n.to(Words).to(self.kind)
        scale = self._scaled(self.vector(0), n * -1 + 2 * self.format.bias, -exponent)
        result = self._logarithm(exponent, x.multiply_add(scale, scale - 1))
        special = self.where(x == -1, -math.inf, self.where(x < -1, math.nan, x))
        return self.where((x > -1) & (x < math.inf) & (rounded != 1), result, special)

    def log1p_of_fraction(self, x: Vector) -> Vector:
        """2 artanh(x / (x + 2)). Each term of its series is at most a ninth of the last."""
        twice = x / x.multiply_add(0.5, 1)
        terms = range(self.format.fraction_bits * 3 // 10 + 1)
        return twice * polynomial(twice * twice, [1 / (2 * k + 1) / 4**k for k in terms])

    def mod(self, x: Any, y: Any) -> Vector:
        x, y = self.vector(x), self.vector(y)
        rest = remainder(x, y)
        rest = self.where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)
        is_defined = (self.abs(x) < math.inf) & (self.abs(y) > 0)
        return self.where(is_defined, rest.intrinsic("copysign", y), math.nan)

    def gammaln(self, x: Vector) -> Vector:
        """For a negative x it is a difference of logarithms, and accurate beside those."""
        if self.kind is Doubles:
            raise NotImplementedError
        size = self.abs(x)
        log_size, is_small = self.log(size), size < 1
        # From 1 to 8, its two zeros times a fitted P / Q. Below 1, gamma(x) = gamma(x + 1) / x.
        past_one, past_two = (self.where(is_small, size - i, size - (i + 1)) for i in (0, 1))
        ratio = polynomial(past_one, _GAMMALN_NUMERATOR) / polynomial(
            past_one, _GAMMALN_DENOMINATOR
        )
        near = past_one * past_two * ratio - self.where(is_small, log_size, 0)
        inverse = 1 / size
        series = polynomial(inverse * inverse, (1 / 12, -1 / 360)) * inverse
        stirling = (size - 0.5).multiply_add(log_size - 1, series + (math.log(2 * math.pi) - 1) / 2)
        positive = self.where(size < 8, near, stirling)
        gap = self.abs(size - self.rint(size))
        reflected = -self.log(gap * polynomial(gap * gap, SINC)) - log_size - positive
        negative = self.where(gap == 0, math.inf, reflected)
        return self.where(size == math.inf, x, self.where(x < 0, negative, positive))

    def erfinv(self, x: Vector) -> Vector:
        if self.kind is Doubles:
            raise NotImplementedError
        # x * P(w) / Q(w), fitted for relative error as far as the last float32 below 1.
        w = -self.log((1 - x) * (1 + x))
        ratio = polynomial(w, _ERFINV_NUMERATOR) / polynomial(w, _ERFINV_DENOMINATOR)
        return x * self.where(w == math.inf, w, ratio)

    def _double_erf(self, x: Vector) -> Vector:
        size = self.minimum(self.abs(x), _ERF_FAR)
        terms = [(-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(18)]
        near = size * polynomial(size * size, [2 / math.sqrt(math.pi) * t for t in terms])
        rest = self.exp(-size * size) * polynomial(_erfc_argument(size), _ERFC)
        return self.where(size < _ERF_NEAR, near, 1 - rest).intrinsic("copysign", x)

    def erf(self, x: Vector) -> Vector:
        if self.kind is Doubles:
            return self._double_erf(x)
        # x * P(x**2) / Q(x**2), fitted for relative error on |x| <= 3.9.
        near = self.maximum(self.minimum(x, 4), -4)
        square = near * near
        ratio = near * polynomial(square, _ERF_NUMERATOR) / polynomial(square, _ERF_DENOMINATOR)
        # It becomes 1 just where erf rounds to 1, or the tail of GELU would turn to zero early.
        ratio = self.maximum(self.minimum(ratio, 1 - 2.0**-24), 2.0**-24 - 1)
        return self.where(self.abs(x) > 3.9192059, self.vector(1).intrinsic("copysign", x), ratio)
