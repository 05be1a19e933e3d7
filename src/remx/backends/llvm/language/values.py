"""The values in a kernel. Python's operators on them write LLVM instructions."""

import functools
import struct
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from remx.backends.target import target

WIDTH = target().width
# Adding it leaves a float's nearest integer in the lowest bits.
ROUNDING = 1.5 * 2**23
E = TypeVar("E", bound="Expression")


class Source:
    """The text of the function that is being written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.count = 0
        self.math_flags = ""
        # What a bare number becomes: Vector or Doubles.
        self.real: Any = Vector

    def emit(self, kind: type[E], instruction: str) -> E:
        self.count += 1
        self.lines.append(f"%v{self.count} = {instruction}")
        return kind(self, f"%v{self.count}")

    def call(self, kind: Any, name: str, *arguments: Any) -> Any:
        """Calls an intrinsic. An argument is an Expression or "type text"; no kind means void."""
        texts, result = list(map(str, arguments)), kind.TYPE if kind else "void"
        types = [a.TYPE if isinstance(a, Expression) else a.rsplit(" ", 1)[0] for a in arguments]
        self.declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        instruction = f"call {result} @{name}({', '.join(texts)})"
        return self.emit(kind, instruction) if kind else self.lines.append(instruction)


class Expression:
    TYPE: str

    def __init__(self, source: Source, name: str) -> None:
        self.source = source
        self.name = name

    def __str__(self) -> str:
        return f"{self.TYPE} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while the kernel is being written")

    @classmethod
    def of(cls: type[E], source: Source, value: Any) -> E:
        """A Python number, or a value that converts without loss, as this type."""
        if isinstance(value, cls):
            return value
        if isinstance(value, Expression):
            return value.to(cls)
        return cls(source, cls.literal(value))

    @staticmethod
    def literal(value: Any) -> str:
        return str(int(value))

    def to(self, kind: type[E]) -> E:
        if isinstance(self, kind):
            return self
        return converted(CONVERSIONS[type(self), kind], self, kind)

    def reinterpret(self, kind: type[E]) -> E:
        return converted("bitcast", self, kind)


def converted(opcode: str, value: Expression, kind: type[E]) -> E:
    return value.source.emit(kind, f"{opcode} {value} to {kind.TYPE}")


def binary(opcode: str, reflected: bool = False, result: Any = None) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        left, right = self, self.of(self.source, other)
        if reflected:
            left, right = right, left
        flags = self.source.math_flags if opcode in ("fadd", "fsub", "fmul") else ""
        return self.source.emit(result or type(self), f"{opcode} {flags}{left}, {right.name}")

    return method


class Condition(Expression):
    __and__, __or__, __xor__ = binary("and"), binary("or"), binary("xor")

    def __invert__(self) -> Any:
        return self ^ True

    def choose(self, if_true: Any, if_false: Any) -> Any:
        known = [type(x) for x in (if_true, if_false) if isinstance(x, Expression)]
        kind = known[0] if known else Int if isinstance(self, Flag) else self.source.real
        options = ", ".join(str(kind.of(self.source, x)) for x in (if_true, if_false))
        return self.source.emit(kind, f"select {self}, {options}")


class Flag(Condition):
    TYPE = "i1"


class Mask(Condition):
    """A Flag for each lane."""

    TYPE = f"<{WIDTH} x i1>"

    @staticmethod
    def literal(value: Any) -> str:
        return f"splat (i1 {int(value)})"

    def __mul__(self, other: Any) -> Any:
        return self.to(self.source.real) * other


def every_lane(mask: Mask) -> Flag:
    return mask.source.call(Flag, f"llvm.vector.reduce.and.v{WIDTH}i1", mask)


class Int(Expression):
    """A signed 64-bit integer. Division is only for those that are not negative."""

    TYPE = "i64"
    __add__ = __radd__ = binary("add nsw")
    __mul__ = __rmul__ = binary("mul nsw")
    __sub__, __rsub__ = binary("sub nsw"), binary("sub nsw", True)
    __floordiv__, __mod__, __and__ = binary("udiv"), binary("urem"), binary("and")
    __lt__, __le__ = binary("icmp slt", result=Flag), binary("icmp sle", result=Flag)
    __gt__, __ge__ = binary("icmp sgt", result=Flag), binary("icmp sge", result=Flag)
    equals = binary("icmp eq", result=Flag)

    def min(self, other: Any) -> "Int":
        return (self < other).choose(self, other)

    def max(self, other: Any) -> "Int":
        return (self > other).choose(self, other)

    def in_all_lanes(self) -> "Words":
        return splat(self.source, Words, self.source.emit(Expression, f"trunc {self} to i32").name)


class Lanes(Expression):
    ELEMENT: str
    SUFFIX: str

    def first(self) -> str:
        return self.source.emit(Expression, f"extractelement {self}, i32 0").name

    def shuffle(self: E, other: E, lanes: Any) -> E:
        picks = [f"i32 {lane}" for lane in lanes]
        order = f"<{len(picks)} x i32> <{', '.join(picks)}>"
        return self.source.emit(type(self), f"shufflevector {self}, {other}, {order}")


L = TypeVar("L", bound=Lanes)


def splat(source: Source, kind: type[L], scalar: str) -> L:
    lone = source.emit(kind, f"insertelement {kind.TYPE} poison, {kind.ELEMENT} {scalar}, i32 0")
    return source.emit(
        kind, f"shufflevector {lone}, {kind.TYPE} poison, {Words.TYPE} zeroinitializer"
    )


class _Bits(Lanes):
    """Integers that wrap around. They shift and compare as unsigned."""

    __add__ = __radd__ = binary("add")
    __sub__, __mul__ = binary("sub"), binary("mul")
    __and__, __or__, __xor__ = binary("and"), binary("or"), binary("xor")
    __lshift__, __rshift__, shift_signed = binary("shl"), binary("lshr"), binary("ashr")
    __lt__, __ge__ = binary("icmp ult", result=Mask), binary("icmp uge", result=Mask)
    equals = binary("icmp eq", result=Mask)


class Words(_Bits):
    ELEMENT, SUFFIX, TYPE = "i32", f"v{WIDTH}i32", f"<{WIDTH} x i32>"

    @staticmethod
    def literal(value: Any) -> str:
        return f"splat (i32 {(int(value) + 2**31) % 2**32 - 2**31})"


class Longs(_Bits):
    ELEMENT, SUFFIX, TYPE = "i64", f"v{WIDTH}i64", f"<{WIDTH} x i64>"

    @staticmethod
    def literal(value: Any) -> str:
        return f"splat (i64 {int(value)})"


class _Floats(Lanes):
    # The integers of the same size.
    BITS: Any

    __add__ = __radd__ = binary("fadd")
    __mul__ = __rmul__ = binary("fmul")
    __sub__, __rsub__ = binary("fsub"), binary("fsub", True)
    __truediv__, __rtruediv__ = binary("fdiv"), binary("fdiv", True)
    __lt__, __le__ = binary("fcmp olt", result=Mask), binary("fcmp ole", result=Mask)
    __gt__, __ge__ = binary("fcmp ogt", result=Mask), binary("fcmp oge", result=Mask)
    __eq__ = binary("fcmp oeq", result=Mask)
    __ne__ = binary("fcmp une", result=Mask)

    def __neg__(self: E) -> E:
        return self.source.emit(type(self), f"fneg {self}")

    def intrinsic(self, name: str, *others: Any) -> Any:
        arguments = [self.of(self.source, other) for other in others]
        return self.source.call(type(self), f"llvm.{name}.{self.SUFFIX}", self, *arguments)

    def multiply_add(self, factor: Any, term: Any) -> Any:
        return self.intrinsic("fmuladd", factor, term)


def _hexadecimal(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex().upper()


class Vector(_Floats):
    ELEMENT, SUFFIX, TYPE = "float", f"v{WIDTH}f32", f"<{WIDTH} x float>"
    BITS = Words
    # The kind of pointer and the bits that it was widened from, which storing it can reuse.
    origin: tuple[Any, Any] = (None, None)
    # What it is the nearest integer to, for a store that rounds anyway.
    unrounded: "Vector | None" = None
    # What it is the nearest 16-bit float to.
    precise: "Vector | None" = None

    @staticmethod
    def literal(value: Any) -> str:
        with np.errstate(over="ignore"):
            return f"splat (float {_hexadecimal(float(np.float32(value)))})"


class Doubles(_Floats):
    """As many lanes as a Vector, in twice the registers. So one kernel serves both."""

    ELEMENT, SUFFIX, TYPE = "double", f"v{WIDTH}f64", f"<{WIDTH} x double>"
    BITS = Longs

    @staticmethod
    def literal(value: Any) -> str:
        return f"splat (double {_hexadecimal(float(value))})"


CONVERSIONS: dict[tuple[type, type], str] = {
    (Mask, Vector): "uitofp",
    (Mask, Doubles): "uitofp",
    (Vector, Doubles): "fpext",
    (Doubles, Vector): "fptrunc",
    (Words, Vector): "sitofp",
    (Words, Doubles): "sitofp",
    (Words, Longs): "sext",
    (Longs, Words): "trunc",
    (Flag, Int): "zext",
}


class _Addresses(Expression):
    TYPE = f"<{WIDTH} x ptr>"


class Pointer(Expression):
    """The address of float32 elements. A Mask of None means every lane."""

    TYPE, ELEMENT, BYTES = "ptr", "float", 4
    # What it loads, unless another kind is asked for.
    VALUE: Any = Vector

    @classmethod
    def of(cls: type[E], source: Source, value: Any) -> E:
        return cls(source, value.name)

    def __add__(self, elements: Any) -> "Pointer":
        if isinstance(elements, int) and not elements:
            return self
        offset = Int.of(self.source, elements)
        return self.source.emit(type(self), f"getelementptr {self.ELEMENT}, {self}, {offset}")

    def __sub__(self, elements: Any) -> "Pointer":
        return self + (0 - elements)

    def load(self, mask: Mask | None = None, kind: Any = None) -> Any:
        """Lanes that are masked out read nothing and give zero."""
        kind = kind or self.VALUE
        if mask is None:
            return self.source.emit(kind, f"load {kind.TYPE}, {self}, align {self.BYTES}")
        source: Any = self.source
        name, zeros = f"llvm.masked.load.{kind.SUFFIX}.p0", kind(source, "zeroinitializer")
        masked = functools.partial(source.call, kind, name, self, f"i32 {self.BYTES}", mask, zeros)
        if target().masks(self.BYTES):
            return masked()
        # Each lane would cost a branch, but most masks are full.
        result = source.variable(zeros)
        for is_full in source.either(every_lane(mask)):
            result.value = Pointer.load(self, None, kind) if is_full else masked()
        return result.value

    def store(self, value: Lanes, mask: Mask | None = None) -> None:
        if mask is None:
            self.source.lines.append(f"store {value}, {self}, align {self.BYTES}")
            return
        source: Any = self.source
        name = f"llvm.masked.store.{value.SUFFIX}.p0"
        # NEON has no masked store, and AMD's processors take many cycles for AVX2's.
        for is_full in source.either(every_lane(mask)) if WIDTH < 16 else [False]:
            if is_full:
                Pointer.store(self, value)
            else:
                source.call(None, name, value, self, f"i32 {self.BYTES}", mask)

    def stream(self, value: Lanes) -> None:
        """Stores an aligned vector past the caches. A `fence` must come before others read it."""
        self.source.lines.append(
            f"store {value}, {self}, align {4 * WIDTH}, !nontemporal !{{i32 1}}"
        )

    def broadcast(self, kind: Any = None) -> Any:
        """One element, in every lane."""
        kind = kind or self.VALUE
        scalar = self.source.emit(Expression, f"load {kind.ELEMENT}, {self}, align {self.BYTES}")
        return splat(self.source, kind, scalar.name)

    def store_first(self, value: Lanes) -> None:
        self.source.lines.append(
            f"store {value.ELEMENT} {value.first()}, {self}, align {self.BYTES}"
        )

    def gather(self, offsets: Words, mask: Mask, kind: Any = None) -> Any:
        kind = kind or self.VALUE
        addresses = self.source.emit(_Addresses, f"getelementptr {self.ELEMENT}, {self}, {offsets}")
        name, zeros = f"llvm.masked.gather.{kind.SUFFIX}.v{WIDTH}p0", f"{kind.TYPE} zeroinitializer"
        return self.source.call(kind, name, addresses, f"i32 {self.BYTES}", mask, zeros)

    def load_word(self, number: Any, kind: type[E]) -> E:
        """An Int or a Pointer from an array of 64-bit words."""
        return self.source.emit(kind, f"load {kind.TYPE}, {self.plus_bytes(number * 8)}")

    def store_word(self, number: Any, value: Expression) -> None:
        self.source.lines.append(f"store {value}, {self.plus_bytes(number * 8)}")

    def load_int32(self) -> Int:
        narrow = self.source.emit(Expression, f"load i32, {self}, align 4")
        return self.source.emit(Int, f"sext i32 {narrow.name} to i64")

    def plus_bytes(self, count: Any) -> "Pointer":
        return self.source.emit(Pointer, f"getelementptr i8, {self}, {Int.of(self.source, count)}")

    def prefetch(self, level: int = 1, writes: bool = False) -> None:
        """A hint that the line will soon be used, for the given level of cache."""
        hints = (f"i32 {number}" for number in (int(writes), 4 - level, 1))
        self.source.call(None, "llvm.prefetch.p0", self, *hints)


class DoublePointer(Pointer):
    ELEMENT, BYTES, VALUE = "double", 8, Doubles


def transposed(rows: list[Vector]) -> list[Vector]:
    """The columns of a square of vectors. Each round swaps the corners of smaller blocks."""
    rows, side = list(rows), WIDTH
    while side := side // 2:
        low = [WIDTH + lane - side if lane & side else lane for lane in range(WIDTH)]
        for top in (row for row in range(WIDTH) if not row & side):
            a, b = rows[top], rows[top + side]
            rows[top], rows[top + side] = a.shuffle(b, low), a.shuffle(b, [i + side for i in low])
    return rows


def interleaved(planes: list[Vector]) -> list[Vector]:
    """Vectors of one channel each, as vectors in which the channels alternate."""
    results = []
    for number in range(len(planes)):
        cells = [divmod(number * WIDTH + lane, len(planes)) for lane in range(WIDTH)]
        merged = planes[0].shuffle(planes[0], [pixel for pixel, _ in cells])
        for channel, plane in list(enumerate(planes))[1:]:
            picks = [WIDTH + pixel if own == channel else i for i, (pixel, own) in enumerate(cells)]
            merged = merged.shuffle(plane, picks)
        results.append(merged)
    return results
