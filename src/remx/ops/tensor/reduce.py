"""Reductions over any set of axes."""

import math
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import DType, float32, float64, int64, is_floating
from remx.core.errors import MXNetError
from remx.core.types import Shape, TensorType, normalize_axis
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import ShapeOfFirstInput, TwoOutputs


def distinct_axes(axes: Ints, rank: int) -> tuple[int, ...]:
    chosen = sorted(normalize_axis(axis, rank) for axis in axes)
    if len(set(chosen)) < len(chosen):
        raise MXNetError(f"the axes {axes} name a dimension twice")
    return tuple(chosen)


def reduced_shape(shape: Shape, axes: Ints, keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
    return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)


def accumulator(dtype: DType) -> DType:
    """NumPy adds along an outer axis one term at a time, which loses float32 sums of many terms."""
    return float64 if is_floating(dtype) else int64


class Reduction(Op):
    # How backends may accumulate it: "sum", "mean", "max", "min" or "moments".
    reducer: ClassVar[str | None] = None
    memory_bound = True

    def reduced_axes(self, rank: int) -> tuple[int, ...]:
        raise NotImplementedError

    def shapes(self: Any, data: Shape, *_: Shape) -> Any:
        return reduced_shape(data, self.reduced_axes(len(data)), self.keepdims)

    def restored(self, result: Operand, data: Operand) -> Operand:
        """A result with the reduced axes back in place, so that it broadcasts against the input."""
        return result.reshape(reduced_shape(data.shape, self.reduced_axes(data.ndim), True))

    def count(self, shape: Shape) -> int:
        return math.prod(map(shape.__getitem__, self.reduced_axes(len(shape))))

    def keeps_samples_apart(self, rank: int) -> bool:
        return 0 not in self.reduced_axes(rank)


class AxisReduction(Reduction):
    axis: Ints | None = None
    keepdims: bool = False
    exclude: bool = False

    def reduced_axes(self, rank: int) -> tuple[int, ...]:
        if not self.axis:
            return tuple(range(rank))
        if len(self.axis) == 1 and not self.exclude:
            return (normalize_axis(self.axis[0], rank),)
        named = distinct_axes(self.axis, rank)
        return tuple(axis for axis in range(rank) if (axis in named) != self.exclude)


class Sum(AxisReduction):
    """The sum over `axis`, or with `exclude` over the other axes; by default over all."""

    names = ("sum", "sum_axis")
    reducer = "sum"

    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.add.reduce(data, self.reduced_axes(data.ndim), accumulator(data.dtype))

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        shape, dtype, _ = types[0]
        add: Any = np.add.reduce
        axes, count, keep = self.reduced_axes(len(shape)), self.count(shape), self.keepdims
        # So few terms need no wider accumulator.
        if dtype not in (float32, float64) or count > 128 or self.reducer is None:
            return None
        total: Any = lambda data: add(data, axes, None, None, keep)  # noqa: E731
        if len(shape) == 2 and len(axes) == 1 and min(shape) > 1:  # BLAS starts sooner
            ones = np.ones(((1, count), (count, 1))[axes[0]] if keep else count, dtype)
            total = ones.dot if axes == (0,) else methodcaller("dot", ones)
        divisor = np.array(count, dtype)
        return total if self.reducer == "sum" else lambda data: total(data) / divisor

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return self.restored(grad, data).broadcast_to(data.shape)


class Mean(Sum):
    """The mean over `axis`, or with `exclude` over the other axes; by default over all."""

    names = ("mean",)
    reducer = "mean"

    def compute(self, data: np.ndarray) -> np.ndarray:
        return super().compute(data) / self.count(data.shape)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return super().gradient(F, grad / self.count(data.shape), output, data)


class NanSum(Sum):
    """The sum, counting NaN as 0."""

    names = ("nansum",)
    reducer = None

    def compute(self, data: np.ndarray) -> np.ndarray:
        return super().compute(np.where(data == data, data, data.dtype.type(0)))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return self.restored(grad, data).masked(data.equals(data))


class Prod(AxisReduction):
    """The product over `axis`, or with `exclude` over the other axes; by default over all."""

    names = ("prod",)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.multiply.reduce(data, self.reduced_axes(data.ndim), accumulator(data.dtype))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        others = F(OtherFactors(axis=self.axis, exclude=self.exclude), data)
        return self.restored(grad, data).masked(others)


class OtherFactors(ShapeOfFirstInput, Prod):
    """For each element, the product of the others. A zero among them hides even an infinity."""

    def _as_rows(self, data: Any) -> tuple[Any, Callable[[Any], Any]]:
        """A matrix with a column for each product, and the way back."""
        axes = self.reduced_axes(data.ndim)
        order = [*axes, *(axis for axis in range(data.ndim) if axis not in axes)]
        moved, back = data.transpose(order), np.argsort(order).tolist()
        rows = moved.reshape((self.count(data.shape), math.prod(moved.shape[len(axes) :])))
        return rows, lambda result: result.reshape(moved.shape).transpose(back)

    def compute(self, data: np.ndarray) -> np.ndarray:
        axes = self.reduced_axes(data.ndim)
        whole = np.multiply.reduce(data, axes, accumulator(data.dtype), keepdims=True)
        if is_floating(data.dtype):
            sizes, limits = np.abs(whole), np.finfo(np.result_type(data.dtype, float32))
            if np.all((sizes >= limits.tiny) & (sizes <= limits.max)):
                return whole.astype(limits.dtype) / data
        # Dividing fails at a zero or an infinity, and where the whole product leaves the range.
        rows, back = self._as_rows(data)
        before, after = np.ones((2, *rows.shape), whole.dtype)
        np.cumprod(rows[:-1], 0, whole.dtype, before[1:])
        np.cumprod(rows[:0:-1], 0, whole.dtype, after[:-1][::-1])
        is_zero = rows == 0
        return back(np.where(is_zero.sum(0) > is_zero, 0, before * after))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        # The second derivatives are symmetric, so this is the slope in the head's direction.
        rows, back = self._as_rows(data)
        return back(_others_and_slopes(F, rows, self._as_rows(grad)[0])[1])


def _others_and_slopes(F: Emitter, rows: Operand, steps: Operand) -> list[Operand]:
    """The product of the other rows, and its derivative along `steps`, by multiplying pairs."""
    count, width = rows.shape
    if count <= 1:
        return [F.constant(value, rows.shape, rows.dtype) for value in (1, 0)]

    def halves(x: Operand, filling: int) -> list[Operand]:
        even = F.Concat(x, F.constant(filling, (1, width), x.dtype), dim=0) if count % 2 else x
        return F.SliceChannel(even, axis=0, num_outputs=2)

    (a, b), (da, db) = halves(rows, 1), halves(steps, 0)
    rest, slope = _others_and_slopes(F, a * b, da * b + a * db)
    pairs = (b * rest, a * rest), (db * rest + b * slope, da * rest + a * slope)
    return [F.slice_axis(F.Concat(*pair, dim=0), axis=0, begin=0, end=count) for pair in pairs]


class NanProd(AxisReduction):
    """The product, counting NaN as 1."""

    names = ("nanprod",)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        factors = F._select(data.equals(data), data, F.constant(1, (), data.dtype))
        return F(Prod(axis=self.axis, keepdims=self.keepdims, exclude=self.exclude), factors)


class Max(AxisReduction):
    """The maximum over `axis`, or with `exclude` over the other axes; by default over all."""

    names = ("max", "max_axis")
    reducer = "max"

    def shapes(self, data: Shape) -> Shape:
        if self.count(data) == 0:
            raise MXNetError("an empty axis has no extreme")
        return super().shapes(data)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.maximum.reduce(data, self.reduced_axes(data.ndim))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return self.restored(grad, data).masked(data.equals(self.restored(output, data)))


class Min(Max):
    """The minimum over `axis`, or with `exclude` over the other axes; by default over all."""

    names = ("min", "min_axis")
    reducer = "min"

    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.minimum.reduce(data, self.reduced_axes(data.ndim))


class Moments(TwoOutputs, Reduction):
    """The mean and the biased variance over `axes`; by default over all."""

    names = ("moments",)
    reducer = "moments"
    floating = True
    axes: Ints | None = None
    keepdims: bool = False

    def reduced_axes(self, rank: int) -> tuple[int, ...]:
        return distinct_axes(self.axes, rank) if self.axes else tuple(range(rank))

    def shapes(self, data: Shape) -> list[Shape]:
        return [reduced_shape(data, self.reduced_axes(len(data)), self.keepdims)] * 2

    def compute(self, data: np.ndarray) -> Any:
        axes, count = self.reduced_axes(data.ndim), self.count(data.shape)
        mean = np.add.reduce(data, axes, float64, keepdims=True) / count
        centre = mean.astype(np.promote_types(data.dtype, np.float32))
        deviation = data - centre
        spread = np.add.reduce(deviation * deviation, axes, float64, keepdims=True) / count
        # Rounding a large mean moves it by much of the spread.
        return mean, np.maximum(spread - (mean - centre) ** 2, 0)

    def gradient(
        self, F: Emitter, grads: list[Operand], outputs: list[Operand], data: Operand
    ) -> Operand:
        by_mean, by_variance, mean = (self.restored(x, data) for x in (*grads, outputs[0]))
        return (by_mean + (data - mean).masked(by_variance * 2)) / self.count(data.shape)
