"""Operators that make an array from their attributes, or from another array's type alone."""

import math
import re
from typing import Any, ClassVar

import numpy as np

from remx.core.devices import check_gpu
from remx.core.dtypes import DType, float32, float64, int64, is_floating
from remx.core.errors import MXNetError
from remx.core.memory import row_major_copy
from remx.core.types import UNKNOWN, Shape, Shapes, normalize_axis
from remx.graph.attributes import Ints, Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import (
    GivenDtype,
    Int64Result,
    NoGradient,
    ShapeOfData,
    ShapeOfFirstInput,
)


def check_context(ctx: str) -> None:
    if gpu := re.fullmatch(r"gpu(?:\((-?\d+)\))?", ctx):
        check_gpu(int(gpu[1] or 0))
    elif ctx and not ctx.startswith("cpu"):
        raise MXNetError(f"{ctx!r} is not a context")


class Source(GivenDtype):
    """An operator without inputs. Subclasses declare `ctx` and `dtype` where MXNet has them."""

    inputs = ()

    def check(self: Any) -> None:
        check_context(self.ctx)


class Shaped(Source):
    """A source with a `shape`. A graph infers its open dimensions: -1, or 0 unless under np-shape."""

    def check(self: Any) -> None:
        Source.check(self)
        if any(dim < -1 for dim in self.shape or ()):
            raise MXNetError("a dimension cannot be negative")

    def shapes(self: Any) -> Shape | None:
        if self.shape is None:
            return None
        open_ = (-1,) if self.np_shape else (-1, 0)
        return tuple(UNKNOWN if dim in open_ else dim for dim in self.shape)

    def resolved(self: Any, shapes: Shapes) -> Op:
        own, found = self.shapes(), shapes[0]
        if own is not None and UNKNOWN not in own:
            return self
        # A 0 that nothing else determines means what it says: an empty array.
        if found is None or UNKNOWN in found:
            return self.replace(np_shape=True)
        return self.replace(shape=found, np_shape=True)


class _Filled(Shaped):
    """Subclasses set `value`, or declare it."""

    shape: Ints = ()
    ctx: str = ""
    dtype: DType = float32

    def compute(self: Any) -> np.ndarray:
        return np.full(self.shape, np.asarray(self.value).astype(self.dtype))

    def expand(self: Any, F: Emitter) -> Operand:
        return F.constant(self.value, self.shape, self.dtype)


class Zeros(_Filled):
    """An array of zeros."""

    names = ("_zeros",)
    value = 0

    def compute(self) -> np.ndarray:
        return np.zeros(self.shape, self.dtype)


class Ones(_Filled):
    """An array of ones."""

    names = ("_ones",)
    value = 1


class Full(_Filled):
    """An array filled with `value`."""

    names = ("_full",)
    value: Scalar


def _progression(start: float, step: float, repeat: int, size: int, dtype: DType) -> np.ndarray:
    if (start, step, repeat) == (0, 1, 1) and size < 2**31:
        return np.arange(size, dtype=np.int32)
    steps = np.arange(size) // repeat if repeat > 1 else np.arange(size)
    if not is_floating(dtype) and start == int(start) and step == int(step):
        return steps * int(step) + int(start)
    numbers = row_major_copy(steps, float64)
    if step != 1:
        numbers *= step
    numbers += start
    return numbers


class Arange(Source):
    """Numbers from `start` up to but excluding `stop`, each `repeat` times."""

    names = ("_arange",)
    start: float
    stop: float | None = None
    step: float = 1.0
    repeat: int = 1
    infer_range: bool = False
    ctx: str = ""
    dtype: DType = float32

    def check(self) -> None:
        super().check()
        if self.step == 0 or self.repeat < 1:
            raise MXNetError("step cannot be 0, and repeat must be positive")
        if not all(map(math.isfinite, (self.start, self.stop or 0, self.step))):
            raise MXNetError("start, stop and step must be finite")

    def _bounds(self) -> tuple[float, float]:
        return (0, self.start) if self.stop is None else (self.start, self.stop)

    def shapes(self) -> Shape:
        if self.infer_range and self.stop is None:
            return (UNKNOWN,)
        start, stop = self._bounds()
        return (max(math.ceil((stop - start) / self.step), 0) * self.repeat,)

    def resolved(self, shapes: Shapes) -> Op:
        found = shapes[0]
        if self.shapes() != (UNKNOWN,) or found is None or UNKNOWN in found:
            return self
        # Half a step short, so that rounding cannot add an element.
        return self.replace(stop=self.start + (found[0] // self.repeat - 0.5) * self.step)

    def compute(self) -> np.ndarray:
        return _progression(self._bounds()[0], self.step, self.repeat, self.shapes()[0], self.dtype)


class Linspace(Source):
    """`num` evenly spaced numbers from `start` to `stop`."""

    names = ("_linspace",)
    start: float
    stop: float
    num: int
    endpoint: bool = True
    ctx: str = ""
    dtype: DType = float32

    def shapes(self) -> Shape:
        return (self.num,)

    def compute(self) -> np.ndarray:
        return np.linspace(self.start, self.stop, self.num, self.endpoint)


class Eye(Source):
    """An N by M matrix, square if M is 0, with ones on its k-th diagonal."""

    names = ("_eye",)
    N: int
    M: int = 0
    k: int = 0
    ctx: str = ""
    dtype: DType = float32

    def shapes(self) -> tuple[int, int]:
        return (self.N, self.M or self.N)

    def compute(self) -> np.ndarray:
        return np.eye(*self.shapes(), self.k, self.dtype)


class FromType(ShapeOfFirstInput, NoGradient):
    """An operator that reads only its input's type, and so has a zero gradient."""


class _FilledLike(ShapeOfData, FromType):
    value: ClassVar[int]

    def compute(self, data: np.ndarray) -> np.ndarray:
        return (np.ones if self.value else np.zeros)(data.shape, data.dtype)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return F.constant(self.value, data.shape, data.dtype)


class ZerosLike(_FilledLike):
    """Zeros with the input's shape, dtype and storage type."""

    names = ("zeros_like",)
    value = 0

    def stypes(self, data: str) -> str:
        return data


class OnesLike(_FilledLike):
    """Ones with the input's shape and dtype."""

    names = ("ones_like",)
    value = 1


class ArangeLike(FromType):
    """Evenly spaced numbers in the input's shape, or as many as it has along `axis`."""

    names = ("_contrib_arange_like",)
    start: float = 0.0
    step: float = 1.0
    repeat: int = 1
    ctx: str = ""
    axis: int | None = None

    def check(self) -> None:
        check_context(self.ctx)
        if self.repeat < 1:
            raise MXNetError("repeat must be positive")

    def shapes(self, data: Shape) -> Shape:
        return data if self.axis is None else (data[normalize_axis(self.axis, len(data))],)

    def compute(self, data: np.ndarray) -> np.ndarray:
        size = math.prod(self.shapes(data.shape))
        return _progression(self.start, self.step, self.repeat, size, data.dtype)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        shape = self.shapes(data.shape)
        if (self.start, self.step, self.repeat) == (0, 1, 1):
            return F._iota(length=math.prod(shape), dtype=data.dtype).reshape(shape)
        steps = F._iota(length=math.prod(shape), dtype="float64")
        values = F.floor(steps / self.repeat) * self.step + self.start
        return values.astype(data.dtype).reshape(shape)


class ShapeArray(Int64Result, FromType):
    """The input's shape, as a vector of int64."""

    names = ("shape_array",)

    def numbers(self, data: Shape) -> Shape:
        return data

    def shapes(self, data: Shape) -> Shape:
        return (len(self.numbers(data)),)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.array(self.numbers(data.shape), int64)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        parts = [F.constant(number, (1,), int64) for number in self.numbers(data.shape)]
        return F.Concat(*parts, dim=0) if parts else F.constant(0, (0,), int64)


class SizeArray(ShapeArray):
    """The input's number of elements, as a vector of one int64."""

    names = ("size_array",)

    def numbers(self, data: Shape) -> Shape:
        return (math.prod(data),)
