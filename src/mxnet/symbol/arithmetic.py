"""Python's operators on symbols. They are elementwise, and do not broadcast."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from mxnet.base import NotImplementedForSymbol


class Spelling(NamedTuple):
    """An operator's name, and the start of its nodes' automatic names."""

    operator: str
    hint: str


class Binary(NamedTuple):
    """The operators for two symbols, for a number on the right, and for one on the left."""

    symbols: Spelling
    right: Spelling
    left: Spelling


def _arithmetic(stem: str, symbols: str | None = None, commutes: bool = False) -> Binary:
    left = stem if commutes else f"r{stem}"
    return Binary(
        Spelling(symbols or f"_{stem}", f"_{stem}"),
        Spelling(f"_{stem}_scalar", f"_{stem}scalar"),
        Spelling(f"_{left}_scalar", f"_{left}scalar"),
    )


def _comparison(stem: str, mirrored: str) -> Binary:
    names = f"_{stem}", f"_{stem}_scalar", f"_{mirrored}_scalar"
    return Binary(*(Spelling(name, name) for name in names))


POWER = _arithmetic("power")
MAXIMUM = _arithmetic("maximum", commutes=True)
MINIMUM = _arithmetic("minimum", commutes=True)
HYPOT = _arithmetic("hypot", commutes=True)
_PLUS = _arithmetic("plus", "elemwise_add", commutes=True)
_MINUS = _arithmetic("minus", "elemwise_sub")
_TIMES = _arithmetic("mul", "elemwise_mul", commutes=True)
_DIVIDE = _arithmetic("div", "elemwise_div")
_MODULO = _arithmetic("mod")
# MXNet names `2 ** x` differently from `pow(2, x)`.
_POWER_SIGN = POWER._replace(left=Spelling("_rpower_scalar", "_rpower_scalar"))

NUMBERS = (numbers.Real, np.bool_)


def _method(binary: Binary, reflected: bool = False) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._combine(binary, other, reflected)


class Arithmetic:
    """The part of Symbol that Python's operators call."""

    __slots__ = ()
    # A NumPy scalar on the left defers to the reflected methods, instead of iterating over us.
    __array_ufunc__ = None
    __array_priority__ = 1000.0

    def _apply(self, spelling: Spelling, *others: Any, **settings: Any) -> Any:
        raise NotImplementedError

    def _combine(self, binary: Binary, other: Any, reflected: bool = False) -> Any:
        if isinstance(other, Arithmetic):
            left, right = (other, self) if reflected else (self, other)
            return left._apply(binary.symbols, right)
        if isinstance(other, NUMBERS):
            return self._apply(binary.left if reflected else binary.right, scalar=other)
        raise TypeError(f"a Symbol combines with a Symbol or a number, not {type(other).__name__}")

    __add__, __radd__ = _method(_PLUS), _method(_PLUS, True)
    __sub__, __rsub__ = _method(_MINUS), _method(_MINUS, True)
    __mul__, __rmul__ = _method(_TIMES), _method(_TIMES, True)
    __truediv__, __rtruediv__ = _method(_DIVIDE), _method(_DIVIDE, True)
    __div__, __rdiv__ = __truediv__, __rtruediv__
    __mod__, __rmod__ = _method(_MODULO), _method(_MODULO, True)
    __pow__, __rpow__ = _method(_POWER_SIGN), _method(_POWER_SIGN, True)
    __eq__ = _method(_comparison("equal", "equal"))
    __ne__ = _method(_comparison("not_equal", "not_equal"))
    __gt__ = _method(_comparison("greater", "lesser"))
    __ge__ = _method(_comparison("greater_equal", "lesser_equal"))
    __lt__ = _method(_comparison("lesser", "greater"))
    __le__ = _method(_comparison("lesser_equal", "greater_equal"))

    def __neg__(self) -> Any:
        return self * -1.0

    def __abs__(self) -> Any:
        return self._apply(Spelling("abs", "abs"))

    def __bool__(self) -> NoReturn:
        raise NotImplementedForSymbol(self.__bool__, "bool")

    # An array would change under all its names, which a graph cannot imitate.

    def __iadd__(self, other: Any) -> NoReturn:
        raise NotImplementedForSymbol(self.__iadd__, "+=", other)

    def __isub__(self, other: Any) -> NoReturn:
        raise NotImplementedForSymbol(self.__isub__, "-=", other)

    def __imul__(self, other: Any) -> NoReturn:
        raise NotImplementedForSymbol(self.__imul__, "*=", other)

    def __itruediv__(self, other: Any) -> NoReturn:
        raise NotImplementedForSymbol(self.__itruediv__, "/=", other)
