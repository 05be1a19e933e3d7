"""How a product multiplies and adds. Narrow numbers go several to a 32-bit word, in one instruction.

Words and sums travel as Vectors, whatever their bits mean, so tiles need not know the difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from remx.backends.llvm.language.narrow import pointer_to, rounded_to_bfloat16
from remx.backends.llvm.language.values import (
    ROUNDING,
    WIDTH,
    Lanes,
    Source,
    Vector,
    Words,
    binary,
)
from remx.backends.target import target
from remx.core.dtypes import DType, float32, float64, int8, int16, int32, is_bfloat16, uint8

# For each width, the feature of x86 that has pmaddwd, and LLVM's name for that.
_MULTIPLYING_PAIRS = {
    4: ("sse2", "sse2.pmadd.wd"),
    8: ("avx2", "avx2.pmadd.wd"),
    16: ("avx512bw", "avx512.pmaddw.d.512"),
}
# The same features have pmaddubsw.
_MULTIPLYING_BYTES = {8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}


class _Pairs(Lanes):
    TYPE = f"<{2 * WIDTH} x bfloat>"


class Shorts(Lanes):
    TYPE = f"<{2 * WIDTH} x i16>"
    __add__, __sub__, __mul__ = binary("add"), binary("sub"), binary("mul")

    @staticmethod
    def literal(value: Any) -> str:
        return f"splat (i16 {value})"


class Quads(Lanes):
    TYPE = f"<{4 * WIDTH} x i8>"


@dataclass(frozen=True)
class Arithmetic:
    """That of float32."""

    # What its words are packed and summed as.
    dtype: ClassVar[DType] = float32
    per_word: ClassVar[int] = 1
    # What the instruction takes a vector of words for.
    numbers: ClassVar[type[Lanes]] = Vector
    # Data is shifted by 128 to suit the instruction, so each sum starts from minus what that adds.
    shifts: ClassVar[bool] = False

    def word(self, numbers: Sequence[Vector]) -> Vector:
        return numbers[0]

    def preparation(self, source: Source) -> Callable[[Vector], Vector]:
        """What makes a word of data a factor for `multiply_add`. Ask for it outside the loop."""
        return lambda word: word

    def spread(self, words: Vector) -> list[Any]:
        """Each of them in every lane, in the form that LLVM makes a part of `multiply_add`."""
        numbers, n = words.reinterpret(self.numbers), self.per_word
        picks = ([*range(word * n, (word + 1) * n)] * WIDTH for word in range(WIDTH))
        return [numbers.shuffle(numbers, lanes) for lanes in picks]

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
    """Both processors flush subnormal numbers. Arm's also rounds to odd, which doubles the error of
    an addition: over the longest sum that is still far below that of one bfloat16."""

    per_word, numbers = 2, _Pairs

    def word(self, numbers: Sequence[Vector]) -> Vector:
        low, high = (rounded_to_bfloat16(x).reinterpret(Words) for x in numbers)
        return ((low >> 16) | high).reinterpret(Vector)

    def spread(self, words: Vector) -> list[Any]:
        # The fence costs nothing. Without it LLVM loads these as floats, and misses the pattern.
        pairs = words.reinterpret(_Pairs)
        return super().spread(pairs.source.call(_Pairs, "llvm.arithmetic.fence.v8bf16", pairs))

    def multiply_add(self, factor: Vector, weights: Vector, total: Vector) -> Vector:
        # On Arm only the last operand can be a lane.
        pairs = [x.reinterpret(_Pairs) for x in (factor, weights)][:: -1 if target().is_arm else 1]
        name = (
            "aarch64.neon.bfdot.v4f32.v8bf16" if target().is_arm else "x86.avx512bf16.dpbf16ps.512"
        )
        return total.source.call(Vector, f"llvm.{name}", total, *pairs)


@dataclass(frozen=True)
class _Integers(Arithmetic):
    """Sums are exact, in 32 bits. Weights are signed."""

    def word(self, numbers: Sequence[Vector]) -> Vector:
        word: Any = 0
        bits = 32 // self.per_word
        for place, number in enumerate(numbers):
            word = (((number + ROUNDING).reinterpret(Words) & 2**bits - 1) << bits * place) | word
        return word.reinterpret(Vector)

    def add(self, total: Vector, other: Vector) -> Vector:
        return (total.reinterpret(Words) + other.reinterpret(Words)).reinterpret(Vector)

    def result(self, total: Vector) -> Vector:
        return pointer_to(int32).widened(total.reinterpret(Words))


@dataclass(frozen=True)
class _Int16(_Integers):
    """For codes on x86: in Winograd's products, and without VNNI, where bytes would saturate."""

    per_word, numbers = 2, Shorts

    def multiply_add(self, factor: Vector, weights: Vector, total: Vector) -> Vector:
        if target().multiplies_int8:
            # Given the intrinsic, LLVM splits some into two instructions, for a shorter wait.
            prefix, r = ("", "v") if WIDTH == 16 else ("{vex} ", "x")
            code = f'asm "{prefix}vpdpwssd $3, $2, $0", "={r},0,{r},{r}"'
            call = f"call {Vector.TYPE} {code}({total}, {factor}, {weights}) nounwind memory(none)"
            return total.source.emit(Vector, call)
        name = _MULTIPLYING_PAIRS[WIDTH][1]
        pairs = (x.reinterpret(Shorts) for x in (factor, weights))
        return self.add(
            total, total.source.call(Words, f"llvm.x86.{name}", *pairs).reinterpret(Vector)
        )


@dataclass(frozen=True)
class _Bytes(_Integers):
    """With x86's vpdpbusd or Arm's usdot if the data is unsigned, and otherwise with sdot."""

    per_word, numbers = 4, Quads
    is_unsigned: bool

    def multiply_add(self, factor: Vector, weights: Vector, total: Vector) -> Vector:
        kind: type[Lanes] = Words
        name = f"x86.avx512.vpdpbusd.{32 * WIDTH}"
        if target().is_arm:
            kind, name = Quads, f"aarch64.neon.{'us' if self.is_unsigned else 's'}dot.v4i32.v16i8"
        if not self.is_unsigned:  # only the last can be a lane
            factor, weights = weights, factor
        operands = total.reinterpret(Words), factor.reinterpret(kind), weights.reinterpret(kind)
        return total.source.call(Words, f"llvm.{name}", *operands).reinterpret(Vector)


@dataclass(frozen=True)
class _ShiftedBytes(_Bytes):
    """For data of the other signedness than the instruction's."""

    shifts = True

    def preparation(self, source: Source) -> Callable[[Vector], Vector]:
        signs = Words.of(source, 0x80808080)
        if not target().is_arm:
            # Hidden from LLVM 22, whose instruction selection never ends if it sees the constant.
            signs = source.emit(Words, f'call {Words.TYPE} asm "", "=v,0"({signs})')
        return lambda word: (word.reinterpret(Words) ^ signs).reinterpret(Vector)


@dataclass(frozen=True)
class _SmallBytes(_Integers):
    """Three instructions where 16 bits take four. The first saturates unless the weights are small."""

    per_word, numbers = 4, Quads

    is_available = WIDTH in _MULTIPLYING_BYTES

    def multiply_add(self, factor: Vector, weights: Vector, total: Vector) -> Vector:
        source, name = total.source, f"llvm.x86.{_MULTIPLYING_BYTES[WIDTH]}"
        pairs = source.call(Shorts, name, factor.reinterpret(Quads), weights.reinterpret(Quads))
        # The ones stay in memory. LLVM would give them a register, and spill sums.
        code = f'asm "vpmaddwd $2, $1, $0", "=v,v,m"({pairs}, {Shorts.of(source, 1)})'
        sums = source.emit(Vector, f"call {Vector.TYPE} {code} nounwind memory(none)")
        return self.add(total, sums)


FLOAT32, INT16, SMALL_BYTES = Arithmetic(), _Int16(), _SmallBytes()


def plain_arithmetic(dtype: DType) -> Arithmetic:
    """With one number to a word."""
    return _Float64() if dtype == float64 else FLOAT32


def arithmetic_for(data: DType) -> Arithmetic | None:
    """None if the processor lacks the instruction."""
    if data in (float32, float64):
        return plain_arithmetic(data)
    if is_bfloat16(data):
        return _Bfloat16() if target().multiplies_bfloat16 else None
    if data == int16:
        return INT16 if target().has(_MULTIPLYING_PAIRS[WIDTH][0]) else None
    if data not in (int8, uint8) or not target().multiplies_int8:
        return None
    is_unsigned = not target().is_arm or (data == uint8 and target().has("i8mm"))
    return (_Bytes if is_unsigned == (data == uint8) else _ShiftedBytes)(is_unsigned)
