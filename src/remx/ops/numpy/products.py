"""mx.np's products, each one matrix product between rearrangements; also traces and polynomials."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import DType, float32, float64
from remx.core.errors import MXNetError
from remx.core.types import (
    Implied,
    Shape,
    Shapes,
    TensorType,
    broadcast_shapes,
    normalize_axis,
    same_dim,
)
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.numpy.promotion import NumpyOp, counted, promoted
from remx.ops.primitives import direct
from remx.ops.primitives.linear import Linear
from remx.ops.primitives.matmul import MatMul, plain_product
from remx.ops.primitives.summation import VECTOR_RUN
from remx.ops.tensor.reduce import accumulator, distinct_axes, reduced_shape
from remx.ops.tensor.reshaping import with_dim

_SUMMED = "the lengths that are summed over"


class _Product(NumpyOp, MatMul):
    """As a MatMul, a tiny one is left to NumPy; its kernel and gradient come from `expand`."""

    inputs = ("a", "b")
    compute = Op.compute
    gradient = Op.gradient
    shortcut = Op.shortcut

    def paired(self, a_rank: int, b_rank: int) -> tuple[Sequence[int], Sequence[int]]:
        """The axes of a and of b that are summed over, in pairs and not negative."""
        return ([a_rank - 1], [max(b_rank - 2, 0)]) if a_rank and b_rank else ([], [])

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        a, b = inputs
        if a is None or b is None:
            return {}
        for i, j in zip(*self.paired(len(a), len(b))):
            length = same_dim(a[i], b[j], _SUMMED)
            a, b = with_dim(a, i, length), with_dim(b, j, length)
        return {"a": a, "b": b}


def _others(rank: int, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


class _Contraction(_Product):
    def shapes(self, a: Shape, b: Shape) -> Shape:
        of_a, of_b = self.paired(len(a), len(b))
        return reduced_shape(a, tuple(of_a), False) + reduced_shape(b, tuple(of_b), False)

    def expand(self, F: Emitter, a: Operand, b: Operand) -> Operand:
        of_a, of_b = self.paired(a.ndim, b.ndim)
        left, right = _others(a.ndim, of_a), _others(b.ndim, of_b)
        rows, depth = (math.prod(a.shape[axis] for axis in axes) for axes in (left, of_a))
        columns = math.prod(b.shape[axis] for axis in right)
        lhs = a.transpose((*left, *of_a)).reshape((rows, depth))
        rhs = b.transpose((*of_b, *right)).reshape((depth, columns))
        result = F(MatMul(), lhs, rhs) if of_a else lhs * rhs
        return result.reshape(self.shapes(a.shape, b.shape))


class NumpyDot(_Contraction):
    """Sums the products over the last axis of a and the last but one of b, or its only one."""

    names = ("_np_dot",)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        is_plain = all(len(t.shape) in (1, 2) and t.dtype in (float32, float64) for t in types)
        is_short = is_plain and types[0].shape[-1] <= VECTOR_RUN
        return plain_product(types) or (np.matmul if is_short else None)


class TensorDot(_Contraction):
    """Sums the products over the given pairs of axes."""

    names = ("_npi_tensordot",)
    a_axes_summed: Ints
    b_axes_summed: Ints

    def check(self) -> None:
        if len(self.a_axes_summed) != len(self.b_axes_summed):
            raise MXNetError("both arrays must have as many axes summed over")

    def paired(self, a_rank: int, b_rank: int) -> tuple[Sequence[int], Sequence[int]]:
        if not (a_rank and b_rank):  # the inner product with a number
            return [], []

        def normalized(axes: Ints, rank: int) -> list[int]:
            distinct_axes(axes, rank)
            return [axis % rank for axis in axes]

        return normalized(self.a_axes_summed, a_rank), normalized(self.b_axes_summed, b_rank)


class TensorDotByCount(_Contraction):
    """Sums the products over the last `axes` axes of a and the first ones of b."""

    names = ("_npi_tensordot_int_axes",)
    axes: int

    def paired(self, a_rank: int, b_rank: int) -> tuple[Sequence[int], Sequence[int]]:
        if not 0 <= self.axes <= min(a_rank, b_rank):
            raise MXNetError(f"axes must be from 0 to {min(a_rank, b_rank)}")
        return range(a_rank - self.axes, a_rank), range(self.axes)


class NumpyMatMul(_Product):
    """Multiplies stacks of matrices, which broadcast. A vector is a row of a, or a column of b."""

    names = ("_npi_matmul",)

    def shapes(self, a: Shape, b: Shape) -> Shape:
        if not a or not b:
            raise MXNetError("both arrays must have at least one dimension; use * for a number")
        return (*broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])

    shortcut = NumpyDot.shortcut

    def expand(self, F: Emitter, a: Operand, b: Operand) -> Operand:
        shape = self.shapes(a.shape, b.shape)
        a = a.reshape((1, a.size)) if a.ndim == 1 else a
        b = b.reshape((b.size, 1)) if b.ndim == 1 else b
        if math.prod(b.shape[:-2]) == 1:  # one tall product, with no copies of b
            a, b = a.reshape((math.prod(a.shape[:-1]), a.shape[-1])), b.reshape(b.shape[-2:])
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (x.broadcast_to((*batch, *x.shape[-2:])) for x in (a, b))
        return F(MatMul(), a, b).reshape(shape)


class Trace(NumpyOp, Linear):
    """The sums along the diagonals that lie `offset` above the main one, between two axes."""

    names = ("_np_trace",)
    offset: int = 0
    axis1: int = 0
    axis2: int = 1

    def shapes(self, data: Shape) -> Shape:
        if len(data) < 2:
            raise MXNetError("data must have at least two dimensions")
        return reduced_shape(data, distinct_axes((self.axis1, self.axis2), len(data)), False)

    def dtypes(self, shared: DType | None, data: DType | None) -> DType | None:
        return None if shared is None else counted(shared)

    def compute(self, data: np.ndarray) -> np.ndarray:
        cells = data.diagonal(self.offset, self.axis1, self.axis2)
        return cells.astype(accumulator(data.dtype)).sum(-1)

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        axes = [normalize_axis(axis, len(shape)) for axis in (self.axis1, self.axis2)]
        spread = direct.zeros(shape, grad.dtype)
        diagonal = spread.diagonal(self.offset, *axes)
        diagonal.flags.writeable = True
        diagonal[...] = grad.reshape(*diagonal.shape[:-1], 1)
        return spread


class PolyVal(NumpyOp):
    """The polynomial with the coefficients p, highest power first, at each element of x."""

    names = ("_npi_polyval",)
    inputs = own_dtype = ("p", "x")

    def shapes(self, p: Shape, x: Shape) -> Shape:
        if len(p) != 1:
            raise MXNetError("p must be a vector")
        return x

    def dtypes(self, shared: None, p: DType | None, x: DType | None) -> DType | None:
        return None if p is None or x is None else promoted(p, x)

    def expand(self, F: Emitter, p: Operand, x: Operand) -> Operand:
        dtype = promoted(p.dtype, x.dtype)
        p, x, result = p.astype(dtype), x.astype(dtype), F.constant(0, x.shape, dtype)
        for i in range(p.size):
            term = F.slice_axis(p, axis=0, begin=i, end=i + 1).reshape(())
            result = result * x + term if i else term.broadcast_to(x.shape)
        return result
