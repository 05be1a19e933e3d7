"""Factorisations, solutions, inverses and determinants of stacks of matrices, through LAPACK."""

import math
from typing import Any

import numpy as np

from remx.core.errors import MXNetError
from remx.core.types import Shape
from remx.graph.emitter import Emitter, Operand
from remx.ops.arrays import widened
from remx.ops.common_rules import TwoOutputs
from remx.ops.linalg.matrices import (
    MakeDiag,
    MatrixOp,
    WithTriangular,
    linalg_names,
    matrices,
    product,
    scaled,
    square,
    transposed_if,
    triangle,
)
from remx.ops.primitives.matmul import swap_last
from remx.ops.primitives.triangular import SolveTriangular


def _flipped(a: np.ndarray) -> np.ndarray:
    return a.swapaxes(-1, -2)


def _identity_like(a: Operand) -> Operand:
    return a.F(MakeDiag(), a.F.constant(1, a.shape[-1:], a.dtype))


def _mirrored(a: Operand) -> Operand:
    """The symmetric matrices that have these lower triangles."""
    lower = triangle(a)
    return lower + swap_last(lower).unless(_identity_like(a))


def _per_matrix(numbers: Operand, a: Operand) -> Operand:
    return numbers.reshape((*a.shape[:-2], 1, 1))


class Trsm(WithTriangular):
    """X with A @ X = alpha * B, or X @ A with `rightside`, for a triangular A or its transpose."""

    names = linalg_names("trsm")
    heavy = True

    def expand(self, F: Emitter, a: Operand, b: Operand) -> Operand:
        count, flip = math.prod(a.shape[:-2]), self.transpose != self.rightside
        left, right = (x.reshape((count, *x.shape[-2:])) for x in (a, b))
        solve = SolveTriangular(lower=self.lower != flip)
        x = F(solve, transposed_if(flip, left), transposed_if(self.rightside, right))
        return scaled(transposed_if(self.rightside, x), self.alpha).reshape(b.shape)

    def gradient(self, F: Emitter, grad: Operand, x: Operand, a: Operand, b: Operand) -> Any:
        back = F(self.replace(transpose=not self.transpose, alpha=1.0), a, grad)

        def of_a() -> Operand:
            full = product(swap_last(x), back) if self.rightside else product(back, swap_last(x))
            return -triangle(transposed_if(self.transpose, full), self.lower)

        return [of_a, lambda: scaled(back, self.alpha)]


class _OfSquare(MatrixOp):
    def shapes(self, a: Shape) -> Any:
        return square(a)


class Potrf(_OfSquare):
    """The Cholesky factor L of a positive definite A = L @ L.T; without `lower`, L.T.

    It reads only that triangle of A. The gradient is symmetric.
    """

    names = linalg_names("potrf")
    lower: bool = True

    def compute(self, a: np.ndarray) -> np.ndarray:
        try:
            factor = np.linalg.cholesky(widened(a if self.lower else _flipped(a)))
        except np.linalg.LinAlgError:
            raise MXNetError("a matrix is not positive definite") from None
        return factor if self.lower else _flipped(factor)

    def gradient(self, F: Emitter, grad: Operand, factor: Operand, a: Operand) -> Operand:
        grad, factor = (transposed_if(not self.lower, x) for x in (grad, factor))
        inner = _mirrored(product(swap_last(factor), triangle(grad)))
        half = F(Trsm(transpose=True, alpha=0.5), factor, inner)
        return F(Trsm(rightside=True), factor, half)


class Potri(_OfSquare):
    """The inverse of the matrix whose Cholesky factor is A."""

    names = linalg_names("potri")
    lower: bool = True

    def expand(self, F: Emitter, a: Operand) -> Operand:
        solve = Trsm(lower=self.lower, transpose=not self.lower)
        inverse = F(solve, a, _identity_like(a).broadcast_to(a.shape))
        return product(swap_last(inverse), inverse)


class Gelqf(TwoOutputs, MatrixOp):
    """Q, with orthonormal rows, and a lower triangular L, such that A = L @ Q."""

    names = linalg_names("gelqf")

    def shapes(self, a: Shape) -> list[Shape]:
        rows, columns = matrices(a)[-2:]
        if rows > columns:
            raise MXNetError("A cannot have more rows than columns")
        return [a, (*a[:-1], rows)]

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        return [_flipped(x) for x in np.linalg.qr(_flipped(widened(a)))]

    def gradient(self, F: Emitter, grads: Any, outputs: Any, a: Operand) -> Operand:
        (of_q, of_factor), (q, factor) = grads, outputs
        inner = product(swap_last(factor), triangle(of_factor)) - product(of_q, swap_last(q))
        return F(Trsm(transpose=True), factor, of_q + product(_mirrored(inner), q))


class Syevd(TwoOutputs, MatrixOp):
    """The eigenvectors, as rows, and the ascending eigenvalues of a symmetric matrix.

    Each vector's largest element is positive. It reads only the lower triangle of A, and the
    gradient is symmetric.
    """

    names = linalg_names("syevd")

    def shapes(self, a: Shape) -> list[Shape]:
        return [square(a), square(a)[:-1]]

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        try:
            values, columns = np.linalg.eigh(widened(a))
        except np.linalg.LinAlgError:
            raise MXNetError("the eigenvalues did not converge; is A finite?") from None
        if columns.size:
            # Of elements that tie, the first counts; rounding would pick one at random.
            sizes = np.abs(columns)
            largest = (sizes >= sizes.max(-2, keepdims=True) * (1 - 1e-6)).argmax(-2, keepdims=True)
            columns *= np.sign(np.take_along_axis(columns, largest, -2))
        return [_flipped(columns), values]

    def gradient(self, F: Emitter, grads: Any, outputs: Any, a: Operand) -> Operand:
        (of_rows, of_values), (rows, values) = grads, outputs
        column = values.reshape((*values.shape, 1))
        gaps = column - swap_last(column)
        # Vectors of one eigenvalue can turn freely among themselves, so that adds nothing.
        tied = gaps.equals(0)
        turns = product(of_rows, swap_last(rows)).masked((1 - tied) / (gaps + tied))
        inner = (turns + swap_last(turns)) * 0.5 + F(MakeDiag(), of_values)
        return product(swap_last(rows), product(inner, rows))


class Inverse(_OfSquare):
    """The inverse of each square matrix."""

    names = linalg_names("inverse")

    def compute(self, a: np.ndarray) -> np.ndarray:
        try:
            return np.linalg.inv(widened(a))
        except np.linalg.LinAlgError:
            raise MXNetError("a matrix is singular, and so has no inverse") from None

    def gradient(self, F: Emitter, grad: Operand, output: Operand, a: Operand) -> Operand:
        flipped = swap_last(output)
        return -product(flipped, product(grad, flipped))


class _InverseOrZeros(Inverse):
    names = ()

    def compute(self, a: np.ndarray) -> np.ndarray:
        try:
            return super().compute(a)
        except MXNetError:
            result, regular = np.zeros_like(a), np.linalg.slogdet(widened(a))[0] != 0
            result[regular] = super().compute(a[regular])
            return result


class _Cofactors(_OfSquare):
    """The derivative of the determinant, which exists for singular matrices too."""

    def compute(self, a: np.ndarray) -> np.ndarray:
        a = widened(a)
        determinants = np.asarray(np.linalg.det(a))
        result = _flipped(_InverseOrZeros().compute(a)) * determinants[..., None, None]
        singular = determinants == 0
        if singular.any():
            left, values, right = np.linalg.svd(a[singular])
            others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[:, None, :]).prod(-1)
            signs = np.sign(np.linalg.det(left @ right))
            result[singular] = left * (others * signs[:, None])[:, None, :] @ right
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, a: Operand) -> Operand:
        flipped = swap_last(F(Inverse(), a))
        weight = (grad * output).sum([a.ndim - 2, a.ndim - 1], keepdims=True)
        return weight * flipped - product(output, product(swap_last(grad), flipped))


class Det(MatrixOp):
    """The determinant of each square matrix."""

    names = linalg_names("det")

    def shapes(self, a: Shape) -> Shape:
        return square(a)[:-2]

    def compute(self, a: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.det(widened(a)))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, a: Operand) -> Operand:
        return _per_matrix(grad, a).masked(F(_Cofactors(), a))


class SLogDet(TwoOutputs, MatrixOp):
    """The sign of each determinant, and the logarithm of its size.

    A singular matrix gives 0 and -inf, and has the gradient 0.
    """

    names = linalg_names("slogdet")

    def shapes(self, a: Shape) -> list[Shape]:
        return [square(a)[:-2]] * 2

    def compute(self, a: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(x) for x in np.linalg.slogdet(widened(a))]

    def gradient(self, F: Emitter, grads: Any, outputs: Any, a: Operand) -> Operand:
        return _per_matrix(grads[1], a).masked(swap_last(F(_InverseOrZeros(), a)))
