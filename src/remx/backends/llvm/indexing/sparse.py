"""Kernels for csr matrices. No Plan holds sparse values, so they are called directly."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from remx.backends.llvm import jit
from remx.backends.llvm.indexing.rows import sum_rows
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.lanes import lane_bits, set_bits
from remx.backends.llvm.language.values import WIDTH, Doubles, Flag, Int, Pointer, Words
from remx.backends.llvm.layers.channels import block_for
from remx.core.dtypes import DType, float32, float64, int64
from remx.core.memory import empty
from remx.core.sparse import Compressed
from remx.core.types import Shape

# Threads share the elements of a flat array in runs of so many.
_RUN = 1 << 12


def csr_product(matrix: Compressed, factor: np.ndarray) -> np.ndarray:
    shape = matrix.shape[0], factor.shape[1]
    work = len(matrix.values) * (shape[1] + 4)
    kernel = jit.direct("sparse:rows", _write_product, block_for(shape[1]), work)
    result = empty(shape, float32)
    kernel.run_once(*_operands(shape, matrix, factor), result)
    return result


def _operands(shape: Shape, matrix: Compressed, factor: np.ndarray) -> Iterator[np.ndarray]:
    arrays: list[Any] = [shape, *matrix[1:], factor]
    dtypes: list[Any] = [int64, float32, int64, int64, float32]
    return map(np.ascontiguousarray, arrays, dtypes)


def _write_product(form: tuple[int, bool]) -> Builder:
    k = Builder(6)
    shape, values, indices, indptr, factor, result = k.operands
    height, width = (shape.load_word(axis, Int) for axis in (0, 1))

    def terms(row: Int) -> Iterator[tuple[Pointer, Doubles]]:
        for slot in k.range(indptr.load_word(row, Int), indptr.load_word(row + 1, Int)):
            weight = (values + slot).broadcast().to(Doubles)
            yield factor + indices.load_word(slot, Int) * width, weight

    for row in k.range(*k.share(height)):
        sum_rows(k, result + row * width, width, *form, partial(terms, row))
    return k


def column_sums(matrix: Compressed, vector: np.ndarray) -> Compressed:
    """As in a linear model's gradient."""
    width = matrix.shape[1]
    sums, is_stored = np.zeros(width), np.zeros(width, float32)
    kernel = jit.direct("sparse:columns", _write_column_sums, (), work=0)
    kernel.run_once(*_operands(matrix.shape, matrix, vector), sums, is_stored)
    (rows,) = (is_stored > 0).nonzero()
    return Compressed((width, *vector.shape[1:]), sums[rows].reshape(-1, *vector.shape[1:]), rows)


def _write_column_sums(_: object) -> Builder:
    k = Builder([float32] * 5 + [float64, float32])
    shape, values, indices, indptr, vector, sums, is_stored = k.operands
    for row in k.range(0, shape.load_word(0, Int)):
        factor = (vector + row).broadcast().to(Doubles)
        for slot in k.range(indptr.load_word(row, Int), indptr.load_word(row + 1, Int)):
            column, value = indices.load_word(slot, Int), (values + slot).broadcast().to(Doubles)
            (sums + column).store_first(value * factor + (sums + column).broadcast())
            (is_stored + column).store_first(k.vector(1))
    return k


def to_csr(matrix: np.ndarray) -> Compressed:
    return Compressed(matrix.shape, *_not_zero(matrix, matrix.shape[1], as_csr=True))


def true_positions(array: np.ndarray) -> np.ndarray:
    return _not_zero(array, _RUN, as_csr=False)[1]


def _not_zero(array: np.ndarray, width: int, as_csr: bool) -> tuple[np.ndarray, ...]:
    """One pass counts each row's values, and the next stores their places."""
    indptr = np.zeros(ceil_div(array.size, width) + 1, int64)
    given = np.array([array.size, width], int64), np.ascontiguousarray(array), indptr
    jit.direct("sparse:values", _write_values, (array.dtype, None), array.size).run_once(*given)
    count = int(indptr.cumsum(out=indptr)[-1])
    stored = empty((count * as_csr,), float32), empty((count,), int64)
    kernel = jit.direct("sparse:values", _write_values, (array.dtype, as_csr), array.size)
    kernel.run_once(*given, *stored)
    return *stored, indptr


def _write_values(form: tuple[DType, bool | None]) -> Builder:
    """It stores values and columns, or positions in the whole array, or with None only counts."""
    dtype, as_csr = form
    k = Builder([float32, dtype] + [float32] * (1 if as_csr is None else 3))
    sizes, array, indptr, *stored = k.operands
    size, width = (sizes.load_word(i, Int) for i in (0, 1))
    for row in k.range(*k.share(ceil_div(size, width))):
        first, slot = (
            row * width,
            k.variable(indptr.load_word(row, Int) if stored else k.integer(0)),
        )
        for start, bits in _words_of_bits(k, array, first, (first + width).min(size)):
            if not stored:
                slot.value += k.call(Int, "llvm.ctpop.i64", bits)
                continue
            for lane in set_bits(k, bits):
                # Another thread of the program may have written to the array since it was counted.
                with k.when(slot.value < indptr.load_word(row + 1, Int)):
                    if as_csr:
                        (stored[0] + slot.value).store_first((array + start + lane).broadcast())
                    stored[1].store_word(slot.value, start + lane - first * int(bool(as_csr)))
                    slot.value += 1
        if stored:
            for unused in k.range(slot.value, indptr.load_word(row + 1, Int)):
                stored[1].store_word(unused, k.integer(0))
        else:
            indptr.store_word(row + 1, slot.value)
    return k


def _words_of_bits(k: Builder, array: Pointer, first: Int, stop: Int) -> Iterator[tuple[Int, Int]]:
    """Runs of elements: where each starts, and a bit for each element that is not zero."""
    whole = stop - (stop - first) % 64
    for start in k.range(first, whole, 64):
        yield start, lane_bits([(array + start + i).load() != 0 for i in range(0, 64, WIDTH)])
    for start in k.range(whole, stop, WIDTH):
        yield start, lane_bits([(array + start).load(k.first_lanes(stop - start)) != 0])


def aligned(first: Compressed, second: Compressed) -> tuple[Compressed, np.ndarray]:
    most = len(first.values) + len(second.values)
    values, others, indices = (
        empty((most,), float32),
        empty((most,), float32),
        empty((most,), int64),
    )
    indptr = np.zeros(first.shape[0] + 1, int64)
    operands = [np.ascontiguousarray(part) for part in (*first[1:], *second[1:])]
    kernel = jit.direct("sparse:merging", _write_merging, (), work=0)
    kernel.run_once(np.array(first.shape, int64), *operands, values, others, indices, indptr)
    count = indptr[-1]
    return Compressed(first.shape, values[:count], indices[:count], indptr), others[:count]


def _write_merging(_: object) -> Builder:
    k = Builder(11)
    shape, *given, values, others, indices, indptr = k.operands
    sides, count = (given[:3], given[3:]), k.variable(k.integer(0))
    slots = [k.variable(k.integer(0)) for _ in sides]

    def add(column: Int, are_stored: Sequence[Any]) -> None:
        """LLVM would turn a choice of values into a branch, which no processor could foresee."""
        for side, slot, is_stored, target in zip(sides, slots, are_stored, (values, others)):
            bits = Words.of(k, 0)
            if is_stored is not None:
                bits = (side[0] + slot.value).broadcast(Words) & (0 - is_stored).in_all_lanes()
                slot.value += is_stored
            (target + count.value).store_first(bits)
        indices.store_word(count.value, column)
        count.value += 1

    def have_more(row: Int, *numbers: int) -> Flag:
        flags = [slots[i].value < sides[i][2].load_word(row + 1, Int) for i in numbers]
        return flags[0] & flags[-1]

    for row in k.range(0, shape.load_word(0, Int)):
        for _ in k.while_(partial(have_more, row, 0, 1)):
            left, right = (side[1].load_word(slot.value, Int) for side, slot in zip(sides, slots))
            add(left.min(right), [(left <= right).to(Int), (right <= left).to(Int)])
        for i, side in enumerate(sides):
            for _ in k.while_(partial(have_more, row, i)):
                own = [k.integer(1) if j == i else None for j in (0, 1)]
                add(side[1].load_word(slots[i].value, Int), own)
        indptr.store_word(row + 1, count.value)
    return k


def zeros(count: int) -> np.ndarray:
    """The background of a sparse value that is made dense."""
    result = empty((count,), float32)
    jit.direct("zeros", _write_zeros, (), count // 4).run_once(np.array(count, int64), result)
    return result


def _write_zeros(_: object) -> Builder:
    k = Builder(2)
    count, result = k.operands
    for start, mask in k.vectors(*k.share(count.load_word(0, Int)), ragged=True):
        (result + start).store(k.vector(0), mask)
    return k
