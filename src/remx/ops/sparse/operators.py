"""Operators that exist for sparse arrays. Each also has a meaning for dense ones."""

from typing import Any

import numpy as np

from remx.core.errors import MXNetError, MXNetIndexError
from remx.core.sparse import Compressed, Stored, densified, rows_of
from remx.core.types import (
    CSR,
    DENSE,
    ROW_SPARSE,
    Implied,
    Shape,
    Shapes,
    normalize_axis,
    same_shape,
)
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op, registry
from remx.ops.common_rules import GivenShape, Int64Result, NoGradient, ShapeOfFirstInput
from remx.ops.primitives.direct import compressed
from remx.ops.primitives.linear import scatter_add
from remx.ops.primitives.summation import summing_dtype
from remx.ops.sparse.products import scattered_rows
from remx.ops.tensor.indexing import Embedding, valid_positions
from remx.ops.tensor.reduce import AxisReduction, accumulator


class Retain(Op):
    """A row_sparse array with only the rows of `data` that `indices` lists."""

    names = ("_sparse_retain",)
    inputs = ("data", "indices")
    own_dtype = ("indices",)

    def shapes(self, data: Shape, indices: Shape) -> Shape:
        if not data or len(indices) != 1:
            raise MXNetError("data must have rows, and indices must be a vector")
        return data

    def stypes(self, data: str, indices: str) -> str:
        return ROW_SPARSE

    def compute_sparse(self, data: Stored, indices: Stored) -> Compressed:
        rows = np.unique(densified(indices).astype(np.int64))
        if rows.size and (rows[0] < 0 or rows[-1] >= data.shape[0]):
            culprit = rows[0] if rows[0] < 0 else rows[-1]
            raise MXNetIndexError(f"there is no row {culprit} among {data.shape[0]}")
        if isinstance(data, Compressed) and not data.indices.size:
            rows = rows[:0]
        return Compressed(data.shape, rows_of(data, rows), rows)

    def compute(self, data: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return self.compute_sparse(data, indices).dense()

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        return [lambda: F(self, grad, inputs[1])]


class SparseEmbedding(Embedding):
    """Embedding, always with a row_sparse gradient. It is deterministic whatever is asked."""

    names = ("_contrib_SparseEmbedding",)
    deterministic: bool = False

    def has_sparse_gradient(self) -> bool:
        return True


class EmbeddingGradient(GivenShape):
    """The row_sparse gradient of a weight of this shape, whose rows at `indices` were looked up."""

    names = ("_embedding_gradient",)
    internal = True
    inputs = ("grad", "indices")
    own_dtype = ("indices",)
    shape: Ints

    def stypes(self, grad: str, indices: str) -> str:
        return ROW_SPARSE

    def compute_sparse(self, grad: Stored, indices: Stored) -> Compressed:
        positions = valid_positions(densified(indices), self.shape[0], "clip")
        terms = densified(grad).reshape(positions.size, self.shape[1])
        ones = np.ones(len(terms), terms.dtype)
        return scattered_rows(self.shape[0], positions, ones, np.arange(len(terms)), terms)

    def compute(self, grad: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return self.compute_sparse(grad, indices).dense()

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        return [lambda: F.take(grad, inputs[1])]


def stored_sum(data: Compressed, terms: np.ndarray, axes: tuple[int, ...]) -> Any:
    """The sum over `axes` of the array that stores `terms` where `data` stores its values."""
    wide = accumulator(terms.dtype)
    if data.indptr is None:
        sums = np.add.reduce(terms, axes, wide)
        if 0 in axes:
            return sums
        return Compressed((data.shape[0], *sums.shape[1:]), sums, data.indices).dense()
    if len(axes) == 2:
        return np.add.reduce(terms, None, wide)
    if not axes:
        return data._replace(values=terms).dense()
    if axes == (0,):
        return scatter_add(
            terms.astype(wide).reshape(1, -1, 1), data.indices, data.shape[1]
        ).ravel()
    sums, (filled,) = np.zeros(data.shape[0], wide), np.diff(data.indptr).nonzero()
    sums[filled] = np.add.reduceat(terms.astype(wide), data.indptr[filled])
    return sums


class SquareSum(AxisReduction):
    """The sum of the squares over `axis`. With axis=1 and keepdims, row_sparse stays row_sparse."""

    names = ("_square_sum",)

    def stypes(self, data: str) -> str:
        keeps_rows = self.axis == (1,) and self.keepdims and not self.exclude
        return ROW_SPARSE if data == ROW_SPARSE and keeps_rows else DENSE

    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.square(data.astype(accumulator(data.dtype))).sum(self.reduced_axes(data.ndim))

    def compute_sparse(self, data: Compressed) -> Any:
        values = data.values
        if self.stypes(data.stype) == DENSE:
            squares = np.square(values.astype(accumulator(values.dtype)))
            return stored_sum(data, squares, self.reduced_axes(len(data.shape)))
        values = values.astype(summing_dtype(values.dtype, data.shape[1]), copy=False)
        sums = np.einsum("ij...,ij...->i...", values, values)
        return Compressed(self.shapes(data.shape), sums[:, None], data.indices)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        if data.type.stype == DENSE:
            return self.restored(grad, data) * data * 2
        return F._scatter_broadcast_mul(data, self.restored(grad, data)) * 2


class CountStored(Int64Result, NoGradient):
    """How many values a csr matrix stores, zeros included: in all, or along `axis`.

    Of any other matrix, the elements that are not zero are counted.
    """

    names = ("_contrib_getnnz",)
    axis: int | None = None

    def shapes(self, data: Shape) -> Shape:
        if len(data) != 2:
            raise MXNetError("data must be a matrix")
        return (1,) if self.axis is None else (data[1 - normalize_axis(self.axis, 2)],)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return (data != 0).sum(self.axis)

    def compute_sparse(self, data: Compressed) -> Any:
        data = compressed(data, CSR)
        axes = (0, 1) if self.axis is None else (self.axis % 2,)
        return stored_sum(data, np.ones(len(data.indices), np.int64), axes)


class StoredLike(ShapeOfFirstInput):
    """The elements of lhs, with the storage type of rhs."""

    names = ("_identity_with_attr_like_rhs",)
    inputs = ("lhs", "rhs")

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        return dict.fromkeys(self.inputs, same_shape(same_shape(*inputs), outputs[0]))

    def stypes(self, lhs: str, rhs: str) -> str:
        return rhs

    def compute(self, lhs: Any, rhs: Any) -> Any:
        return lhs

    compute_sparse = compute

    def gradient(self, F: Emitter, grad: Operand, *_: Operand) -> Operand:
        return grad


def _on_stored_values(name: str, plain: str, summary: str, cases: Any, **traits: Any) -> None:
    members = {"names": (name,), "__doc__": summary, "__module__": __name__, "masked": cases}
    type(name, (registry[plain],), members | {"keeps_sparse": False} | traits)


_ANY = (DENSE, ROW_SPARSE, CSR)
_SPARSE = ((ROW_SPARSE,), (CSR,))
# fmt: off
_on_stored_values("_scatter_plus_scalar", "_plus_scalar",
                  "data + scalar, only where data stores a value.", _SPARSE)
_on_stored_values("_scatter_minus_scalar", "_minus_scalar",
                  "data - scalar, only where data stores a value.", _SPARSE)
_on_stored_values("_scatter_elemwise_div", "elemwise_div",
                  "lhs / rhs; if lhs is row_sparse, only in the rows that it stores.",
                  [(ROW_SPARSE, rhs) for rhs in _ANY])
_on_stored_values("_scatter_broadcast_mul", "broadcast_mul",
                  "lhs * rhs, only where lhs stores a value.",
                  [(lhs, rhs) for (lhs,) in _SPARSE for rhs in _ANY], internal=True)
# fmt: on
