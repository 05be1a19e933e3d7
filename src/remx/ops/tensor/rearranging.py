"""Operators that move elements about: swapped axes, pixel blocks, diagonals and padding."""

import math
from typing import Any, Literal

import numpy as np

from remx.core.dtypes import working_dtype
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, normalize_axis
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.primitives import direct
from remx.ops.primitives.basic import Transpose
from remx.ops.primitives.linear import Linear
from remx.ops.primitives.summation import summing_dtype
from remx.ops.tensor.reshaping import exact_quotient, with_dim
from remx.ops.tensor.slicing import Window


class Permutation(Op):
    def order(self, rank: int) -> Ints:
        """For each axis of the result, the input's."""
        raise NotImplementedError

    def shapes(self, data: Shape) -> Shape:
        return tuple(data[axis] for axis in self.order(len(data)))

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        if outputs[0] is None:
            return {}
        return Transpose(axes=self.order(len(outputs[0]))).implied_shapes(inputs, outputs)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data.transpose(self.order(data.ndim))

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return data.transpose(self.order(data.ndim))


class SwapAxis(Permutation):
    """Exchanges two axes."""

    names = ("SwapAxis", "swapaxes")
    precision = "any"
    dim1: int = 0
    dim2: int = 0

    def order(self, rank: int) -> Ints:
        first, second = normalize_axis(self.dim1, rank), normalize_axis(self.dim2, rank)
        return tuple([{first: second, second: first}.get(axis, axis) for axis in range(rank)])

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data.swapaxes(self.dim1, self.dim2)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return self.expand(F, grad)


def require_rank(shape: Shape, rank: int, layout: str) -> Shape:
    if len(shape) != rank:
        raise MXNetError(f"the input must have {rank} dimensions ({layout}), not {len(shape)}")
    return shape


class _BlockShuffle(Op):
    block_size: int

    def check(self) -> None:
        if self.block_size < 1:
            raise MXNetError("block_size must be positive")

    def maps(self, data: Shape) -> Shape:
        if 0 in data and not self.np_shape:
            raise MXNetError("the input cannot be empty, unless np_shape is on")
        return require_rank(data, 4, "NCHW")

    def moved(self, data: Any) -> Any:
        """The result, for an array or an operand."""
        raise NotImplementedError

    def compute(self, data: np.ndarray) -> np.ndarray:
        return self.moved(data)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return self.moved(data)


class DepthToSpace(_BlockShuffle):
    """Moves groups of channels into square blocks of pixels."""

    names = ("depth_to_space",)

    def shapes(self, data: Shape) -> Shape:
        (n, c, h, w), block = self.maps(data), self.block_size
        return (n, exact_quotient(c, block * block), h * block, w * block)

    def moved(self, data: Any) -> Any:
        shape, block = self.shapes(data.shape), self.block_size
        blocks = data.reshape((shape[0], block, block, shape[1], *data.shape[2:]))
        return blocks.transpose((0, 3, 4, 1, 5, 2)).reshape(shape)


class SpaceToDepth(_BlockShuffle):
    """Moves square blocks of pixels into groups of channels."""

    names = ("space_to_depth",)

    def shapes(self, data: Shape) -> Shape:
        (n, c, h, w), block = self.maps(data), self.block_size
        return (n, c * block * block, exact_quotient(h, block), exact_quotient(w, block))

    def moved(self, data: Any) -> Any:
        shape, block = self.shapes(data.shape), self.block_size
        blocks = data.reshape((*data.shape[:2], shape[2], block, shape[3], block))
        return blocks.transpose((0, 3, 5, 1, 2, 4)).reshape(shape)


class Diag(Linear):
    """The k-th diagonal over two axes, as a new last axis; of a vector, a matrix with that diagonal."""

    names = ("diag",)
    k: int = 0
    axis1: int = 0
    axis2: int = 1

    def shapes(self, data: Shape) -> Shape:
        if len(data) == 1:
            return (data[0] + abs(self.k),) * 2
        first, second = (normalize_axis(axis, len(data)) for axis in (self.axis1, self.axis2))
        if first == second:
            raise MXNetError("axis1 and axis2 must differ")
        sides = (data[first] + min(self.k, 0), data[second] - max(self.k, 0))
        if self.k and not self.np_shape and any(side <= 0 for side in sides):
            raise MXNetError(f"there is no diagonal {self.k}")
        others = [dim for axis, dim in enumerate(data) if axis not in (first, second)]
        return (*others, UNKNOWN if UNKNOWN in sides else max(min(sides), 0))

    def compute(self, data: np.ndarray) -> np.ndarray:
        if data.ndim == 1:
            return np.diag(data, self.k)
        return data.diagonal(self.k, self.axis1, self.axis2)

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        if len(shape) == 1:
            return grad.diagonal(self.k)
        result, steps = direct.zeros(shape, grad.dtype), np.arange(grad.shape[-1])
        matrices = np.moveaxis(result, (self.axis1, self.axis2), (-2, -1))
        matrices[..., steps - min(self.k, 0), steps + max(self.k, 0)] = grad
        return result


class Pad(Linear):
    """Pads each axis, by a (before, after) pair of `pad_width`, with a constant or its own values."""

    names = ("Pad", "pad")
    precision = "any"
    exact_attributes = ("constant_value",)
    size_attributes = ("pad_width",)
    mode: Literal["constant", "edge", "reflect"]
    pad_width: Ints
    constant_value: float = 0.0

    def check(self) -> None:
        if any(width < 0 for width in self.pad_width):
            raise MXNetError("pad_width cannot be negative")

    def widths(self) -> list[tuple[int, int]]:
        return list(zip(self.pad_width[::2], self.pad_width[1::2]))

    def shapes(self, data: Shape) -> Shape:
        if len(self.pad_width) != 2 * len(data):
            raise MXNetError(f"pad_width must hold two numbers for each of {len(data)} axes")
        for dim, pair in zip(data, self.widths()):
            limit = {"reflect": dim - 1, "edge": math.inf if dim else 0}.get(self.mode, math.inf)
            if max(pair) > 0 and max(pair) > limit:
                raise MXNetError(f"an axis of size {dim} is too short to be padded by {pair}")
        return tuple(dim + before + after for dim, (before, after) in zip(data, self.widths()))

    def _interior(self, data: Shape) -> Window:
        return Window(starts=self.pad_width[::2], steps=(1,) * len(data), shape=data)

    def compute(self, data: np.ndarray) -> np.ndarray:
        if self.mode != "constant" and data.ndim:
            return np.pad(data, self.widths(), self.mode)
        value = np.asarray(self.constant_value).astype(data.dtype)
        result = np.full(self.shapes(data.shape), value)
        result[self._interior(data.shape).index()] = data
        return result

    def expand(self, F: Emitter, data: Operand) -> Operand:
        """As joins, so that whatever makes the data can write it straight into the middle."""
        for axis, widths in reversed(list(enumerate(self.widths()))):
            if max(widths) > 0:
                before, after = (self._border(F, data, axis, *end) for end in enumerate(widths))
                data = F.Concat(*before, data, *after, dim=axis)
        return data

    def _border(self, F: Emitter, data: Operand, axis: int, end: int, width: int) -> list[Operand]:
        """`end` is 0 for the border before the data, and 1 for that after it."""
        shape, last = with_dim(data.shape, axis, width), data.shape[axis] - 1
        if not width:
            return []
        if self.mode == "constant":
            return [F.constant(self.constant_value, shape, data.dtype)]
        if self.mode == "edge":
            return [F(Window.along(shape, axis, end * last, 1), data).broadcast_to(shape)]
        window = Window.along(shape, axis, last - 1 if end else width, width)
        return [F(window.replace(steps=with_dim(window.steps, axis, -1)), data)]

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        total = grad.astype(working_dtype(grad.dtype))
        for axis, (dim, (before, _)) in enumerate(zip(shape, self.widths())):
            lines = total.swapaxes(0, axis)
            inside = lines[before : before + dim]
            ends = ((inside, lines[:before][::-1]), (inside[::-1], lines[before + dim :]))
            for inwards, outwards in ends:
                if self.mode == "reflect":
                    inwards[1 : 1 + len(outwards)] += outwards
                elif len(outwards):
                    inwards[:1] += outwards.sum(0, summing_dtype(total.dtype, len(outwards)))
            total = inside.swapaxes(0, axis)
        return total

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Any:
        if self.mode == "constant":
            return F(self._interior(data.shape), grad)
        return super().gradient(F, grad, output, data)
