"""What the indexing kernels share: positions that are read from arrays, and sums of chosen rows."""

from collections.abc import Callable, Iterable
from typing import Any

from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.integers import Int32s
from remx.backends.llvm.language.narrow import as_kind, pointer_to
from remx.backends.llvm.language.values import Doubles, Int, Mask, Pointer, Words, converted
from remx.backends.llvm.layers.channels import channel_blocks
from remx.core.dtypes import DType, is_floating

# The greatest float32 that an int32 holds.
LAST_POSITION = 2**31 - 128
# Each is the address of a row, and its weight or None.
Terms = Iterable[tuple[Pointer, Any]]


def clipped(
    k: Builder, indices: Pointer, dtype: DType, number: Int, length: Int, lanes: Mask | None = None
) -> Words:
    """The positions below `length` that some lanes of indices mean, or without `lanes` one index."""
    pointer = pointer_to(dtype)
    place = pointer.of(k, indices) + number
    value = place.broadcast() if lanes is None else place.load(lanes)
    value = value if is_floating(dtype) else as_kind(value, dtype, pointer.WHOLE)
    value = (value > 0).choose(value, 0)
    value = (value < LAST_POSITION).choose(value, LAST_POSITION)
    if is_floating(dtype):
        words = converted("fptosi", value, Words)
    else:
        words = value.to(Int32s).reinterpret(Words)
    last = (length - 1).in_all_lanes()
    return (words < last).choose(words, last)


def first_integer(k: Builder, words: Words) -> Int:
    return k.emit(Int, f"sext i32 {words.first()} to i64")


def sum_rows(
    k: Builder, target: Pointer, width: Int, block: int, ragged: bool, terms: Callable[[], Terms]
) -> None:
    """`terms` writes a loop. The data say how long it is, so the sum is in double precision."""
    for lanes in channel_blocks(k, width, block, ragged):
        totals = [k.variable(Doubles.of(k, 0)) for _ in lanes]
        for row, weight in terms():
            for total, (column, mask) in zip(totals, lanes):
                term = (row + column).load(mask).to(Doubles)
                total.value = term.multiply_add(1 if weight is None else weight, total.value)
        for total, (column, mask) in zip(totals, lanes):
            (target + column).store(k.vector(total.value), mask)
