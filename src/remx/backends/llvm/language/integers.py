"""Vectors of integers that behave as NumPy's do, and the `m` of formulas on them.

Bytes are computed in 32 bits, and wrap around when the result is narrowed. Whatever would leave the
integers, such as `/` or a factor of 0.5, raises while the formula is written.
"""

import operator
from typing import Any

from remx.backends.llvm.language.values import (
    CONVERSIONS,
    Doubles,
    Expression,
    Int,
    Lanes,
    Longs,
    Mask,
    Source,
    Vector,
    Words,
    binary,
    converted,
    splat,
)
from remx.backends.target import target
from remx.core.dtypes import DType, int32, int64


def _comparison(opcode: str, name: str) -> Any:
    compare = binary(f"icmp {opcode}", result=Mask)

    def method(self: Any, other: Any) -> Mask:
        if isinstance(other, Doubles):
            return getattr(self.to(Doubles), name)(other)
        return compare(self, other)

    return method


class Integers(Lanes):
    dtype: DType
    __add__ = __radd__ = binary("add")
    __mul__ = __rmul__ = binary("mul")
    __sub__, __rsub__ = binary("sub"), binary("sub", True)
    __and__, __or__, __xor__ = binary("and"), binary("or"), binary("xor")
    __lt__, __le__ = _comparison("slt", "__lt__"), _comparison("sle", "__le__")
    __gt__, __ge__ = _comparison("sgt", "__gt__"), _comparison("sge", "__ge__")
    __eq__, __ne__ = _comparison("eq", "__eq__"), _comparison("ne", "__ne__")

    @classmethod
    def of(cls, source: Source, value: Any) -> Any:
        if isinstance(value, Int):
            return splat(source, Int64s, value.name).to(cls)
        if isinstance(value, Expression):
            return value.to(cls)
        if not isinstance(value, int):
            raise TypeError(f"{value} is not an integer")
        return cls(source, f"splat ({cls.ELEMENT} {value})")

    def __neg__(self) -> Any:
        return 0 - self

    def __floordiv__(self, other: Any) -> Any:
        quotient, remainder = self.divided(other)
        return _is_past(remainder, other).choose(quotient - 1, quotient)

    def divided(self, other: Any) -> tuple[Any, Any]:
        """The quotient towards zero, and the remainder. Both are 0 for a divisor of 0."""
        other = self.of(self.source, other)
        # The instruction would trap on these, and multiplying by them gives the quotient too.
        is_special = (other == 0) | (other == -1)
        divisor = is_special.choose(1, other)
        quotient = self._quotient(divisor)
        return is_special.choose(self * other, quotient), self - quotient * divisor

    _quotient = binary("sdiv")


class Int32s(Integers):
    ELEMENT, SUFFIX, TYPE, dtype = Words.ELEMENT, Words.SUFFIX, Words.TYPE, int32

    def _quotient(self, other: Any) -> Any:
        """Processors divide vectors only of floats, and float64 is exact enough."""
        return converted("fptosi", self.to(Doubles) / other.to(Doubles), Int32s)


class Int64s(Integers):
    ELEMENT, SUFFIX, TYPE, dtype = Longs.ELEMENT, Longs.SUFFIX, Longs.TYPE, int64


CONVERSIONS.update({(Int32s, Int64s): "sext", (Int64s, Int32s): "trunc"})
for _kind in (Int32s, Int64s):
    CONVERSIONS.update(
        {(Mask, _kind): "zext", (_kind, Vector): "sitofp", (_kind, Doubles): "sitofp"}
    )


def truncated(value: Vector | Doubles, kind: type[Integers]) -> Integers:
    """Towards zero. Beyond the range it follows the processor, as NumPy and MXNet do: Arm
    saturates and makes 0 of NaN, while x86 gives the least integer."""
    if target().is_arm:
        return value.source.call(kind, f"llvm.fptosi.sat.{kind.SUFFIX}.{value.SUFFIX}", value)
    limit = 2 ** (8 * kind.dtype.itemsize - 1)
    return converted("fptosi", (value.intrinsic("fabs") < limit).choose(value, -limit), kind)


def _is_past(remainder: Integers, divisor: Any) -> Mask:
    """Whether the quotient towards zero is above the floor."""
    return (remainder != 0) & ((remainder ^ divisor) < 0)


class IntegerMath:
    def __init__(self, source: Source) -> None:
        self.source, self.kind = source, source.real

    def vector(self, x: Any) -> Any:
        return self.kind.of(self.source, x)

    def where(self, condition: Mask, x: Any, y: Any) -> Any:
        return condition.choose(self.vector(x), self.vector(y))

    def maximum(self, x: Any, y: Any) -> Any:
        return self.where(self.vector(x) < y, y, x)

    def minimum(self, x: Any, y: Any) -> Any:
        return self.where(self.vector(x) > y, y, x)

    def abs(self, x: Any) -> Any:
        return self.where(x < 0, -x, x)

    def sign(self, x: Any) -> Any:
        return self.maximum(self.minimum(x, 1), -1)

    def fmod(self, x: Any, y: Any) -> Any:
        return x.divided(y)[1]

    def mod(self, x: Any, y: Any) -> Any:
        remainder = self.fmod(x, y)
        return self.where(_is_past(remainder, y), remainder + y, remainder)

    bitwise_and, bitwise_or, bitwise_xor = map(
        staticmethod, (operator.and_, operator.or_, operator.xor)
    )
