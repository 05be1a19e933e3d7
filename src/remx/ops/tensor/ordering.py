"""Sorting, and the positions of extremes. Equal elements keep their order, and NaN is the greatest."""

import math
from typing import Any, ClassVar, Literal

import numpy as np

from remx.core.dtypes import DType, float32, working_dtype
from remx.core.errors import MXNetError
from remx.core.sizes.symbols import typical
from remx.core.types import Shape, normalize_axis
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.arrays import widened
from remx.ops.common_rules import GivenDtype, Int64Result, NoGradient
from remx.ops.primitives.linear import Adjoint
from remx.ops.primitives.sorting import sorted_lines, stable_order
from remx.ops.tensor.indexing import Gather, around, check_holds_positions
from remx.ops.tensor.reduce import reduced_shape
from remx.ops.tensor.reshaping import with_dim

# Selecting before sorting pays when a line is this many times longer than what is wanted of it.
_WORTH_SELECTING = 64

# NumPy starts a loop for each line, which takes as long as searching so many elements.
_SHORT_LINE, _MANY = 32, 2048


class ArgMax(NoGradient):
    """The first position of the maximum along an axis, or among all, in the input's dtype."""

    names = ("argmax",)
    find: ClassVar[Any] = staticmethod(np.argmax)
    axis: int | None = None
    keepdims: bool = False

    def shapes(self, data: Shape) -> Shape:
        rank = len(data)
        axes = tuple(range(rank)) if self.axis is None else (normalize_axis(self.axis, rank),)
        if any(data[axis] == 0 for axis in axes):
            raise MXNetError("an empty axis has no extreme")
        return reduced_shape(data, axes, self.keepdims)

    def compute(self, data: np.ndarray) -> Any:
        positions = self.find(widened(data), self.axis)
        if data.itemsize < 4 and positions.size:
            check_holds_positions(data.dtype, positions.max() + 1)
        return positions

    def expand(self, F: Emitter, data: Operand) -> Operand:
        """NumPy is quick along a long last axis. Any other takes two loops."""
        axis = data.ndim - 1 if self.axis is None else self.axis % max(data.ndim, 1)
        is_inner = axis < data.ndim - 1 and data.shape[-1] >= 4
        is_short = typical(data.size) >= _MANY and typical(data.shape[-1]) <= _SHORT_LINE
        has_loops = is_inner or (self.axis is not None and is_short)
        if not has_loops or data.dtype != float32 or not data.size or data.shape[axis] > 2**24:
            return F(FirstExtreme(search=self), data)
        length, reduce = data.shape[axis], F.max if self.find is np.argmax else F.min
        is_found = data.equals(reduce(data, axis=axis, keepdims=True)) >= data.equals(data)
        steps = F._iota(length=length, dtype=float32).reshape(
            with_dim((1,) * data.ndim, axis, length)
        )
        return F.min(F._select(is_found, steps, F.constant(math.inf, (), float32)), axis=axis)


class FirstExtreme(NoGradient):
    """An argmax or argmin that stays whole, for NumPy."""

    search: Op

    def shapes(self, data: Shape) -> Any:
        return self.search.shapes(data)

    def dtypes(self, *dtypes: DType | None) -> Any:
        return self.search.dtypes(*dtypes)

    def compute(self, data: np.ndarray) -> Any:
        return self.search.compute(data)


class ArgMin(ArgMax):
    """The first position of the minimum along an axis, or among all, in the input's dtype."""

    names = ("argmin",)
    find = staticmethod(np.argmin)


class ArgMaxChannel(Op):
    """argmax along axis 1."""

    names = ("argmax_channel",)

    def shapes(self, data: Shape) -> Shape:
        return ArgMax(axis=1).shapes(data)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return F.argmax(data, axis=1)


def _selected(lines: np.ndarray, count: int, ascending: bool) -> np.ndarray:
    """The positions, in their own order, of each line's first `count` elements once sorted."""
    rank = count - 1 if ascending else lines.shape[-1] - count
    threshold = np.partition(lines, rank, -1)[..., rank, None]
    chosen = lines <= threshold if ascending else lines >= threshold
    surplus = chosen.sum(-1, keepdims=True) - count
    if surplus.any():
        tied = lines == threshold
        chosen &= ~tied | (tied.cumsum(-1) <= tied.sum(-1, keepdims=True) - surplus)
    return np.nonzero(chosen)[-1].reshape(*lines.shape[:-1], count)


def _screened(lines: np.ndarray, count: int, ascending: bool) -> np.ndarray | None:
    """Sorts only what beats the best of some blocks. None if that is a lot, or there is a NaN."""
    rows, length, blocks = lines.reshape(-1, lines.shape[-1]), lines.shape[-1], 4 * count
    starts = np.arange(blocks) * (length // blocks)
    best = np.sort((np.minimum if ascending else np.maximum).reduceat(rows, starts, 1))
    passed = rows <= best[:, count - 1, None] if ascending else rows >= best[:, -count, None]
    if np.isnan(best).any() or np.count_nonzero(passed) * 16 > rows.size:
        return None
    row, column = np.divmod(np.flatnonzero(passed), length)
    by_value = stable_order(rows[row, column], ascending)
    ranked = column[by_value[row[by_value].argsort(kind="stable")]]
    firsts = np.searchsorted(row, np.arange(len(rows)))
    return ranked[firsts[:, None] + np.arange(count)].reshape(*lines.shape[:-1], count)


class Order(Int64Result, NoGradient):
    """The positions of the first `count` elements of each line along an axis, once it is sorted."""

    names = ("_order",)
    internal = True
    axis: int
    count: int
    ascending: bool

    def shapes(self, data: Shape) -> Shape:
        return with_dim(data, self.axis, self.count)

    def compute(self, data: np.ndarray) -> np.ndarray:
        lines = data.swapaxes(self.axis, -1).astype(working_dtype(data.dtype), copy=False)
        is_few = 0 < self.count * _WORTH_SELECTING <= lines.shape[-1]
        if is_few and (order := _screened(lines, self.count, self.ascending)) is not None:
            return order.swapaxes(self.axis, -1)
        if is_few and not np.isnan(lines).any():
            chosen = _selected(lines, self.count, self.ascending)
            ranks = stable_order(np.take_along_axis(lines, chosen, -1), self.ascending)
            order = np.take_along_axis(chosen, ranks, -1)
        else:
            order = stable_order(lines, self.ascending)[..., : self.count]
        return order.swapaxes(self.axis, -1)


class TakeAlong(Gather):
    """From each line along an axis, the elements at the valid positions in that line of `indices`."""

    names = ("_take_along",)
    internal = True
    inputs = ("data", "indices")
    own_dtype = ("indices",)
    memory_bound = True
    axis: int
    # No line of `indices` repeats a position.
    is_distinct: bool = False

    def shapes(self, data: Shape, indices: Shape) -> Shape:
        return indices

    def locate(self, data: Shape, indices: np.ndarray) -> Any:
        outer, length, inner = around(data, self.axis)
        chosen = indices.reshape(outer, indices.shape[self.axis], inner)
        flat = (chosen + np.arange(outer)[:, None, None] * length) * inner + np.arange(inner)
        return (1, math.prod(data), 1), flat.reshape(-1)


class _Sorting(Op):
    """Subclasses declare `axis`, where None stands for the flattened array, and `is_ascend`."""

    def lines(self: Any, data: Shape) -> tuple[Shape, int]:
        """The shape that is sorted, and the non-negative axis."""
        if self.axis is None:
            return (math.prod(data),), 0
        return data, normalize_axis(self.axis, len(data))

    def order(self: Any, data: Shape, count: int = 0) -> Order:
        shape, axis = self.lines(data)
        return Order(axis=axis, count=count or shape[axis], ascending=self.is_ascend)

    def shapes(self, data: Shape) -> Any:
        return self.lines(data)[0]


class Sort(_Sorting):
    """The elements in order along an axis."""

    names = ("sort",)
    axis: int | None = -1
    is_ascend: bool = True

    def output_names(self) -> tuple[str, ...]:
        return ("output0",)

    def compute(self, data: np.ndarray) -> np.ndarray:
        shape, axis = self.lines(data.shape)
        lines = widened(data).reshape(shape).swapaxes(axis, -1)
        return sorted_lines(lines, self.is_ascend).swapaxes(axis, -1)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        order, lines = self.order(data.shape), data.reshape(self.shapes(data.shape))
        put_back = Adjoint(op=TakeAlong(axis=order.axis, is_distinct=True), shape=lines.shape)
        return F(put_back, grad.reshape(lines.shape), F(order, lines)).reshape(data.shape)


class ArgSort(GivenDtype, NoGradient, _Sorting):
    """The positions that would put the elements in order along an axis."""

    names = ("argsort",)
    axis: int | None = -1
    is_ascend: bool = True
    dtype: DType = float32

    def shapes(self, data: Shape) -> Shape:
        shape, axis = self.lines(data)
        check_holds_positions(self.dtype, shape[axis])
        return shape

    def compute(self, data: np.ndarray) -> np.ndarray:
        return self.order(data.shape).compute(data.reshape(self.lines(data.shape)[0]))


class TopK(_Sorting):
    """The k greatest or least elements along an axis: their values, positions, both, or a mask."""

    names = ("topk",)
    size_attributes = ("k",)
    axis: int | None = -1
    k: int = 1
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices"
    is_ascend: bool = False
    dtype: DType = float32

    def output_names(self) -> tuple[str, ...]:
        by_kind = {"both": ("output0", "output1"), "value": ("output0",)}
        return by_kind.get(self.ret_typ, ("output",))

    def shapes(self, data: Shape) -> list[Shape]:
        shape, axis = self.lines(data)
        if self.k > shape[axis]:
            raise MXNetError(f"k cannot exceed the {shape[axis]} elements along the axis")
        if self.ret_typ == "mask":
            return [data]
        if self.ret_typ != "value":
            check_holds_positions(self.dtype, shape[axis])
        return [with_dim(shape, axis, self.k) if self.k > 0 else shape] * len(self.output_names())

    def dtypes(self, shared: DType | None, data: DType | None) -> list[DType | None]:
        by_kind: dict[str, Any] = {"both": [shared, self.dtype], "indices": [self.dtype]}
        return by_kind.get(self.ret_typ, [shared])

    def compute(self, data: np.ndarray) -> Any:
        order = self.order(data.shape, max(self.k, 0))
        lines = data.reshape(self.lines(data.shape)[0])
        positions = order.compute(lines)
        if self.ret_typ == "indices":
            return positions
        if self.ret_typ == "mask":
            mask = np.zeros(lines.shape, data.dtype)
            np.put_along_axis(mask, positions, 1, order.axis)
            return mask
        values = np.take_along_axis(lines, positions, order.axis)
        return (values, positions) if self.ret_typ == "both" else values

    def expand(self, F: Emitter, data: Operand) -> Any:
        order = self.order(data.shape, max(self.k, 0))
        lines, take = (
            data.reshape(self.lines(data.shape)[0]),
            TakeAlong(axis=order.axis, is_distinct=True),
        )
        positions = F(order, lines)
        if self.ret_typ == "indices":
            return positions.astype(self.dtype)
        if self.ret_typ == "mask":
            ones = F.constant(1, positions.shape, data.dtype)
            return F(Adjoint(op=take, shape=lines.shape), ones, positions).reshape(data.shape)
        values = F(take, lines, positions)
        return [values, positions.astype(self.dtype)] if self.ret_typ == "both" else values
