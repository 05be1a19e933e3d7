"""Solves triangular systems."""

import numpy as np

from remx.core.types import Shape
from remx.graph.op import Op
from remx.ops.arrays import widened


class SolveTriangular(Op):
    """X with A @ X = B, for three-dimensional stacks. It reads only one triangle of A."""

    inputs = ("A", "B")
    heavy = True
    lower: bool

    def shapes(self, a: Shape, b: Shape) -> Shape:
        return b

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = widened(a), widened(b)
        x, side = np.empty(b.shape, b.dtype), a.shape[-1]
        if len(a) > side and side * b.shape[-1] <= 256:  # many small ones: a row of all at a time
            for row in range(side) if self.lower else reversed(range(side)):
                solved = slice(row) if self.lower else slice(row + 1, side)
                known = np.einsum("nk,nkc->nc", a[:, row, solved], x[:, solved])
                x[:, row] = (b[:, row] - known) / a[:, row, row, None]
        elif b.size:
            from scipy.linalg import get_blas_funcs

            trsm = get_blas_funcs("trsm", (a, b))
            for i in range(len(a)):  # the transposed system is already in BLAS's column order
                x[i] = trsm(1, a[i].T, b[i].T, side=1, lower=not self.lower).T
        return x
