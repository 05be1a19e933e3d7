"""The matrix product that backends implement, and what it shares with convolutions."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import DType, float32, float64, int32, working_dtype
from remx.core.types import (
    Shape,
    TensorType,
    same_dim,
    same_shape,
)
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.primitives.summation import VECTOR_RUN, matrix_product


def swap_last(x: Operand) -> Operand:
    return x.transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def plain_product(types: Sequence[TensorType]) -> Callable[..., Any] | None:
    """NumPy's quickest call for two matrices of floats, if that is what these are."""
    if not all(len(t.shape) == 2 and t.dtype in (float32, float64) for t in types):
        return None
    if types[0].shape[1] > VECTOR_RUN:
        return matrix_product
    # `dot` starts sooner, but it skips the NaN that a single zero meets.
    return np.ndarray.dot if min(*types[0].shape, *types[1].shape) > 1 else np.matmul


class Product(Op):
    """A sum of products of data and weights.

    If `narrow`, the data is int8, uint8 or bfloat16. The weights, a bias and the result are then
    float32, but a kernel may round the weights: to int8 beside integers, and otherwise to bfloat16.
    If it is also `exact`, it sums integers, has no bias and no gradient, and gives int32.
    """

    heavy = widens = True
    # How many of the first inputs are data. The others are weights.
    data_count: ClassVar[int] = 1
    narrow: bool = False
    exact: bool = False

    own_dtype = property(lambda self: self.input_names() if self.narrow else ())

    def dtypes(self, shared: DType | None, *_: DType | None) -> DType | None:
        return int32 if self.exact else float32 if self.narrow else shared

    def _working(self, dtype: DType) -> DType:
        return float64 if self.exact else float32 if self.narrow else working_dtype(dtype)


class MatMul(Product):
    """(*batch, rows, depth) times (*batch, depth, columns)."""

    inputs = ("lhs", "rhs")
    one_numpy_call = takes_epilogue = True

    def shapes(self, lhs: Shape, rhs: Shape) -> Shape:
        same_dim(lhs[-1], rhs[-2], "the lengths that are summed over")
        return (*(same_shape(lhs[:-2], rhs[:-2]) or ()), lhs[-2], rhs[-1])

    def compute(self, lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        if lhs.itemsize <= 2:
            lhs, rhs = (x.astype(self._working(x.dtype), copy=False) for x in (lhs, rhs))
        return matrix_product(lhs, rhs)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        return plain_product(types)

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, lhs: Operand, rhs: Operand
    ) -> Any:
        if self.exact:
            return None
        return [lambda: F(self, grad, swap_last(rhs)), lambda: F(self, swap_last(lhs), grad)]

    def keeps_samples_apart(self, rank: int) -> bool:
        return rank == 2

    def filter_axis(self, rank: int) -> int | None:
        return 1 if rank == 2 else None
