"""Norms, running sums and checks for overflow."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import DType, bool_, float64, int64
from remx.core.errors import MXNetError
from remx.core.types import Shape, normalize_axis
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import Float32Result, NoGradient
from remx.ops.primitives.linear import Linear
from remx.ops.tensor.binary import share
from remx.ops.tensor.reduce import Reduction, accumulator, distinct_axes


class Norm(Reduction):
    """The L1 or L2 norm of the elements along `axis`; by default of all."""

    names = ("norm",)
    ord: int = 2
    axis: Ints | None = None
    out_dtype: DType | None = None
    keepdims: bool = False

    def check(self) -> None:
        if self.ord not in (1, 2):
            raise MXNetError("ord must be 1 or 2")

    def reduced_axes(self, rank: int) -> tuple[int, ...]:
        return distinct_axes(self.axis, rank) if self.axis else tuple(range(rank))

    def dtypes(self, shared: DType | None, data: DType | None) -> DType | None:
        return shared if self.out_dtype is None else self.out_dtype

    def compute(self, data: np.ndarray) -> np.ndarray:
        # In float64, the squares of narrower types cannot overflow.
        wide, axes = data.astype(float64, copy=False), self.reduced_axes(data.ndim)
        if self.ord == 1:
            return np.add.reduce(np.abs(wide), axes)
        return np.sqrt(np.add.reduce(wide * wide, axes))

    def expand(self, F: Emitter, data: Operand) -> Operand:
        wide, axes = data.astype(float64), self.reduced_axes(data.ndim)
        total = F.abs(wide).sum(axes) if self.ord == 1 else F.sqrt(F.square(wide).sum(axes))
        return total.reshape(self.shapes(data.shape))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        grad = self.restored(grad, data).astype(data.dtype)
        if self.ord == 1:
            return grad.masked(F.sign(data))
        norm = self.restored(output, data).astype(data.dtype)
        return share(grad, norm).masked(data)


class CumSum(Linear):
    """Running sums along an axis; by default, of the flattened array."""

    names = ("_np_cumsum", "cumsum")
    inputs = ("a",)
    memory_bound = True
    axis: int | None = None
    dtype: DType | None = None

    def shapes(self, a: Shape) -> Shape:
        if self.axis is None:
            return (math.prod(a),)
        normalize_axis(self.axis, len(a) or 1)
        return a or (1,)

    def dtypes(self, shared: DType | None, a: DType | None) -> DType | None:
        if self.dtype is not None:
            return self.dtype
        return int64 if shared == bool_ else shared

    def compute(self, a: np.ndarray) -> np.ndarray:
        terms = a if self.dtype is None else a.astype(self.dtype, copy=False)
        dtype = terms.dtype if terms.dtype.kind in "iu" else accumulator(terms.dtype)
        return np.cumsum(terms.astype(dtype, copy=False), self.axis, dtype)

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        return np.flip(self.compute(np.flip(grad, self.axis)), self.axis)


class DivSqrtDim(Op):
    """The input divided by the square root of its last dimension."""

    names = ("_contrib_div_sqrt_dim",)
    floating = True

    def shapes(self, data: Shape) -> Shape:
        normalize_axis(-1, len(data))
        return data

    def compute(self, data: Any) -> Any:
        return data / math.sqrt(data.shape[-1])

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return self.expand(F, grad)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return self.compute(data)


class _FiniteCheck(Float32Result, NoGradient):
    def check(self: Any) -> None:
        if not self.init_output:
            raise MXNetError("without an earlier result as `out` in mx.nd, it is not supported")

    def shapes(self, *inputs: Shape) -> Shape:
        return (1,)

    def compute(self, *inputs: np.ndarray) -> Any:
        return np.array(all(np.isfinite(x).all() for x in inputs))


class AllFinite(_FiniteCheck):
    """1 if no element is NaN or infinite, otherwise 0."""

    names = ("all_finite",)
    init_output: bool = True


class MultiAllFinite(_FiniteCheck):
    """1 if no element of any of the arrays is NaN or infinite, otherwise 0."""

    names = ("multi_all_finite",)
    variadic = "num_arrays"
    num_arrays: int = 1
    init_output: bool = True

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"array_{i}" for i in range(self.num_arrays))

    own_dtype = property(input_names)
