"""The operators that emitters and the compiler are built on: constants, casts and rearrangements."""

import math
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any

import numpy as np

from remx.core.dtypes import DType
from remx.core.errors import MXNetError
from remx.core.layout import Strides
from remx.core.sparse import Compressed
from remx.core.types import (
    CSR,
    DENSE,
    Implied,
    Shape,
    Shapes,
    TensorType,
    broadcast_shapes,
    normalize_axis,
    same_size,
)
from remx.graph.attributes import Ints, Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import GivenDtype, GivenShape, NoGradient, ShapeOfData
from remx.ops.primitives.elementwise import Elementwise, Math, Number


class Constant(GivenShape, GivenDtype):
    """An array of exactly this shape, filled with one value."""

    names = ("_constant",)
    internal = True
    inputs = ()
    value: Scalar
    shape: Ints
    dtype: DType

    def compute(self) -> np.ndarray:
        # np.broadcast_to takes several times as long, and every backward pass starts here.
        element = np.asarray(self.value).astype(self.dtype).tobytes()
        return np.ndarray(self.shape, self.dtype, element, 0, (0,) * len(self.shape))


class Iota(Op):
    """0, 1, 2 and so on. Unlike `_arange`'s bounds, its length may be symbolic."""

    names = ("_iota",)
    internal = True
    inputs = ()
    size_attributes = ("length",)
    length: int
    dtype: DType

    def shapes(self) -> Shape:
        return (self.length,)

    def dtypes(self, shared: None) -> DType:
        return self.dtype

    def compute(self) -> np.ndarray:
        return np.arange(self.length)


class View(Op):
    """An operator whose result is its first input's elements, in the same order."""

    view = True

    def compute(self, data: np.ndarray, *others: np.ndarray) -> np.ndarray:
        return data  # the caller gives it the shape that the rule declared

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        return grad.reshape(inputs[0].shape)


class ReshapeTo(View):
    """The same elements in exactly this shape."""

    names = ("_reshape_to",)
    internal = True
    shape: Ints

    def shapes(self, data: Shape) -> Shape:
        return same_size(data, self.shape)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any]:
        return methodcaller("reshape", self.shape)

    def keeps_samples_apart(self, rank: int) -> bool:
        return True

    def for_batch(self, size: int) -> Op:
        return self.replace(shape=(size, *self.shape[1:]))


class Identity(ShapeOfData, View):
    """A copy of the input."""

    names = ("_copy", "identity")


class BlockGrad(NoGradient, Identity):
    """The input, through which no gradient flows back."""

    names = ("BlockGrad", "stop_gradient")


class BroadcastTo(Op):
    """The input repeated to exactly this shape, by NumPy's rule."""

    names = ("_broadcast_to",)
    internal = True
    strided = True
    shape: Ints

    def shapes(self, data: Shape) -> Shape:
        if broadcast_shapes(data, self.shape) != self.shape:
            raise MXNetError(f"{data} cannot be broadcast to {self.shape}")
        return self.shape

    def compute(self, data: np.ndarray) -> np.ndarray:
        if math.prod(self.shape) > 1024:
            return np.broadcast_to(data, self.shape)
        result = np.empty(self.shape, data.dtype)  # several times quicker than making the view
        result[...] = data
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return grad.sum_to(data.shape)

    def restrided(self, shape: Shape, strides: Strides, new: Shape) -> tuple[int, Strides]:
        return 0, (0,) * (len(new) - len(shape)) + strides


class Transpose(Op):
    """Permutes the axes; without `axes`, reverses them."""

    names = ("transpose",)
    precision = "any"
    strided = True
    axes: Ints = ()

    def order(self, rank: int) -> tuple[int, ...]:
        order = tuple(normalize_axis(a, rank) for a in self.axes or reversed(range(rank)))
        if sorted(order) != list(range(rank)):
            raise MXNetError(f"axes must name each of the {rank} dimensions once")
        return order

    def inverse(self, rank: int) -> list[int]:
        return sorted(range(rank), key=self.order(rank).__getitem__)

    def shapes(self, data: Shape) -> Shape:
        return tuple(data[axis] for axis in self.order(len(data)))

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        result = outputs[0]
        return {"data": result and tuple(result[axis] for axis in self.inverse(len(result)))}

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data.transpose(self.axes or None)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any]:
        return methodcaller("transpose", self.axes) if self.axes else np.ndarray.transpose

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return grad.transpose(self.inverse(data.ndim))

    def restrided(self, shape: Shape, strides: Strides, new: Shape) -> tuple[int, Strides]:
        return 0, tuple(strides[axis] for axis in self.order(len(shape)))

    def keeps_samples_apart(self, rank: int) -> bool:
        return self.order(rank)[0] == 0


class Cast(ShapeOfData, GivenDtype, Elementwise):
    """The elements converted to another dtype."""

    names = ("Cast", "cast")
    precision = "any"
    reads_as_float = True
    dtype: DType

    def formula(self, m: Math, data: Number) -> Number:
        return data

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data  # the caller converts it to the dtype that the rule declared

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return grad.astype(data.dtype)


class CastStorage(Identity):
    """The same values stored as "default" (dense), "row_sparse" or "csr"."""

    names = ("cast_storage",)
    view = False
    stype: str

    def check(self) -> None:
        if self.stype not in (DENSE, CSR, "row_sparse"):
            raise MXNetError("stype must be 'default', 'row_sparse' or 'csr'")

    def shapes(self, data: Shape) -> Shape:
        if self.stype != DENSE and (len(data) != 2 if self.stype == CSR else not data):
            raise MXNetError(f"an array of {len(data)} dimensions cannot be stored as {self.stype}")
        return data

    def stypes(self, data: str) -> str:
        return self.stype

    def compute_sparse(self, data: Compressed | np.ndarray) -> Any:
        return data  # the caller gives it the storage type that the rule declared
