"""Sparse arrays. An operator that has no sparse kernel works on dense copies."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet._operators.namespaces import publish
from mxnet.context import Context
from mxnet.ndarray import arithmetic, creation
from mxnet.ndarray.arithmetic import divide
from mxnet.ndarray.conversion import tensor_from
from mxnet.ndarray.dense import NDArray  # noqa: F401  (programs find it here too)
from mxnet.ndarray.generated import make_function
from mxnet.ndarray.sparse_arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from mxnet.ndarray.wrapping import wrapper_for
from remx.core.dtypes import DType, as_dtype, float32, int64
from remx.core.errors import MXNetValueError
from remx.core.sparse import Compressed, SparseTensor, sparse_fault
from remx.core.types import CSR, DENSE, ROW_SPARSE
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


def add(lhs: Any, rhs: Any) -> Any:
    """lhs + rhs, for arrays or numbers. Arrays of one shape and storage type keep that type."""
    return lhs + rhs if isinstance(lhs, BaseSparseNDArray) else arithmetic.add(lhs, rhs)


def subtract(lhs: Any, rhs: Any) -> Any:
    """lhs - rhs, for arrays or numbers. Arrays of one shape and storage type keep that type."""
    return lhs - rhs if isinstance(lhs, BaseSparseNDArray) else arithmetic.subtract(lhs, rhs)


def multiply(lhs: Any, rhs: Any) -> Any:
    """lhs * rhs, for arrays or numbers. With a dense array of its shape, a sparse one stays so."""
    if isinstance(rhs, BaseSparseNDArray) and getattr(lhs, "shape", None) == rhs.shape:
        lhs, rhs = rhs, lhs
    return lhs * rhs if isinstance(lhs, BaseSparseNDArray) else arithmetic.multiply(lhs, rhs)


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


if TYPE_CHECKING:
    import mxnet._stubs.nd_sparse as _stub
    from mxnet._stubs.nd_sparse import *  # noqa: F403

    __all__ += _stub.__all__
else:
    __getattr__, __dir__ = publish(globals(), "sparse", make_function)
