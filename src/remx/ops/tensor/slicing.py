"""Regularly spaced parts of an array. Every way of naming one comes down to a Window."""

from typing import Any

import numpy as np

from remx.core.errors import MXNetError
from remx.core.layout import Strides
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, normalize_axis
from remx.graph.attributes import Ints, Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import ShapeOfData, ShapeOfFirstInput
from remx.ops.primitives import direct
from remx.ops.primitives.linear import Linear, ViaPrimitive
from remx.ops.tensor.reduce import distinct_axes
from remx.ops.tensor.reshaping import with_dim

Bounds = tuple[int | None, ...]


class Window(Linear):
    """The input's elements at starts + i * steps, for every index i within `shape`."""

    names = ("_window",)
    internal = True
    strided = True
    size_attributes = ("starts", "shape")
    starts: Ints
    steps: Ints
    shape: Ints

    @classmethod
    def along(cls, data: Shape, axis: int, start: int, length: int) -> "Window":
        """A run along one non-negative axis."""
        starts = with_dim((0,) * len(data), axis, start)
        return cls(starts=starts, steps=(1,) * len(data), shape=with_dim(data, axis, length))

    def index(self) -> tuple[Any, ...]:
        """The NumPy index that selects it, as a view even at rank 0."""
        slices = [
            slice(start, stop if (stop := start + length * step) >= 0 else None, step)
            for start, step, length in zip(self.starts, self.steps, self.shape)
        ]
        return (*slices, ...)

    def shapes(self, data: Shape) -> Shape:
        if not len(data) == len(self.starts) == len(self.steps) == len(self.shape):
            raise MXNetError("starts, steps and shape must each cover every axis")
        for dim, start, step, length in zip(data, self.starts, self.steps, self.shape):
            ends = (start, start + (length - 1) * step)
            if step == 0 or start < 0 or (length > 0 and not all(0 <= x < dim for x in ends)):
                raise MXNetError("the window does not lie within the input")
        return self.shape

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data[self.index()]

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        result = direct.zeros(shape, grad.dtype)
        result[self.index()] = grad.reshape(self.shape)
        return result

    def restrided(self, shape: Shape, strides: Strides, new: Shape) -> tuple[int, Strides]:
        offset = sum(start * stride for start, stride in zip(self.starts, strides))
        return offset, tuple(step * stride for step, stride in zip(self.steps, strides))

    def keeps_samples_apart(self, rank: int) -> bool:
        return (self.starts[0], self.steps[0]) == (0, 1)

    def for_batch(self, size: int) -> Op:
        return self.replace(shape=(size, *self.shape[1:]))


class Windowed(ViaPrimitive):
    """Its primitive is a Window. With partial shapes, only that one's `shape` has a meaning."""

    def shapes(self: Any, *inputs: Shape) -> Shape:
        return self.primitive(*inputs).shape


def _slices(op: Any) -> list[slice]:
    """The Python slices that an operator's begin, end and step stand for."""
    steps = op.step if any(step is not None for step in op.step) else (None,) * len(op.begin)
    if not len(op.begin) == len(op.end) == len(steps):
        raise MXNetError("begin, end and step must be equally long")
    if 0 in steps:
        raise MXNetError("a step cannot be 0")
    return list(map(slice, op.begin, op.end, steps))


def span(length: int, part: slice) -> tuple[int, int]:
    """Where a slice starts, and how many it takes. `range` would need the length as a number."""
    step = part.step or 1
    least, most = (0, length) if step > 0 else (-1, length - 1)

    def position(given: int | None, default: int) -> int:
        if given is None:
            return default
        return max(given + length, least) if given < 0 else min(given, most)

    start, stop = map(position, (part.start, part.stop), (least, most)[:: 1 if step > 0 else -1])
    return start, max(-((start - stop) // step), 0)


def sliced(data: Shape, slices: list[slice]) -> Window:
    if len(slices) > len(data):
        raise MXNetError(f"{len(slices)} axes are sliced, but there are only {len(data)}")
    starts, steps, shape = [0] * len(data), [1] * len(data), list(data)
    for axis, part in enumerate(slices):
        if data[axis] is not UNKNOWN:
            start, shape[axis] = span(data[axis], part)
            if shape[axis]:
                starts[axis], steps[axis] = start, part.step or 1
    return Window(starts=tuple(starts), steps=tuple(steps), shape=tuple(shape))


class Slice(Windowed):
    """The part from `begin` to `end` in steps of `step` along the first axes, by Python's rules."""

    names = ("slice", "crop")
    precision = "any"
    size_attributes = ("begin", "end")
    begin: Bounds
    end: Bounds
    step: Bounds = ()

    def check(self) -> None:
        _slices(self)

    def primitive(self, data: Shape) -> Window:
        return sliced(data, _slices(self))

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data[tuple(_slices(self))]


class SliceAxis(Windowed):
    """The part from `begin` to `end` along one axis."""

    names = ("slice_axis",)
    precision = "any"
    size_attributes = ("begin", "end")
    axis: int
    begin: int
    end: int | None

    def primitive(self, data: Shape) -> Window:
        axis = normalize_axis(self.axis, len(data))
        size = data[axis]
        bounds = (self.begin, size if self.end is None else self.end)
        begin, end = (bound + size if bound < 0 else bound for bound in bounds)
        if begin < 0 or begin > end or end > size:
            raise MXNetError(f"the range does not lie within an axis of size {size}")
        # As in MXNet, nothing is said of the part while the whole is unknown.
        return Window.along(data, axis, begin, UNKNOWN if size is UNKNOWN else end - begin)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data[(slice(None),) * (self.axis % data.ndim) + (slice(self.begin, self.end),)]


class SliceLike(Windowed):
    """The leading part of `data` that is as large as `shape_like`, along `axes` or along all."""

    names = ("slice_like",)
    inputs = ("data", "shape_like")
    own_dtype = ("shape_like",)
    axes: Ints = ()

    def primitive(self, data: Shape, like: Shape) -> Window:
        if not self.axes and len(data) != len(like):
            raise MXNetError("without axes, both inputs must have the same number of dimensions")
        shape = data
        for given in self.axes or range(len(data)):
            axis = normalize_axis(given, len(data))
            size = like[normalize_axis(axis, len(like))]
            if size > data[axis]:
                raise MXNetError(f"shape_like is larger than data along axis {axis}")
            shape = with_dim(shape, axis, size)
        return Window(starts=(0,) * len(data), steps=(1,) * len(data), shape=shape)


class Reverse(Windowed):
    """Reverses the order of the elements along the given axes."""

    names = ("reverse", "flip")
    axis: Ints

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        return {"data": outputs[0]}

    def primitive(self, data: Shape) -> Window:
        axes = distinct_axes(self.axis, len(data))
        return sliced(data, [slice(None, None, -1 if a in axes else 1) for a in range(len(data))])


class SliceAssign(ShapeOfFirstInput):
    """A copy of lhs with a slice replaced by rhs."""

    names = ("_slice_assign", "_crop_assign")
    inputs = ("lhs", "rhs")
    size_attributes = ("begin", "end")
    begin: Bounds
    end: Bounds
    step: Bounds = ()

    check = Slice.check

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        lhs = inputs[0]
        return {"lhs": outputs[0], "rhs": lhs and sliced(lhs, _slices(self)).shape}

    def compute(self, lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        result = lhs.copy()
        result[tuple(_slices(self))] = rhs
        return result

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, lhs: Operand, rhs: Operand
    ) -> Any:
        bounds: Any = {"begin": self.begin, "end": self.end, "step": self.step}
        cleared = SliceAssignScalar(**bounds)
        return [lambda: cleared.gradient(F, grad, output, lhs), lambda: F.slice(grad, **bounds)]


class SliceAssignScalar(ShapeOfData):
    """A copy of the input with a slice set to `scalar`."""

    names = ("_slice_assign_scalar", "_crop_assign_scalar")
    size_attributes = ("begin", "end")
    scalar: Scalar = 0.0
    begin: Bounds
    end: Bounds
    step: Bounds = ()

    check = Slice.check

    def shapes(self, data: Shape) -> Shape:
        sliced(data, _slices(self))
        return data

    def compute(self, data: np.ndarray) -> np.ndarray:
        result = data.copy()
        result[tuple(_slices(self))] = np.asarray(self.scalar).astype(data.dtype)
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Any:
        is_whole = sliced(data.shape, _slices(self)).shape == data.shape
        return None if is_whole else F(self.with_scalars(0.0), grad)
