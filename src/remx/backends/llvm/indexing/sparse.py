"""Kernels for csr matrices. No Plan holds sparse values, so they are called directly."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from remx.backends.llvm import jit
from remx.backends.llvm.indexing.rows import sum_rows
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.lanes import lane_bits, set_bits
from remx.backends.llvm.language.values import Doubles, Int, Pointer
from remx.backends.llvm.layers.channels import block_for
from remx.core.dtypes import float32, float64, int64
from remx.core.memory import empty
from remx.core.sparse import Compressed
from remx.core.types import Shape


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
    """One pass counts each row's values, and the next stores them."""
    indptr = np.zeros(len(matrix) + 1, int64)
    given = np.array(matrix.shape, int64), np.ascontiguousarray(matrix), indptr
    jit.direct("sparse:values", _write_values, False, matrix.size).run_once(*given)
    count = int(indptr.cumsum(out=indptr)[-1])
    stored = empty((count,), float32), np.zeros(count, int64)
    jit.direct("sparse:values", _write_values, True, matrix.size).run_once(*given, *stored)
    return Compressed(matrix.shape, *stored, indptr)


def _write_values(stores: bool) -> Builder:
    k = Builder(5 if stores else 3)
    shape, matrix, indptr, *stored = k.operands
    height, width = (shape.load_word(axis, Int) for axis in (0, 1))
    for row in k.range(*k.share(height)):
        line = matrix + row * width
        slot = k.variable(indptr.load_word(row, Int) if stores else k.integer(0))
        for start, mask in k.vectors(0, width, ragged=True):
            bits = lane_bits([(line + start).load(mask) != 0])
            if not stores:
                slot.value += k.call(Int, "llvm.ctpop.i64", bits)
                continue
            for lane in set_bits(k, bits):
                # Another thread of the program may have written to the matrix since it was counted.
                with k.when(slot.value < indptr.load_word(row + 1, Int)):
                    (stored[0] + slot.value).store_first((line + start + lane).broadcast())
                    stored[1].store_word(slot.value, start + lane)
                    slot.value += 1
        if not stores:
            indptr.store_word(row + 1, slot.value)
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
