"""What the indexing kernels share: positions that are read from arrays, and sums of chosen rows."""

from collections.abc import Callable, Iterable
from typing import Any

from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import Doubles, Int, Pointer, Words
from remx.backends.llvm.layers.channels import channel_blocks

# Each is the address of a row, and its weight or None.
Terms = Iterable[tuple[Pointer, Any]]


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
