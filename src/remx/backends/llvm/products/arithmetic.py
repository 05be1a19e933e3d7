"""How a product multiplies and adds. Narrow numbers go several to a 32-bit word, in one instruction.

Words and sums travel as Vectors, whatever their bits mean, so tiles need not know the difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from remx.backends.llvm.language.narrow import rounded_to_bfloat16
from remx.backends.llvm.language.values import ROUNDING, WIDTH, Expression, Source, Vector, Words
from remx.backends.target import target
from remx.core.dtypes import DType, float32, float64, int8, is_bfloat16, uint8


class _Pairs(Expression):
    TYPE = f"<{2 * WIDTH} x bfloat>"


@dataclass(frozen=True)
class Arithmetic:
    """That of float32."""

    # What its words are packed and summed as.
    dtype: ClassVar[DType] = float32
    per_word: ClassVar[int] = 1
    # Data is shifted to be unsigned, so each column's sum starts from minus what that adds.
    shifts: ClassVar[bool] = False

    def word(self, numbers: Sequence[Vector]) -> Vector:
        return numbers[0]

    def preparation(self, source: Source) -> Callable[[Vector], Vector]:
        """What makes a word of data a factor for `multiply_add`. Ask for it outside the loop."""
        return lambda word: word

    def multiply_add(self, factor: Vector, weights: Vector, total: Vector) -> Vector:
        return factor.multiply_add(weights, total)

    def add(self, total: Vector, other: Vector) -> Vector:
        return total + other

    def result(self, total: Vector) -> Vector:
        return total


@dataclass(frozen=True)
class _Float64(Arithmetic):
    dtype = float64


@dataclass(frozen=True)
class _Bfloat16(Arithmetic):
    per_word = 2

    def word(self, numbers: Sequence[Vector]) -> Vector:
        low, high = (rounded_to_bfloat16(x).reinterpret(Words) for x in numbers)
        return ((low >> 16) | high).reinterpret(Vector)

    def multiply_add(self, factor: Vector, weights: Vector, total: Vector) -> Vector:
        pairs = (x.reinterpret(_Pairs) for x in (factor, weights))
        return total.source.call(Vector, "llvm.x86.avx512bf16.dpbf16ps.512", total, *pairs)


@dataclass(frozen=True)
class _Uint8(Arithmetic):
    per_word = 4

    def word(self, numbers: Sequence[Vector]) -> Vector:
        word: Any = 0
        for place, number in enumerate(numbers):
            word = (((number + ROUNDING).reinterpret(Words) & 0xFF) << 8 * place) | word
        return word.reinterpret(Vector)

    def multiply_add(self, factor: Vector, weights: Vector, total: Vector) -> Vector:
        words = (x.reinterpret(Words) for x in (total, factor, weights))
        name = f"llvm.x86.avx512.vpdpbusd.{32 * WIDTH}"
        return total.source.call(Words, name, *words).reinterpret(Vector)

    def add(self, total: Vector, other: Vector) -> Vector:
        return (total.reinterpret(Words) + other.reinterpret(Words)).reinterpret(Vector)

    def result(self, total: Vector) -> Vector:
        return total.reinterpret(Words).to(Vector)


@dataclass(frozen=True)
class _Int8(_Uint8):
    shifts = True

    def preparation(self, source: Source) -> Callable[[Vector], Vector]:
        # Hidden from LLVM 22, whose instruction selection never ends if it sees the constant.
        signs = source.emit(
            Words, f'call {Words.TYPE} asm "", "=v,0"({Words.of(source, 0x80808080)})'
        )
        return lambda word: (word.reinterpret(Words) ^ signs).reinterpret(Vector)


FLOAT32 = Arithmetic()


def plain_arithmetic(dtype: DType) -> Arithmetic:
    """With one number to a word."""
    return _Float64() if dtype == float64 else FLOAT32


def arithmetic_for(data: DType) -> Arithmetic | None:
    """None if the processor lacks the instruction. Its substitutes would be slow, or saturate."""
    if data in (float32, float64):
        return plain_arithmetic(data)
    if is_bfloat16(data):
        return _Bfloat16() if target().multiplies_bfloat16 else None
    return {uint8: _Uint8(), int8: _Int8()}.get(data) if target().multiplies_int8 else None
