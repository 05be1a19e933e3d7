"""Matrix products in which a factor is sparse. Their cost follows the stored values."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import DType, float32, is_floating
from remx.core.sparse import Compressed, Stored, densified, rows_of
from remx.core.types import CSR
from remx.ops.primitives import direct
from remx.ops.primitives.sorting import grouped
from remx.ops.primitives.summation import matrix_product, sparse_product, summing_dtype


def is_csr(value: Stored) -> bool:
    return isinstance(value, Compressed) and value.stype == CSR


def _scipy_dtype(dtype: DType) -> DType:
    return float32 if is_floating(dtype) and dtype.itemsize == 2 else dtype


def _matrix(value: Compressed) -> Any:
    import scipy.sparse

    value = value.astype(_scipy_dtype(value.values.dtype))
    return scipy.sparse.csr_matrix(value[1:], value.shape)


def _times(matrix: Compressed, factor: np.ndarray) -> np.ndarray:
    flat = factor.reshape(len(factor), math.prod(factor.shape[1:]))
    product = None
    if matrix.values.dtype == flat.dtype == float32 and matrix.values.size and flat.size:
        product = direct.kernels().csr_product(matrix, flat)
    if product is None:
        lhs = _matrix(matrix)
        product = np.asarray(sparse_product(lhs, flat.astype(lhs.dtype, copy=False)))
    return product.reshape(matrix.shape[0], *factor.shape[1:])


def scattered_rows(
    height: int, targets: np.ndarray, weights: np.ndarray, sources: np.ndarray, factor: np.ndarray
) -> Compressed:
    """The row_sparse sum of terms, each of which takes a weighted row of `factor` to a target."""
    rows, order, starts = grouped(targets, height)
    routes = Compressed((len(rows), len(factor)), weights[order], sources[order], starts)
    return Compressed((height, *factor.shape[1:]), _times(routes, factor), rows)


def _with_partners(lhs: Compressed, rhs: Compressed, transpose_a: bool) -> Compressed:
    """With zero for each value that meets a row which rhs does not store, and so is no term."""
    is_term = np.isin(lhs.rows() if transpose_a else lhs.indices, rhs.indices)
    return lhs._replace(values=np.where(is_term, lhs.values, np.zeros((), lhs.values.dtype)))


def _is_crowded(matrix: Compressed) -> bool:
    """Whether a pass over all its columns costs less than sorting what it stores."""
    return matrix.values.dtype == float32 and 0 < matrix.shape[1] <= 8 * len(matrix.values)


def _csr_times(lhs: Compressed, rhs: Stored, transpose_a: bool) -> Stored:
    if isinstance(rhs, Compressed) and not np.isfinite(lhs.values).all():
        lhs = _with_partners(lhs, rhs, transpose_a)
    if transpose_a:
        rhs = densified(rhs)
        is_column = rhs.size == len(rhs) and rhs.dtype == float32 and _is_crowded(lhs)
        found = direct.kernels().column_sums(lhs, rhs) if is_column else None
        return found or scattered_rows(lhs.shape[1], lhs.indices, lhs.values, lhs.rows(), rhs)
    if isinstance(rhs, Compressed) and len(rhs.indices) == rhs.shape[0]:
        rhs = rhs.values
    if isinstance(rhs, np.ndarray) and rhs.flags.c_contiguous and rhs.itemsize != 2:
        return _times(lhs, rhs)
    columns, order, starts = grouped(lhs.indices, lhs.shape[1])
    slots = np.empty_like(order)
    slots[order] = np.arange(len(columns)).repeat(starts[1:] - starts[:-1])
    used = lhs._replace(shape=(lhs.shape[0], len(columns)), indices=slots)
    return _times(used, rows_of(rhs, columns))


def _rows_times(lhs: Any, rhs: Any, transpose_a: bool, transpose_b: bool) -> Stored:
    """The product of matrices that are row_sparse or dense."""
    if isinstance(lhs, Compressed) and not transpose_a:
        values = densified(_rows_times(lhs.values, rhs, False, transpose_b))
        return Compressed((lhs.shape[0], values.shape[1]), values, lhs.indices)
    if isinstance(rhs, Compressed) and transpose_b:
        return densified(_rows_times(rhs, lhs, False, not transpose_a)).T
    # Any stored rows that are left lie along the axis that is summed over.
    stored = [x.indices for x in (lhs, rhs) if isinstance(x, Compressed)]
    if stored:
        terms = np.intersect1d(stored[0], stored[-1], assume_unique=True)
        lhs = rows_of(lhs, terms) if transpose_a else lhs.take(terms, 1)
        rhs = rhs.take(terms, 1) if transpose_b else rows_of(rhs, terms)
    a, b = (x.astype(_scipy_dtype(x.dtype), copy=False) for x in (lhs, rhs))
    return matrix_product(a.T if transpose_a else a, b.T if transpose_b else b)


def product(lhs: Any, rhs: Any, transpose_a: bool, transpose_b: bool) -> Any:
    """What `dot` computes, in whichever storage comes naturally, or NotImplemented."""
    if not (is_csr(lhs) or is_csr(rhs)) and len(lhs.shape) == len(rhs.shape) == 2:
        return _rows_times(lhs, rhs, transpose_a, transpose_b)
    if is_csr(lhs) and is_csr(rhs):
        dtype = summing_dtype(lhs.values.dtype, min(len(lhs.values), len(rhs.values)))
        a, b = _matrix(lhs.astype(dtype)), _matrix(rhs.astype(dtype))
        result = ((a.T if transpose_a else a) @ (b.T if transpose_b else b)).tocsr()
        result.sort_indices()
        index = (part.astype(np.int64) for part in (result.indices, result.indptr))
        return Compressed(result.shape, result.data, *index)
    if is_csr(lhs):
        return _csr_times(
            lhs, np.moveaxis(densified(rhs), -1, 0) if transpose_b else rhs, transpose_a
        )
    if not is_csr(rhs) or len(lhs.shape) != 2:
        return NotImplemented
    # The transpose of the product of the transposes.
    flipped = _csr_times(rhs, lhs if transpose_a else densified(lhs).T, not transpose_b)
    if not isinstance(flipped, Compressed):
        return flipped.T
    (width, height), count = flipped.shape, len(flipped.indices)
    indptr = np.arange(height + 1, dtype=np.int64) * count
    return Compressed(
        (height, width), flipped.values.T.reshape(-1), np.tile(flipped.indices, height), indptr
    )
