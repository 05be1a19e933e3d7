"""Sparse arrays. They save memory and disk; an operator without a sparse kernel makes them dense."""

import sys
from typing import Any

import numpy as np

from mxnet._operators.namespaces import publish
from mxnet.base import NotSupportedForSparseNDArray
from mxnet.context import Context
from mxnet.ndarray import creation
from mxnet.ndarray.arithmetic import add, divide, multiply, subtract
from mxnet.ndarray.conversion import tensor_from
from mxnet.ndarray.dense import NDArray
from mxnet.ndarray.generated import make_function
from mxnet.ndarray.keys import UnsupportedKey, position, span
from mxnet.ndarray.wrapping import array_classes, wrapper_for
from remx.core.dtypes import DType, as_dtype, float32, int64
from remx.core.errors import MXNetError, MXNetValueError
from remx.core.sparse import Compressed, SparseTensor
from remx.core.types import CSR, DENSE, ROW_SPARSE
from remx.formats.ndarray_file import sparse_fault
from remx.runtime.array import read

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "add",
    "array",
    "csr_matrix",
    "divide",
    "empty",
    "multiply",
    "row_sparse_array",
    "subtract",
    "zeros",
]


def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key.start is key.stop is key.step is None


class BaseSparseNDArray(NDArray):
    """What the sparse storage types share."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"\n{self._label()}"

    def _part(self, number: int) -> NDArray:
        return self._placement.wrap(self.tensor.parts[number], None).copy()

    def _with(self, value: Compressed) -> Any:
        return self._placement.wrap(SparseTensor(value), None)

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return self._part(0)

    @property
    def indices(self) -> NDArray:
        """A copy of the stored rows' numbers; for csr, of each stored value's column."""
        return self._part(1)

    def __getitem__(self, key: Any) -> Any:
        if not _is_everything(key):
            raise UnsupportedKey(f"a {self.stype} array cannot be indexed with {key!r}")
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_everything(key):
            raise UnsupportedKey("a sparse array can only be assigned whole: x[:] = value")
        if not isinstance(value, NDArray):
            value = creation.full(self.shape, value, dtype=self.dtype)
        if value is not self:
            value.copyto(self)

    def reshape(self, *shape: Any, **kwargs: Any) -> NDArray:
        """Raises NotSupportedForSparseNDArray."""
        raise NotSupportedForSparseNDArray(self.reshape, None, shape)

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        """A copy with another dtype; without `copy`, the array itself if it has that dtype."""
        if not copy and as_dtype(dtype) == self.dtype:
            return self
        value = read(self.tensor)
        return self._with(value._replace(values=value.values.astype(as_dtype(dtype))))

    def check_format(self, full_check: bool = True) -> None:
        """Raise MXNetError unless the structure is valid and, with `full_check`, indices ascend."""
        value = read(self.tensor)
        fault = sparse_fault(value, full_check)
        if full_check and not fault:
            descents = np.flatnonzero(np.diff(value.indices) <= 0) + 1
            if not np.isin(descents, [] if value.indptr is None else value.indptr).all():
                fault = "the indices must ascend"
        if fault:
            raise MXNetError(f"invalid {self.stype} array: {fault}")


class CSRNDArray(BaseSparseNDArray):
    """A matrix that stores each row's values and their columns. `csr_matrix` makes one."""

    __slots__ = ()

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row starts in `data` and `indices`, and where the last one ends."""
        return self._part(2)

    def __getitem__(self, key: Any) -> Any:
        """A copy of one row, or of consecutive rows, as a csr matrix."""
        if isinstance(key, int | np.integer):
            first = position(int(key), 0, len(self))
            key = slice(first, first + 1)
        if _is_everything(key) or not isinstance(key, slice) or key.step not in (None, 1):
            return super().__getitem__(key)
        rows, (shape, values, indices, indptr) = span(key, len(self)), read(self.tensor)
        bounds = indptr[rows.start : rows.start + len(rows) + 1]
        kept = slice(bounds[0], bounds[-1])
        return self._with(
            Compressed((len(rows), shape[1]), values[kept], indices[kept], bounds - bounds[0])
        )

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        import scipy.sparse

        value = read(self.tensor)
        return scipy.sparse.csr_matrix(value[1:], value.shape, copy=True)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores only some rows. `row_sparse_array` makes one."""

    __slots__ = ()


array_classes.update({CSR: CSRNDArray, ROW_SPARSE: RowSparseNDArray})


def _is_scipy(source: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source)


def _dtype_for(source: Any, dtype: Any) -> DType:
    return as_dtype(getattr(source, "dtype", float32) if dtype is None else dtype)


def _copied(source: Any, dtype: DType) -> np.ndarray:
    return tensor_from(source, dtype).read()


def _from_parts(shape: Any, ctx: Context | None, dtype: Any, data: Any, *index: Any) -> Any:
    values = _copied(data, _dtype_for(data, dtype))
    indices, *indptr = (_copied(part, int64) for part in index)
    if shape is None:
        if not indices.size:
            raise MXNetValueError("a sparse array without values needs a shape")
        extent = int(indices.max()) + 1
        shape = (indptr[0].size - 1, extent) if indptr else (extent, *values.shape[1:])
    shape = tuple(map(int, shape))
    if not indptr and not values.size and not indices.size:
        values = values.reshape(0, *shape[1:])
    value = Compressed(shape, values, indices, *indptr)
    if fault := sparse_fault(value):
        raise MXNetValueError(f"invalid {value.stype} array: {fault}")
    return wrapper_for(ctx)(SparseTensor(value), None)


def _converted(stype: str, source: Any, shape: Any, ctx: Context | None, dtype: Any) -> Any:
    if isinstance(source, tuple):
        if not all(isinstance(dim, int | np.integer) for dim in source):
            raise MXNetValueError(f"this tuple is neither a shape nor the parts of a {stype} array")
        result = zeros(stype, source, ctx, dtype)
    elif getattr(source, "stype", None) == stype:
        result = array(source, ctx, dtype)
    else:
        dense = creation.array(source, ctx, _dtype_for(source, dtype))
        result = dense.tostype(stype).as_in_context(dense.context)
    if shape is not None and tuple(shape) != result.shape:
        raise MXNetValueError(f"the source has the shape {result.shape}, not {shape}")
    return result


def csr_matrix(
    arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None
) -> CSRNDArray:
    """A csr matrix from a dense or sparse matrix, SciPy's too, or from a tuple.

    The tuple is `(data, indices, indptr)`, `(data, (rows, columns))`, or the shape of all zeros.
    """
    if isinstance(arg1, tuple) and len(arg1) == 3:
        return _from_parts(shape, ctx, dtype, *arg1)
    if isinstance(arg1, tuple) and len(arg1) == 2 and isinstance(arg1[1], tuple):
        import scipy.sparse

        dtype = _dtype_for(arg1[0], dtype)
        places = tuple(_copied(index, int64) for index in arg1[1])
        arg1 = scipy.sparse.coo_matrix((_copied(arg1[0], dtype), places), shape)
    if _is_scipy(arg1):
        arg1 = array(arg1, ctx, dtype)
    return _converted(CSR, arg1, shape, ctx, dtype)


def row_sparse_array(
    arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None
) -> RowSparseNDArray:
    """A row_sparse array from another array, from `(data, indices)`, or of zeros from a shape."""
    if isinstance(arg1, tuple) and len(arg1) == 2 and not isinstance(arg1[0], int | np.integer):
        return _from_parts(shape, ctx, dtype, *arg1)
    return _converted(ROW_SPARSE, arg1, shape, ctx, dtype)


def zeros(
    stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any
) -> Any:
    """An array of zeros with this storage type."""
    if stype == DENSE:
        return creation.zeros(shape, ctx, dtype, **kwargs)
    if stype not in (CSR, ROW_SPARSE):
        raise MXNetValueError(f"stype must be 'default', 'row_sparse' or 'csr', not {stype!r}")
    shape = (shape,) if isinstance(shape, int | np.integer) else tuple(shape)
    if min(shape, default=-1) < 0:
        raise MXNetValueError(f"a {stype} array cannot have the shape {shape}")
    indptr = [np.zeros(shape[0] + 1)] if stype == CSR else []
    result = _from_parts(shape, ctx, dtype, [], [], *indptr)
    out = kwargs.pop("out", None)
    if kwargs.keys() - {"name"}:
        raise MXNetValueError(f"zeros does not take {', '.join(kwargs)}")
    return result if out is None else result.copyto(out)


def empty(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """An array with this storage type, to be written to before it is read."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """A copy of a sparse NDArray, or of a SciPy sparse matrix as csr."""
    if isinstance(source_array, BaseSparseNDArray):
        shape, *parts = read(source_array.tensor)
        return _from_parts(shape, ctx, dtype, *(part for part in parts if part is not None))
    if not _is_scipy(source_array):
        raise MXNetValueError("sparse.array copies sparse arrays; use mx.nd.array for dense data")
    matrix = source_array.tocsr(copy=True)
    matrix.sum_duplicates()
    return _from_parts(matrix.shape, ctx, dtype, matrix.data, matrix.indices, matrix.indptr)


__getattr__, __dir__ = publish(globals(), "sparse", make_function)
