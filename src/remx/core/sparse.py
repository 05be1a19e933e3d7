"""Sparse values: csr matrices and arrays of which only some rows are stored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.core.dtypes import DType
from remx.core.tensor import Tensor
from remx.core.types import CSR, ROW_SPARSE, Shape, TensorType


class Compressed(NamedTuple):
    """A sparse value. `indptr` is None for row_sparse; indices are int64.

    Users may give indices in any order, but kernels get them ascending and without repeats.
    """

    shape: Shape
    values: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray | None = None

    @property
    def stype(self) -> str:
        return ROW_SPARSE if self.indptr is None else CSR

    @staticmethod
    def zeros(shape: Shape, dtype: DType, stype: str) -> "Compressed":
        indices = np.zeros(0, np.int64)
        if stype == ROW_SPARSE:
            return Compressed(shape, np.zeros((0, *shape[1:]), dtype), indices)
        return Compressed(shape, np.zeros(0, dtype), indices, np.zeros(shape[0] + 1, np.int64))

    @staticmethod
    def of(source: "np.ndarray | Compressed", stype: str) -> "Compressed":
        """The same elements with this storage type. A conversion stores nothing that is zero."""
        if isinstance(source, Compressed):
            return source if source.stype == stype else source._converted()
        if stype == ROW_SPARSE:
            stored = np.flatnonzero((source != 0).any(axis=tuple(range(1, source.ndim))))
            return Compressed(source.shape, source.take(stored, 0), stored.astype(np.int64))
        keys = np.flatnonzero(source != 0)
        return Compressed.zeros(source.shape, source.dtype, CSR).with_keys(keys, source.take(keys))

    def _converted(self) -> "Compressed":
        if self.indptr is None:
            slots, columns = np.nonzero(self.values)
            return _csr(self.shape, self.values[slots, columns], self.indices[slots], columns)
        kept = self.values != 0
        rows, slots = np.unique(self.rows()[kept], return_inverse=True)
        values = np.zeros((len(rows), self.shape[1]), self.values.dtype)
        values[slots, self.indices[kept]] = self.values[kept]
        return Compressed(self.shape, values, rows)

    def dense(self) -> np.ndarray:
        result = np.zeros(self.shape, self.values.dtype)
        result[self.places()] = self.values
        return result

    def astype(self, dtype: DType) -> "Compressed":
        return self._replace(values=self.values.astype(dtype, copy=False))

    def rows(self) -> np.ndarray:
        """The row of each entry of `values`."""
        if self.indptr is None:
            return self.indices
        return np.arange(self.shape[0], dtype=np.int64).repeat(self.indptr[1:] - self.indptr[:-1])

    def places(self) -> Any:
        """The NumPy index of the stored values in a dense array."""
        return self.indices if self.indptr is None else (self.rows(), self.indices)

    def keys(self) -> np.ndarray:
        """For each entry of `values`, a number that ascends with its place."""
        return self.indices if self.indptr is None else self.rows() * self.shape[1] + self.indices

    def with_keys(self, keys: np.ndarray, values: np.ndarray) -> "Compressed":
        """An array of this shape and storage type with other entries. The keys ascend."""
        if self.indptr is None:
            return Compressed(self.shape, values, keys)
        rows = keys // max(self.shape[1], 1)
        return _csr(self.shape, values, rows, keys - rows * self.shape[1])

    def at(self, keys: np.ndarray) -> np.ndarray:
        """The entries with these valid keys; zeros where nothing is stored."""
        if self.indptr is None and len(self.indices) == self.shape[0]:
            return self.values.take(keys, 0)
        result = np.zeros((len(keys), *self.values.shape[1:]), self.values.dtype)
        if len(self.indices):
            own = self.keys()
            slots = np.minimum(np.searchsorted(own, keys), len(own) - 1)
            found = own[slots] == keys
            result[found] = self.values[slots[found]]
        return result

    def is_ordered(self) -> bool:
        keys = self.keys()
        return bool((keys[1:] > keys[:-1]).all())

    def ordered(self) -> "Compressed":
        """With ascending indices. Of repeated ones the last counts, as it does in `dense`."""
        keys, slots = np.unique(self.keys()[::-1], return_index=True)
        return self.with_keys(keys, self.values[::-1][slots])

    def csr_rows(self, rows: np.ndarray) -> "Compressed":
        """The csr matrix made of these valid rows of a csr matrix."""
        assert self.indptr is not None
        starts = self.indptr[rows]
        lengths = self.indptr[rows + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        slots = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        shape = (len(rows), self.shape[1])
        return Compressed(shape, self.values[slots], self.indices[slots], indptr)


def _csr(shape: Shape, values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Compressed:
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1)).astype(np.int64)
    return Compressed(shape, values, columns.astype(np.int64, copy=False), indptr)


def sparse_fault(value: Compressed, full: bool = True) -> str | None:
    """What is wrong with a sparse value's structure, if anything. `full` checks the indices too."""
    shape, values, indices, indptr = value
    if indices.ndim != 1 or not shape:
        return "the indices must be a vector, and the array must have an axis"
    if indptr is None:
        if values.shape != (len(indices), *shape[1:]):
            return f"{len(indices)} rows of {shape} cannot have values of shape {values.shape}"
    elif len(shape) != 2 or values.shape != indices.shape or indptr.shape != (shape[0] + 1,):
        return f"the sizes of data, indices and indptr do not fit a csr matrix of shape {shape}"
    elif indptr[0] != 0 or indptr[-1] != len(indices) or (np.diff(indptr) < 0).any():
        return "indptr must ascend from 0 to the number of stored values"
    limit = shape[0 if indptr is None else 1]
    if full and indices.size and not 0 <= indices.min() <= indices.max() < limit:
        return f"the indices must lie from 0 to {limit - 1}"
    return None


# What a sparse kernel gets for each input.
Stored = np.ndarray | Compressed


def as_tensor(value: Stored) -> "Tensor | SparseTensor":
    """Takes the value over, without a copy."""
    return SparseTensor(value) if isinstance(value, Compressed) else Tensor.adopt(value)


def densified(value: Stored) -> np.ndarray:
    return value.dense() if isinstance(value, Compressed) else value


def rows_of(value: Stored, rows: np.ndarray) -> np.ndarray:
    """A dense copy of some valid rows, made without reading the others."""
    if not isinstance(value, Compressed):
        return value.take(rows, 0)
    return value.at(rows) if value.indptr is None else value.csr_rows(rows).dense()


def merged_keys(values: Sequence[Compressed]) -> tuple[np.ndarray, np.ndarray]:
    """The keys that any of the values stores, ascending; and where among those each one's are."""
    keys = np.concatenate([value.keys() for value in values])
    order = keys.argsort(kind="stable")  # which merges runs that already ascend
    keys, is_new, slots = keys[order], np.ones(len(keys), bool), np.empty_like(order)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    slots[order] = is_new.cumsum() - 1
    return keys[is_new], slots


class SparseTensor:
    """Fixed in structure: a write replaces an array's SparseTensor as a whole.

    Only a lazy update changes the stored values in place, so two arrays must not share one.
    """

    __slots__ = ("_is_ordered", "parts", "type")

    def __init__(self, value: Compressed, copy: bool = True) -> None:
        """Without `copy`, the caller gives up the value's arrays, which are row-major."""
        self.type = TensorType(value.shape, value.values.dtype, value.stype)
        # The stored values, their indices and, for csr, the row pointers.
        self.parts = [
            Tensor.adopt(np.array(part, order="C") if copy else part)
            for part in value[1:]
            if part is not None
        ]
        self._is_ordered: bool | None = None

    @staticmethod
    def zeros(type_: TensorType) -> "SparseTensor":
        return SparseTensor(Compressed.zeros(*type_), copy=False)

    def read(self) -> Compressed:
        return Compressed(self.type.shape, *(part.read() for part in self.parts))

    def is_ordered(self) -> bool:
        if self._is_ordered is None:
            self._is_ordered = self.read().is_ordered()
        return self._is_ordered
