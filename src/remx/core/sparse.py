"""Sparse values: csr matrices and arrays of which only some rows are stored."""

from typing import NamedTuple

import numpy as np

from remx.core.tensor import Tensor
from remx.core.types import CSR, ROW_SPARSE, Shape, TensorType


class Compressed(NamedTuple):
    """A sparse value as kernels see it. `indptr` is None for row_sparse; indices are int64."""

    shape: Shape
    values: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray | None = None

    @property
    def stype(self) -> str:
        return ROW_SPARSE if self.indptr is None else CSR

    def dense(self) -> np.ndarray:
        result = np.zeros(self.shape, self.values.dtype)
        if self.indptr is None:
            result[self.indices] = self.values
        else:
            rows = np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))
            result[rows, self.indices] = self.values
        return result

    @staticmethod
    def of(dense: np.ndarray, stype: str) -> "Compressed":
        if stype == ROW_SPARSE:
            stored = np.flatnonzero((dense != 0).any(axis=tuple(range(1, dense.ndim))))
            return Compressed(dense.shape, dense[stored], stored.astype(np.int64))
        rows, columns = np.nonzero(dense)
        indptr = np.searchsorted(rows, np.arange(len(dense) + 1)).astype(np.int64)
        return Compressed(dense.shape, dense[rows, columns], columns.astype(np.int64), indptr)


class SparseTensor:
    """Immutable in structure: a write replaces an array's SparseTensor as a whole."""

    __slots__ = ("parts", "type")

    def __init__(self, value: Compressed) -> None:
        self.type = TensorType(value.shape, value.values.dtype, value.stype)
        # The stored values, their indices and, for csr, the row pointers.
        self.parts = [Tensor.adopt(np.array(p, order="C")) for p in value[1:] if p is not None]

    def read(self) -> Compressed:
        return Compressed(self.type.shape, *(part.read() for part in self.parts))
