"""Memory of every dtype. But for float64, elements become float32 when loaded, and back when stored.

A loaded value remembers its bits, so an integer that float32 cannot hold loses nothing on the way.
"""

from typing import Any

from remx.backends.llvm.language.integers import Int32s, Int64s, Integers
from remx.backends.llvm.language.values import (
    ROUNDING,
    WIDTH,
    DoublePointer,
    Doubles,
    Expression,
    Lanes,
    Longs,
    Mask,
    Pointer,
    Vector,
    Words,
    converted,
)
from remx.backends.target import target
from remx.core.dtypes import DType, bool_, float16, float32, float64, is_floating


class Bytes(Lanes):
    ELEMENT, SUFFIX, TYPE = "i8", f"v{WIDTH}i8", f"<{WIDTH} x i8>"


class Halves(Lanes):
    ELEMENT, SUFFIX, TYPE = "i16", f"v{WIDTH}i16", f"<{WIDTH} x i16>"


class _Bfloats(Expression):
    TYPE = f"<{WIDTH} x bfloat>"


class _Float16s(Expression):
    TYPE = f"<{WIDTH} x half>"


class NarrowPointer(Pointer):
    BITS: Any

    @staticmethod
    def _widen(bits: Any) -> Vector:
        raise NotImplementedError

    @staticmethod
    def _narrow(value: Vector) -> Lanes:
        raise NotImplementedError

    @classmethod
    def widened(cls, bits: Lanes) -> Vector:
        value = cls._widen(bits)
        value.origin = cls, bits
        return value

    @classmethod
    def narrowed(cls, value: Any) -> Lanes:
        return value.origin[1] if value.origin[0] is cls else cls._narrow(value)

    def load(self, mask: Mask | None = None, kind: Any = None) -> Vector:
        return self.widened(super().load(mask, self.BITS))

    def broadcast(self, kind: Any = None) -> Vector:
        return self.widened(super().broadcast(self.BITS))

    def gather(self, offsets: Words, mask: Mask, kind: Any = None) -> Vector:
        return self.widened(super().gather(offsets, mask, self.BITS))

    def store(self, value: Lanes, mask: Mask | None = None) -> None:
        super().store(self.narrowed(value), mask)

    def store_first(self, value: Lanes) -> None:
        super().store_first(self.narrowed(value))


class IntegerPointer(NarrowPointer):
    """A Vector that is stored must be within the dtype's range."""

    # The instruction that makes its elements wider, and the kind that they are computed in.
    EXTENSION = "sext"
    WHOLE: Any = Int32s

    @classmethod
    def whole(cls, bits: Lanes) -> Integers:
        if bits.TYPE == cls.WHOLE.TYPE:
            return cls.WHOLE(bits.source, bits.name)
        return converted(cls.EXTENSION, bits, cls.WHOLE)

    @classmethod
    def wrapped(cls, value: Integers) -> Lanes:
        is_whole = value.TYPE == cls.BITS.TYPE
        return (
            cls.BITS(value.source, value.name) if is_whole else converted("trunc", value, cls.BITS)
        )

    @classmethod
    def _widen(cls, bits: Any) -> Vector:
        return cls.whole(bits).to(Vector)

    @classmethod
    def _narrow(cls, value: Vector) -> Lanes:
        return converted("fptosi", value, cls.BITS)


class _Int8Pointer(IntegerPointer):
    ELEMENT, BYTES, BITS = "i8", 1, Bytes

    @classmethod
    def _narrow(cls, value: Vector) -> Lanes:
        value = value if value.unrounded is None else value.unrounded
        return converted("trunc", (value + ROUNDING).reinterpret(Words), Bytes)


class _Uint8Pointer(_Int8Pointer):
    EXTENSION = "zext"


class _Int16Pointer(IntegerPointer):
    ELEMENT, BYTES, BITS = "i16", 2, Halves


class _Int32Pointer(IntegerPointer):
    ELEMENT, BYTES, BITS = "i32", 4, Words


class _Int64Pointer(IntegerPointer):
    ELEMENT, BYTES, BITS, WHOLE = "i64", 8, Longs, Int64s


class _Float16Pointer(NarrowPointer):
    ELEMENT, BYTES, BITS = "i16", 2, Halves

    @staticmethod
    def _widen(bits: Any) -> Vector:
        return converted("fpext", bits.reinterpret(_Float16s), Vector)

    @staticmethod
    def _narrow(value: Vector) -> Lanes:
        return converted("fptrunc", value, _Float16s).reinterpret(Halves)


class Bfloat16Pointer(NarrowPointer):
    ELEMENT, BYTES, BITS = "i16", 2, Halves

    @staticmethod
    def _widen(bits: Any) -> Vector:
        return (converted("zext", bits, Words) << 16).reinterpret(Vector)

    @staticmethod
    def _narrow(value: Vector) -> Lanes:
        if target().has("bf16"):
            return converted("fptrunc", value, _Bfloats).reinterpret(Halves)
        if target().multiplies_bfloat16:
            name = "llvm.x86.avx512bf16.cvtneps2bf16.512"
            return value.source.call(_Bfloats, name, value).reinterpret(Halves)
        bits = value.reinterpret(Words)
        nearest_even = bits + 0x7FFF + ((bits >> 16) & 1)
        kept = (value != value).choose(bits | 0x400000, nearest_even)
        return converted("trunc", kept >> 16, Halves)


def rounded_to_bfloat16(value: Vector) -> Vector:
    return Bfloat16Pointer.widened(Bfloat16Pointer.narrowed(value))


_POINTERS: dict[str, Any] = {
    "float32": Pointer,
    "float64": DoublePointer,
    "float16": _Float16Pointer,
    "bfloat16": Bfloat16Pointer,
    "int8": _Int8Pointer,
    "uint8": _Uint8Pointer,
    "bool": _Uint8Pointer,
    "int16": _Int16Pointer,
    "int32": _Int32Pointer,
    "int64": _Int64Pointer,
}


def pointer_to(dtype: DType) -> Any:
    return _POINTERS[dtype.name]


def computing_dtype(dtype: DType) -> DType:
    """The floats that a kernel loads it as."""
    return float64 if dtype == float64 else float32


def as_kind(value: Any, dtype: DType, kind: Any) -> Any:
    """A value that was loaded from this dtype, converted with at most one rounding."""
    if is_floating(dtype) or kind is Vector:
        return value.to(kind)
    pointer = pointer_to(dtype)
    return pointer.whole(pointer.narrowed(value)).to(kind)


def as_loaded(value: Any, dtype: DType) -> Any:
    """A result, as storing it in this dtype and loading it again would give it."""
    pointer = pointer_to(dtype)
    if dtype == bool_:
        value = (value if isinstance(value, Mask) else value != 0).to(Int32s)
    if isinstance(value, Integers) and not is_floating(dtype):
        return pointer.widened(pointer.wrapped(value.to(pointer.WHOLE)))
    if dtype == float16 and isinstance(value, Doubles):
        value = _rounded_to_odd(value)
    value = value.to(pointer.VALUE)
    if dtype.itemsize != 2:
        return value
    rounded = pointer.widened(pointer.narrowed(value))
    rounded.precise = value if is_floating(dtype) else None
    return rounded


def _rounded_to_odd(value: Doubles) -> Vector:
    """A float32 that rounds to the same float16. The nearest one may be a tie that it was not."""
    nearest = value.to(Vector)
    back, bits = nearest.to(Doubles), nearest.reinterpret(Words)
    truncated = (back.intrinsic("fabs") > value.intrinsic("fabs")).choose(bits - 1, bits)
    return (back != value).choose(truncated | 1, bits).reinterpret(Vector)
