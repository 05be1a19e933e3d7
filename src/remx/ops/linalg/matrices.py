"""Stacks of matrices: their products, diagonals and triangles."""

import math
from typing import Any, ClassVar

import numpy as np

from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, normalize_axis, same_dim, same_shape
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.arrays import widened
from remx.ops.common_rules import ShapeOfFirstInput
from remx.ops.primitives import direct
from remx.ops.primitives.linear import Adjoint, Linear
from remx.ops.primitives.masking import has_nan
from remx.ops.primitives.matmul import MatMul, swap_last


def linalg_names(name: str) -> tuple[str, str]:
    return f"_linalg_{name}", f"linalg_{name}"


def matrices(shape: Shape, name: str = "A") -> Shape:
    if len(shape) < 2:
        raise MXNetError(f"{name} must have at least two dimensions")
    return shape


def square(shape: Shape) -> Shape:
    side = same_dim(matrices(shape)[-2], shape[-1], "the rows and columns of a square matrix")
    return (*shape[:-2], side, side)


def product(a: Operand, b: Operand) -> Operand:
    return a.F(MatMul(), a, b)


def transposed_if(wanted: bool, x: Operand) -> Operand:
    return swap_last(x) if wanted else x


def scaled(x: Operand, factor: float) -> Operand:
    return x if factor == 1 else x * factor


def _swapped(values: Shape, first: int, second: int) -> Shape:
    result = list(values)
    result[first], result[second] = values[second], values[first]
    return tuple(result)


class MatrixOp(Op):
    inputs: ClassVar[tuple[str, ...]] = ("A",)
    floating = True


class Triangle(ShapeOfFirstInput, Linear):
    """The matrices with zeros above their diagonal, or below it."""

    lower: bool

    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.tril(data) if self.lower else np.triu(data)

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        return self.compute(grad)


def triangle(x: Operand, lower: bool = True) -> Operand:
    return x.F(Triangle(lower=lower), x)


class Gemm2(MatrixOp):
    """alpha * A @ B, of the transposes where asked. Rows lie along `axis`, columns along the last."""

    names = linalg_names("gemm2")
    inputs = ("A", "B")
    heavy = True
    transpose_a: bool = False
    transpose_b: bool = False
    alpha: float = 1.0
    axis: int = -2

    def shapes(self, a: Shape, b: Shape) -> Shape:
        if len(matrices(a)) != len(b):
            raise MXNetError("A and B must have the same number of dimensions")
        if normalize_axis(self.axis, len(a)) == len(a) - 1:
            raise MXNetError("axis cannot be the last one, which holds the columns")
        a, b = _swapped(a, self.axis, -2), _swapped(b, self.axis, -2)
        a = _swapped(a, -1, -2) if self.transpose_a else a
        b = _swapped(b, -1, -2) if self.transpose_b else b
        return _swapped(MatMul().shapes(a, b), self.axis, -2)

    def expand(self, F: Emitter, a: Operand, b: Operand) -> Operand:
        order = _swapped(tuple(range(a.ndim)), self.axis, -2)
        a = transposed_if(self.transpose_a, a.transpose(order))
        b = transposed_if(self.transpose_b, b.transpose(order))
        return scaled(product(a, b), self.alpha).transpose(order)


class Gemm(MatrixOp):
    """alpha * A @ B + beta * C, with transposes and `axis` as for gemm2."""

    names = linalg_names("gemm")
    inputs = ("A", "B", "C")
    heavy = True
    transpose_a: bool = False
    transpose_b: bool = False
    alpha: float = 1.0
    beta: float = 1.0
    axis: int = -2

    def _product(self) -> Gemm2:
        return Gemm2(**{name: getattr(self, name) for name in Gemm2.attributes()})

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        a, b, _ = inputs
        return {"C": outputs[0] if a is None or b is None else self._product().shapes(a, b)}

    def shapes(self, a: Shape, b: Shape, c: Shape) -> Shape | None:
        return same_shape(self._product().shapes(a, b), c)

    def expand(self, F: Emitter, a: Operand, b: Operand, c: Operand) -> Operand:
        result = F(self._product(), a, b)
        # As in BLAS, C is not read if beta is 0, and so may hold anything.
        return result + scaled(c, self.beta) if self.beta else result


class Syrk(MatrixOp):
    """alpha * A @ A.T, or with `transpose` alpha * A.T @ A."""

    names = linalg_names("syrk")
    heavy = True
    transpose: bool = False
    alpha: float = 1.0

    def shapes(self, a: Shape) -> Shape:
        side = matrices(a)[-1 if self.transpose else -2]
        return (*a[:-2], side, side)

    def expand(self, F: Emitter, a: Operand) -> Operand:
        a = transposed_if(self.transpose, a)
        return scaled(product(a, swap_last(a)), self.alpha)


class WithTriangular(MatrixOp):
    """Combines B with one triangle of A, which is on B's left unless `rightside`."""

    inputs = ("A", "B")
    transpose: bool = False
    rightside: bool = False
    lower: bool = True
    alpha: float = 1.0

    def shapes(self, a: Shape, b: Shape) -> Shape:
        factors = (matrices(b, "B"), square(a))
        return MatMul().shapes(*(factors if self.rightside else factors[::-1]))


class Trmm(WithTriangular):
    """alpha * A @ B, or with `rightside` alpha * B @ A, for a triangular A or its transpose."""

    names = linalg_names("trmm")

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = (widened(x) for x in (a, b))
        a, flip = Triangle(lower=self.lower).compute(a), self.transpose != self.rightside
        a, b = a.swapaxes(-1, -2) if flip else a, b.swapaxes(-1, -2) if self.rightside else b
        result = _triangular_product(a, b, self.lower != flip)
        result *= self.alpha
        return result.swapaxes(-1, -2) if self.rightside else result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, a: Operand, b: Operand) -> Any:
        def of_a() -> Operand:
            full = product(swap_last(b), grad) if self.rightside else product(grad, swap_last(b))
            return scaled(triangle(transposed_if(self.transpose, full), self.lower), self.alpha)

        return [of_a, lambda: F(self.replace(transpose=not self.transpose), a, grad)]


def _triangular_product(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    result = a @ b
    if has_nan(result):  # it may come from the other triangle's zeros, which are no terms
        for row in range(a.shape[-1]):
            terms = slice(row + 1) if lower else slice(row, None)
            result[..., row : row + 1, :] = a[..., row : row + 1, terms] @ b[..., terms, :]
    return result


class _Extraction(Linear, MatrixOp):
    """Takes some cells of each square matrix into a vector."""

    offset: int = 0

    def count(self, diagonal: int) -> int:
        """How many cells it takes, if the diagonal `offset` has this length."""
        raise NotImplementedError

    def cells(self, side: int) -> tuple[np.ndarray, ...]:
        raise NotImplementedError

    def shapes(self, a: Shape) -> Shape:
        side = square(a)[-1]
        if self.offset and abs(self.offset) >= side:
            raise MXNetError(f"a matrix of {side} rows has no diagonal {self.offset}")
        return (*a[:-2], self.count(side - abs(self.offset)))

    def compute(self, a: np.ndarray) -> np.ndarray:
        rows, columns = self.cells(a.shape[-1])
        return a[..., rows, columns]

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        result, (rows, columns) = direct.zeros(shape, grad.dtype), self.cells(shape[-1])
        result[..., rows, columns] = grad
        return result


class ExtractDiag(_Extraction):
    """The diagonal of each square matrix that lies `offset` above the main one."""

    names = linalg_names("extractdiag")

    def count(self, diagonal: int) -> int:
        return diagonal

    def cells(self, side: int) -> tuple[np.ndarray, ...]:
        steps = np.arange(side - abs(self.offset))
        return steps + max(-self.offset, 0), steps + max(self.offset, 0)


class ExtractTrian(_Extraction):
    """A lower triangle by rows, or an upper one by columns, from the diagonal `offset` outwards.

    `lower` chooses the side only if the offset is 0.
    """

    names = linalg_names("extracttrian")
    lower: bool = True

    def count(self, diagonal: int) -> int:
        return diagonal * (diagonal + 1) // 2

    def cells(self, side: int) -> tuple[np.ndarray, ...]:
        is_lower = self.offset < 0 if self.offset else self.lower
        cells = np.tril_indices(side, -abs(self.offset))
        return cells if is_lower else cells[::-1]


class _Placement(MatrixOp):
    """Puts vectors into the cells that an extraction takes, with zeros elsewhere."""

    extraction: ClassVar[type[_Extraction]]
    offset: int = 0

    def diagonal(self, count: int) -> int:
        raise NotImplementedError

    def shapes(self, a: Shape) -> Shape:
        if not a or (self.offset and a[-1] == 0):
            raise MXNetError("A must hold vectors of at least one element")
        side = UNKNOWN if a[-1] is UNKNOWN else self.diagonal(a[-1]) + abs(self.offset)
        return (*a[:-1], side, side)

    def expand(self, F: Emitter, a: Operand) -> Operand:
        taken = self.extraction(**{name: getattr(self, name) for name in self.attributes()})
        return F(Adjoint(op=taken, shape=self.shapes(a.shape)), a)


class MakeDiag(_Placement):
    """Square matrices that have the vectors on the diagonal `offset` above the main one."""

    names = linalg_names("makediag")
    extraction = ExtractDiag

    def diagonal(self, count: int) -> int:
        return count


class MakeTrian(_Placement):
    """Triangular matrices from the vectors that extracttrian gives."""

    names = linalg_names("maketrian")
    extraction = ExtractTrian
    lower: bool = True

    def diagonal(self, count: int) -> int:
        length = math.isqrt(2 * count)
        if length * (length + 1) != 2 * count:
            raise MXNetError(f"{count} elements do not fill a triangle")
        return length


class SumLogDiag(MatrixOp):
    """The sum of the logarithms of each square matrix's diagonal."""

    names = linalg_names("sumlogdiag")

    def shapes(self, a: Shape) -> Shape:
        return square(a)[:-2]

    def expand(self, F: Emitter, a: Operand) -> Operand:
        return F.log(F(ExtractDiag(), a)).sum([a.ndim - 2])


class KhatriRao(Op):
    """The Kronecker product of the matrices' first columns, of their second ones, and so on."""

    names = ("khatri_rao",)
    variadic = "num_args"
    num_args: int = 1

    def check(self) -> None:
        if self.num_args < 1:
            raise MXNetError("it needs at least one matrix")

    def shapes(self, *factors: Shape) -> Shape:
        columns = UNKNOWN
        for factor in factors:
            if len(factor) != 2:
                raise MXNetError("every input must be a matrix")
            columns = same_dim(columns, factor[1], "the numbers of columns")
        return (math.prod(factor[0] for factor in factors), columns)

    def expand(self, F: Emitter, result: Operand, *factors: Operand) -> Any:
        for factor in factors:
            rows, columns = result.shape
            pairs = result.reshape((rows, 1, columns)) * factor
            result = pairs.reshape((rows * factor.shape[0], columns))
        return result
