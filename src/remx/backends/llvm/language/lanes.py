"""Magnitudes, and what combines the lanes of a vector."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import (
    WIDTH,
    Expression,
    Int,
    Mask,
    Vector,
    Words,
    splat,
)


def magnitude(value: Vector) -> Vector:
    return value.intrinsic("fabs")


def greater(old: Vector, new: Vector) -> Vector:
    """NaN if either is. In this form a running maximum waits for just one quick instruction."""
    return (new != new).choose(math.nan, (new > old).choose(new, old))


def beats(new: Vector, old: Vector) -> Mask:
    """Whether it is greater, where NaN is the greatest."""
    return ~(new <= old) & (old == old)


def _ordered(name: str, first: Vector, others: Sequence[Vector]) -> Vector:
    # The bits of numbers without a sign are in the numbers' own order, and NaN comes last.
    bits = first.reinterpret(Words)
    for other in others:
        bits = first.source.call(
            Words, f"llvm.{name}.{Words.SUFFIX}", bits, other.reinterpret(Words)
        )
    return bits.reinterpret(Vector)


def largest(first: Vector, *others: Vector) -> Vector:
    """Of magnitudes, in each lane. It is NaN if any of them is."""
    return _ordered("umax", first, others)


def smallest(first: Vector, *others: Vector) -> Vector:
    """Of magnitudes, in each lane. It is NaN only if all of them are."""
    return _ordered("umin", first, others)


class _Word(Expression):
    TYPE = "i32"


def _ordered_lane(name: str, value: Vector) -> Vector:
    source = value.source
    bits = source.call(_Word, f"llvm.vector.reduce.{name}.{Words.SUFFIX}", value.reinterpret(Words))
    return splat(source, Words, bits.name).reinterpret(Vector)


def largest_lane(value: Vector) -> Vector:
    """Of magnitudes, in every lane."""
    return _ordered_lane("umax", value)


def smallest_lane(value: Vector) -> Vector:
    """Of magnitudes, in every lane."""
    return _ordered_lane("umin", value)


def lane_bits(masks: Sequence[Mask]) -> Int:
    """One bit for each lane of the masks, from the lowest up."""
    source, bits = masks[0].source, Int.of(masks[0].source, 0)
    for mask in reversed(masks):
        own = source.emit(Expression, f"bitcast {mask} to i{WIDTH}")
        shifted = source.emit(Int, f"shl {bits}, {WIDTH}")
        wide = source.emit(Int, f"zext i{WIDTH} {own.name} to i64")
        bits = source.emit(Int, f"or {shifted}, {wide.name}")
    return bits


def set_bits(k: Builder, bits: Int) -> Iterator[Int]:
    """A loop over the positions of the bits that are 1."""
    left = k.variable(bits)
    for _ in k.while_(lambda: ~left.value.equals(0)):
        yield k.call(Int, "llvm.cttz.i64", left.value, "i1 true")
        left.value &= k.emit(Int, f"sub {left.value}, 1")


def lane_sums(vectors: Sequence[Vector]) -> Vector:
    """Lane i has the sum of the lanes of vector i modulo their number, which is a power of two."""
    if len(vectors) == 1:  # these shuffles are quicker
        total, distance = vectors[0], WIDTH
        while distance := distance // 2:
            total += total.shuffle(total, [lane ^ distance for lane in range(WIDTH)])
        return total
    for _ in range(WIDTH.bit_length() - 1):
        pairs = zip(vectors[::2], vectors[1::2] or vectors)
        vectors = [
            a.shuffle(b, range(0, 2 * WIDTH, 2)) + a.shuffle(b, range(1, 2 * WIDTH, 2))
            for a, b in pairs
        ]
    return vectors[0]


def thinned(vectors: Sequence[Any], first: int = 0) -> Any:
    """Of n vectors end to end, every n-th lane."""
    cells = [divmod(first + lane * len(vectors), WIDTH) for lane in range(WIDTH)]
    result = vectors[0].shuffle(vectors[0], [lane for _, lane in cells])
    for number, vector in list(enumerate(vectors))[1:]:
        picks = [WIDTH + lane if own == number else i for i, (own, lane) in enumerate(cells)]
        result = result.shuffle(vector, picks)
    return result
