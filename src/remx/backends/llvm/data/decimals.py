"""Reads the plain decimal numbers of a text, each to the nearest float64."""

import functools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer
from remx.backends.llvm.language.values import Expression, Flag, Int
from remx.backends.threads import use_pool
from remx.core.cache import LRU
from remx.core.dtypes import float64, uint8
from remx.core.memory import empty

# Any so many fit in 64 bits.
_MOST_DIGITS = 19
# The greatest power of ten in the table, and the greatest that a double holds exactly.
_POWER, _EXACT_POWER = 80, 22
# Far above the relative error of a product of two pairs of doubles.
_DOUBT = 2.0**-96

_kernels: LRU[Kernel] = LRU(64)


class _Byte(Expression):
    TYPE = "i8"


class _Double(Expression):
    TYPE = "double"


@functools.cache
def _powers() -> np.ndarray:
    """Each power of ten as the sum of two doubles."""
    exact = [Fraction(10) ** power for power in range(-_POWER, _POWER + 1)]
    return np.array([(float(x), float(x - Fraction(float(x)))) for x in exact])


class _Scanner(Writer):
    def __init__(self, arguments: Arguments) -> None:
        k = Builder(5, arguments)
        super().__init__(k, k.arguments)
        self.place, self.is_plain = k.variable(k.integer(0)), k.variable(Flag.of(k, True))

    def write(self) -> Builder:
        """A part's numbers start at half its place in the text, since each takes two characters."""
        k, (_, cuts, _, _, ends) = self.k, self.k.operands
        for part in k.range(*k.share(self.parts)):
            self.place.value, stop = (cuts.load_word(part + i, Int) for i in (0, 1))
            end = self._scan(self.place.value // 2, stop)
            ends.store_word(part, self.is_plain.value.choose(end, -1))
        return k

    def _scan(self, first: Int, stop: Int) -> Int:
        k, (numbers, before) = self.k, self.k.operands[2:4]
        count = k.variable(first)
        for _ in k.while_(lambda: (self.place.value < stop) & self.is_plain.value):
            for is_space in k.either(self._is_space()):
                if is_space:
                    self.place.value += 1
                    continue
                previous = k.emit(_Byte, f"trunc {self._code(-1)} to i8")
                k.lines.append(f"store {previous}, {before.plus_bytes(count.value)}")
                numbers.store_word(count.value, self._number())
                count.value += 1
                is_joined = self._code().equals(self.separator)
                self.is_plain.value &= self._is_space(is_joined.to(Int)) ^ is_joined
                self.place.value += 1
        return count.value

    def _code(self, offset: Any = 0) -> Int:
        k = self.k
        byte = k.emit(_Byte, f"load i8, {k.operands[0].plus_bytes(self.place.value + offset)}")
        return k.emit(Int, f"zext {byte} to i64")

    def _is_space(self, offset: Any = 0) -> Flag:
        return self.spaces.load_word(self._code(offset), Int) > 0

    def _is_negative(self) -> Flag:
        is_minus = self._code().equals(ord("-"))
        with self.k.when(is_minus | self._code().equals(ord("+"))):
            self.place.value += 1
        return is_minus

    def _digits(self) -> Iterator[Int]:
        for _ in self.k.while_(lambda: (self._code() >= ord("0")) & (self._code() <= ord("9"))):
            yield self._code() - ord("0")
            self.place.value += 1

    def _number(self) -> Expression:
        k, is_negative = self.k, self._is_negative()
        whole, power = k.variable(k.integer(0)), k.variable(k.integer(0))

        def read_digits() -> Int:
            start = self.place.value
            for digit in self._digits():  # unsigned, so without Int's arithmetic
                tens = k.emit(Int, f"mul {whole.value}, 10")
                whole.value = k.emit(Int, f"add {tens}, {digit.name}")
            return self.place.value - start

        first, leading = self.place.value, read_digits()
        with k.when(self._code().equals(ord("."))):
            self.place.value += 1
            power.value = 0 - read_digits()
        self.is_plain.value &= leading > power.value
        with k.when(leading - power.value > _MOST_DIGITS):
            self._check_length(first)
        with k.when(self._code().equals(ord("e")) | self._code().equals(ord("E"))):
            self.place.value += 1
            is_down, start = self._is_negative(), self.place.value
            exponent = k.variable(k.integer(0))
            for digit in self._digits():
                exponent.value = (exponent.value * 10 + digit).min(1 << 50)
            power.value += is_down.choose(0 - exponent.value, exponent.value)
            self.is_plain.value &= self.place.value > start
        size = k.variable(k.emit(_Double, f"sitofp {whole.value} to double"))
        is_small = k.emit(Flag, f"icmp ult {whole.value}, {2**53}")
        for is_exact in k.either(is_small & (power.value <= 0) & (power.value >= -_EXACT_POWER)):
            if not is_exact:
                size.value = k.emit(_Double, f"uitofp {whole.value} to double")
            with k.when(~power.value.equals(0)):
                if is_exact:  # both are doubles, so their quotient is rounded only once
                    divisor = self.powers.load_word(2 * (_POWER - power.value), _Double)
                    size.value = k.emit(_Double, f"fdiv {size.value}, {divisor.name}")
                else:
                    size.value = self._scaled(whole.value, size.value, power.value)
        return is_negative.choose(k.emit(_Double, f"fneg {size.value}"), size.value)

    def _check_length(self, first: Int) -> None:
        """Of the digits just read, only zeros may lie further back than 64 bits hold."""
        k, left = self.k, self.k.variable(self.k.integer(_MOST_DIGITS))
        for back in k.range(1, self.place.value - first + 1):
            code = self._code(0 - back)
            left.value -= (code >= ord("0")).to(Int)
            self.is_plain.value &= (left.value >= 0) | (code <= ord("0"))

    def _scaled(self, whole: Int, high: _Double, power: Int) -> _Double:
        """whole * 10**power, found in twice the precision. Too near a tie, it is not plain."""
        k, row = self.k, (power + _POWER).max(0).min(2 * _POWER)

        def fma(*operands: Any) -> _Double:
            return k.call(_Double, "llvm.fma.f64", *operands)

        factor, rest = (self.powers.load_word(2 * row + i, _Double) for i in (0, 1))
        lost = k.emit(Int, f"sub {whole}, {k.emit(Int, f'fptoui {high} to i64').name}")
        head = k.emit(_Double, f"fmul {high}, {factor.name}")
        tail = fma(high, factor, k.emit(_Double, f"fneg {head}"))
        tail = fma(k.emit(_Double, f"sitofp {lost} to double"), factor, fma(high, rest, tail))
        below, above = (
            k.emit(_Double, f"fadd {fma(head, f'double {doubt:.20e}', tail)}, {head.name}")
            for doubt in (-_DOUBT, _DOUBT)
        )
        self.is_plain.value &= k.emit(Flag, f"fcmp oeq {below}, {above.name}")
        self.is_plain.value &= row.equals(power + _POWER)
        return above


def read_decimals(text: bytes, separator: int) -> tuple[np.ndarray, np.ndarray] | None:
    use_pool()
    parts = jit.threads_for(len(text))
    kernel = _kernels.get((separator, parts)) or _kernels.put(
        (separator, parts), _kernel(separator, parts)
    )
    cuts = [text.index(b"\n", (len(text) - 1) * part // parts) + 1 for part in range(parts + 1)]
    numbers, before = empty((len(text) // 2,), float64), np.empty(len(text) // 2, uint8)
    ends = np.empty(parts, np.int64)
    kernel.run_once(np.frombuffer(text, np.uint8), np.array(cuts, np.int64), numbers, before, ends)
    spans = [slice(cut // 2, end) for cut, end in zip(cuts, ends.tolist())]
    if any(span.stop < 0 for span in spans):
        return None
    count = spans[0].stop
    for span in spans[1:]:  # each part moves up to the last
        place = slice(count, count := count + span.stop - span.start)
        numbers[place], before[place] = numbers[span], before[span]
    return numbers[:count], before[:count]


def _kernel(separator: int, parts: int) -> Kernel:
    spaces = np.isin(np.arange(256), list({*b" \t\n"} - {separator})).astype(np.int64)
    arguments = Arguments(parts=parts, separator=separator, spaces=spaces, powers=_powers())
    code = jit.compiled("decimals", lambda: _Scanner(arguments).write())
    return jit.kernel("decimals", code, (), (), parts, arguments)
