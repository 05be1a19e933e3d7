"""The few kernels that ONNX's operators need and MXNet's do not. No symbol file names them."""

from typing import Any

import numpy as np

from remx.core.dtypes import DType
from remx.core.types import Shape, broadcast_shapes
from remx.graph.attributes import Floats, Ints
from remx.graph.emitter import Emitter, Operand
from remx.ops.common_rules import GivenDtype, GivenShape, NoGradient, ShapeOfFirstInput
from remx.ops.primitives.linear import Linear
from remx.ops.primitives.rescaling import Encode
from remx.ops.tensor.indexing import GatherNd


class Elements(GivenShape, GivenDtype):
    """A small array, given by its elements, which may be symbolic."""

    inputs = ()
    values: Floats
    shape: Ints
    dtype: DType

    def compute(self) -> np.ndarray:
        return np.array(self.values, self.dtype)


class BitCast(NoGradient, ShapeOfFirstInput, GivenDtype):
    dtype: DType

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data.view(self.dtype)


class Saturate(Encode):
    """Unlike MXNet's codes, ONNX's take the whole range of their dtype."""

    def limits(self) -> tuple[int, int]:
        return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max


class BitShift(NoGradient):
    """A shift by the dtype's width or more, or by less than 0, leaves only the sign."""

    inputs = ("data", "amount")
    left: bool

    def shapes(self, data: Shape, amount: Shape) -> Shape:
        return broadcast_shapes(data, amount)

    def compute(self, data: np.ndarray, amount: np.ndarray) -> np.ndarray:
        return data << amount if self.left else data >> amount


class ScatterReduce(ShapeOfFirstInput):
    """`data`, with `updates` merged in by a NumPy ufunc where gather_nd would read."""

    inputs = ("data", "updates", "indices")
    own_dtype = ("indices",)
    ufunc: str

    def compute(self, data: np.ndarray, updates: np.ndarray, indices: np.ndarray) -> np.ndarray:
        (_, length, inner), positions = GatherNd().locate(data.shape, indices)
        result = data.copy(order="C")
        rows = updates.reshape(positions.size, inner)
        getattr(np, self.ufunc).at(result.reshape(length, inner), positions, rows)
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        data, updates, indices = inputs
        read = F.gather_nd(grad, indices)
        if self.ufunc != "multiply":
            is_chosen = updates.equals(F.gather_nd(output, indices))
            return [grad.masked(data.equals(output)), read.masked(is_chosen)]
        # The product of an update's fellow factors, without a division by zero.
        is_zero = updates.equals(0)
        factors = updates.unless(is_zero, 1)
        zeros = F.gather_nd(GatherNd().gradient(F, is_zero, output, data, indices)[0](), indices)
        others = F.gather_nd(F(self, data, factors, indices), indices) / factors
        return [F(self, grad, updates, indices), (read * others).unless(zeros > is_zero)]


class Fourier(ShapeOfFirstInput, Linear):
    """The unscaled transform along `axis`, of numbers whose two parts lie along the last axis."""

    axis: int
    inverse: bool

    def compute(self, data: np.ndarray) -> np.ndarray:
        signal = np.ascontiguousarray(data, np.float64).view(np.complex128)
        if self.inverse:
            spectrum = np.fft.ifft(signal, axis=self.axis, norm="forward")
        else:
            spectrum = np.fft.fft(signal, axis=self.axis)
        return np.ascontiguousarray(spectrum).view(np.float64)

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        return self.replace(inverse=not self.inverse).compute(grad)
