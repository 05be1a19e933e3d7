"""Arithmetic in float64 that carries, for each element, how far rounding could have moved it.

An error of 0 means that the element is exact, be it NaN or infinite. An error of NaN means that
nothing can be said: a term overflows in the element's own dtype, or an infinity meets a doubtful sign.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from remx.core.dtypes import DType, float32, float64, is_bfloat16, is_floating
from remx.ops.primitives.elementwise import NUMPY_MATH


class Precision(NamedTuple):
    """What a step may lose, as shares of the magnitudes of its terms."""

    arithmetic: float
    function: float
    long_sum: float
    # Smaller terms may be flushed to zero, and larger ones may overflow.
    smallest: float
    largest: float

    def of_sum(self, terms: int) -> float:
        return min(self.long_sum, self.arithmetic * (1 + terms / 4))


_PRECISIONS = {
    "float64": Precision(2.0**-50, 2.0**-46, 1e-12, 1e-300, 4e307),
    "float32": Precision(2.0**-21, 2.0**-18, 1e-4, 1e-33, 8e37),
    "float16": Precision(2.0**-10, 2.0**-10, 2.0**-10, 2.0**-23, 3e4),
    "bfloat16": Precision(2.0**-7, 2.0**-7, 2.0**-7, 1e-33, 8e37),
}
# These round nothing.
_CHOOSING = {"abs", "negative", "maximum", "minimum", "sign", "floor", "ceil", "trunc", "rint"}
_CHOOSING |= {"less", "less_equal", "greater", "greater_equal", "isnan", "isinf"}


@functools.cache
def precision_of(dtype: DType) -> Precision:
    """Codes are computed in float32."""
    name = "bfloat16" if is_bfloat16(dtype) else (dtype if is_floating(dtype) else float32).name
    return _PRECISIONS[name]


class Bounded:
    """`error` broadcasts to the shape of `value`. Arithmetic on it rounds to `precision`."""

    __slots__ = ("error", "precision", "value")
    __array_ufunc__ = None

    def __init__(self, value: Any, error: Any = 0.0, precision: Any = None) -> None:
        self.value, self.error, self.precision = value, error, precision

    @staticmethod
    def exactly(array: np.ndarray) -> "Bounded":
        return Bounded(array.astype(float64) if is_floating(array.dtype) else array)

    @property
    def is_exact(self) -> bool:
        return type(self.error) is float and not self.error

    @property
    def errors(self) -> np.ndarray:
        shape = np.shape(self.value)
        return self.error if np.shape(self.error) == shape != () else np.full(shape, self.error)

    def rounding_to(self, precision: Precision) -> "Bounded":
        return Bounded(np.asarray(self.value, float64), self.error, precision)

    def __getitem__(self, key: Any) -> "Bounded":
        return Bounded(self.value[key], 0.0 if self.is_exact else self.errors[key], self.precision)

    def _lift(self, other: Any) -> "Bounded":
        if isinstance(other, Bounded):
            return other
        error = 0.0 if _is_simple(other) else self.precision.arithmetic * abs(float(other))
        return Bounded(np.float64(other), error if np.isfinite(other) else 0.0, self.precision)

    def _sum(self, other: Any, function: Any) -> "Bounded":
        a, b = self, self._lift(other)
        value, carried = function(a.value, b.value), a.error + b.error
        lost = a.precision.arithmetic * (abs(a.value) + abs(b.value))
        if not np.all(carried):
            is_kept = _is_simple(a.value) & _is_simple(b.value)
            if function is np.subtract:
                is_kept = is_kept | (value == 0)
            lost = np.where(is_kept & (carried == 0), 0, lost)
        return _quickly(value, carried + lost, a.precision) or _slowly(function, [a, b], lost)

    def __add__(self, other: Any) -> "Bounded":
        return self._sum(other, np.add)

    def __sub__(self, other: Any) -> "Bounded":
        return self._sum(other, np.subtract)

    def __rsub__(self, other: Any) -> "Bounded":
        return self._lift(other) - self

    def __mul__(self, other: Any) -> "Bounded":
        a, b = self, self._lift(other)
        value = a.value * b.value
        carried = 0.0 if a.is_exact else a.error * (abs(b.value) + b.error)
        carried = carried if b.is_exact else carried + b.error * abs(a.value)
        lost = a.precision.arithmetic * abs(value)
        if not np.all(carried):
            lost = np.where(_is_simple(value) & (carried == 0), 0, lost)
        return _quickly(value, carried + lost, a.precision) or _slowly(np.multiply, [a, b], lost)

    def __truediv__(self, other: Any) -> "Bounded":
        b = self._lift(other)
        lost = self.precision.arithmetic * abs(self.value / b.value)
        return _slowly(np.divide, [self, b._away_from_zero()], lost)

    def __rtruediv__(self, other: Any) -> "Bounded":
        return self._lift(other) / self

    def _away_from_zero(self) -> "Bounded":
        """For an argument at whose zero a function has a pole."""
        if self.is_exact:
            return self
        error = np.where(is_doubtful(self), np.nan, self.error)
        return Bounded(self.value, error, self.precision)

    def __neg__(self) -> "Bounded":
        return Bounded(-self.value, self.error, self.precision)

    def __eq__(self, other: Any) -> "Bounded":  # type: ignore[override]
        b = self._lift(other)
        reach = self.error + b.error
        if b is self:
            return Bounded((self.value == b.value) * 1.0, 0 * reach, self.precision)
        doubt = (abs(self.value - b.value) <= reach) & (reach > 0)
        return Bounded((self.value == b.value) * 1.0, doubt + 0 * reach, self.precision)

    def __ne__(self, other: Any) -> "Bounded":  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> "Bounded":
        return Bounded(1 - self.value, self.error, self.precision)

    __radd__, __rmul__ = __add__, __mul__
    __pow__ = lambda self, other: MATH.power(self, other)  # noqa: E731
    __lt__ = lambda self, other: MATH.less(self, other)  # noqa: E731
    __le__ = lambda self, other: MATH.less_equal(self, other)  # noqa: E731
    __gt__ = lambda self, other: MATH.greater(self, other)  # noqa: E731
    __ge__ = lambda self, other: MATH.greater_equal(self, other)  # noqa: E731
    __and__ = lambda self, other: MATH.minimum(self, other)  # noqa: E731
    __or__ = lambda self, other: MATH.maximum(self, other)  # noqa: E731


def _is_simple(value: Any) -> Any:
    """Small multiples of an eighth, which any dtype adds exactly in any order. So ties are judged."""
    return (np.rint(value * 8) == value * 8) & (abs(value) <= 8)


def is_doubtful(x: Bounded) -> Any:
    """Where even the sign is not known."""
    return (abs(x.value) <= x.error) & (x.error > 0)


def distance(a: Any, b: Any) -> Any:
    """0 between equal infinities and between NaNs, and not finite where only one is such."""
    apart = abs(a - b)
    if np.isfinite(apart).all():
        return apart
    return np.where((a == b) | ((a != a) & (b != b)), 0, apart)


def _rounded(error: Any, precision: Precision) -> Any:
    """A result at the far end of its bound is rounded too, and may underflow."""
    return error * (1 + precision.function) + precision.smallest * (error > 0)


def _quickly(value: Any, error: Any, precision: Precision) -> Bounded | None:
    """The result, if all of it is far from overflow."""
    if not (abs(value) + error).max(initial=0) < precision.largest:
        return None
    return Bounded(value, _rounded(error, precision), precision)


def settled(value: Any, error: Any, precision: Precision) -> Bounded:
    """Allows for underflow and overflow. An infinite or NaN value with a finite error is exact."""
    if result := _quickly(value, error, precision):
        return result
    is_finite = np.isfinite(value)
    error = np.where(is_finite, _rounded(error, precision), 0 * error)
    overflows = is_finite & (error != 0) & ~(abs(value) + error < precision.largest)
    return Bounded(value, np.where(overflows, np.nan, error), precision)


def spread(function: Callable[..., Any], arguments: list[Bounded], value: Any) -> Any:
    """How far a function that is monotonic in each argument can move within their errors."""
    if all(x.is_exact for x in arguments):
        return 0.0
    ends = [[x.value] if x.is_exact else [x.value - x.error, x.value + x.error] for x in arguments]
    corners = (distance(function(*corner) * 1.0, value) for corner in itertools.product(*ends))
    return functools.reduce(np.maximum, corners)


def _slowly(function: Callable[..., Any], arguments: list[Bounded], lost: Any) -> Bounded:
    value = function(*[x.value for x in arguments]) * 1.0
    error = spread(function, arguments, value) + 0 * sum(x.error for x in arguments)
    if lost is None:
        return Bounded(value, error, arguments[0].precision)
    return settled(value, error + np.where(np.isfinite(value), lost, 0), arguments[0].precision)


class _Math:
    """The `m` of an operator's formula."""

    def __init__(self, source: Callable[[], Any]) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._source(), name)

        def bounded(*given: Any) -> Any:
            first = next((x for x in given if isinstance(x, Bounded)), None)
            if first is None:
                return function(*given)
            arguments = list(map(first._lift, given))
            if name in _CHOOSING:
                return _slowly(function, arguments, None)
            if name == "power" and np.any(arguments[1].value < 0):
                arguments[0] = arguments[0]._away_from_zero()
            size = abs(function(*[x.value for x in arguments]))
            lost = first.precision.function * size + first.precision.smallest * (size > 0)
            if name in ("sin", "cos"):  # which may turn between the ends
                lost = lost + np.minimum(first.error**2, 2)
            return _slowly(function, arguments, lost)

        return vars(self).setdefault(name, bounded)

    @functools.cached_property
    def special(self) -> "_Math":
        return _Math(lambda: NUMPY_MATH.special)

    @staticmethod
    def where(condition: Bounded, x: Any, y: Any) -> Bounded:
        x, y, chosen = condition._lift(x), condition._lift(y), condition.value != 0
        error = 0.0 if x.is_exact and y.is_exact else np.where(chosen, x.error, y.error)
        if np.any(condition.error):
            either = distance(x.value, y.value) + x.error + y.error
            error = np.where(condition.error == 0, error, either + 0 * either)
        return Bounded(np.where(chosen, x.value, y.value), error, condition.precision)


MATH = _Math(lambda: NUMPY_MATH)
