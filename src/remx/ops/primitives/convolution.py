"""The three linear maps behind Convolution and Deconvolution. Each one's gradients are the others."""

import math
from typing import Any

import numpy as np

from remx.core.types import Shape
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.primitives.matmul import Product
from remx.ops.primitives.summation import matrix_product, summing_dtype
from remx.ops.primitives.windows import Windows

# Unfolded windows are as large as the input times the kernel, so a batch is taken in parts.
_UNFOLDED_ELEMENTS = 1 << 23


class _Convolution(Product):
    windows: Windows
    groups: int

    def _parts(self, batch: int, channels: int) -> list[slice]:
        each = channels * math.prod(self.windows.kernel) * math.prod(self.windows.counts)
        step = max(1, _UNFOLDED_ELEMENTS // max(1, each))
        return [slice(start, start + step) for start in range(0, batch, step)]

    def _unfold(self, data: np.ndarray) -> np.ndarray:
        """Every window as a column: (batch, group, channel and tap, window)."""
        columns = self.windows.unfold(data, self._working(data.dtype))
        depth = data.shape[1] // self.groups * math.prod(self.windows.kernel)
        return columns.reshape(len(data), self.groups, depth, math.prod(self.windows.counts))

    def _weight_matrices(self, weight: np.ndarray) -> np.ndarray:
        shape = (self.groups, len(weight) // self.groups, math.prod(weight.shape[1:]))
        return weight.astype(self._working(weight.dtype), copy=False).reshape(shape)

    def _by_group(self, maps: np.ndarray) -> np.ndarray:
        shape = (len(maps), self.groups, maps.shape[1] // self.groups, math.prod(maps.shape[2:]))
        return maps.astype(self._working(maps.dtype), copy=False).reshape(shape)

    def _sibling(self, kind: type["_Convolution"]) -> Op:
        return kind(windows=self.windows, groups=self.groups)

    def keeps_samples_apart(self, rank: int) -> bool:
        return self.data_count == 1


class Conv(_Convolution):
    """Slides (filters, channels / groups, *kernel) weights over channels-first data."""

    inputs = ("data", "weight", "bias")
    weight_inputs = inputs[1:]
    takes_epilogue = prefers_channels_last = True
    has_bias: bool = False

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 2 + self.has_bias]

    def shapes(self, data: Shape, weight: Shape, bias: Shape | None = None) -> Shape:
        return (data[0], weight[0], *self.windows.counts)

    def compute(self, data: np.ndarray, weight: np.ndarray, bias: Any = None) -> np.ndarray:
        matrices = self._weight_matrices(weight)
        result = np.empty(self.shapes(data.shape, weight.shape), matrices.dtype)
        for part in self._parts(*data.shape[:2]):
            self._by_group(result[part])[...] = matrix_product(matrices, self._unfold(data[part]))
        if bias is not None:
            result += bias.astype(result.dtype).reshape(-1, *[1] * len(self.windows.counts))
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        if self.exact:
            return None
        return [
            lambda: F(self._sibling(ConvTranspose), grad, inputs[1]),
            lambda: F(self._sibling(WeightGradient), grad, inputs[0]),
            lambda: grad.sum([0, *range(2, grad.ndim)]),
        ]

    def filter_axis(self, rank: int) -> int | None:
        return 0


class ConvTranspose(_Convolution):
    """Adds each window's weighted maps back onto its cells: Conv's data gradient."""

    inputs = ("maps", "weight")
    weight_inputs = inputs[1:]
    takes_epilogue = prefers_channels_last = True

    def shapes(self, maps: Shape, weight: Shape) -> Shape:
        return (maps[0], weight[1] * self.groups, *self.windows.sizes)

    def compute(self, maps: np.ndarray, weight: np.ndarray) -> np.ndarray:
        matrices = self._weight_matrices(weight).swapaxes(1, 2)
        dtype = summing_dtype(matrices.dtype, math.prod(self.windows.kernel))
        result = np.zeros(self.shapes(maps.shape, weight.shape), dtype)
        for part in self._parts(*result.shape[:2]):
            self.windows.fold(matrix_product(matrices, self._by_group(maps[part])), result[part])
        return result

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, maps: Operand, weight: Operand
    ) -> Any:
        return [
            lambda: F(self._sibling(Conv), grad, weight),
            lambda: F(self._sibling(WeightGradient), maps, grad),
        ]

    def filter_axis(self, rank: int) -> int | None:
        return 1 if self.groups == 1 else None


class WeightGradient(_Convolution):
    """Sums the products of maps and their windows: Conv's weight gradient."""

    inputs = ("maps", "data")
    data_count = 2

    def shapes(self, maps: Shape, data: Shape) -> Shape:
        return (maps[1], data[1] // self.groups, *self.windows.kernel)

    def compute(self, maps: np.ndarray, data: np.ndarray) -> np.ndarray:
        shape, parts = self.shapes(maps.shape, data.shape), self._parts(*data.shape[:2])
        result = np.zeros(shape, summing_dtype(self._working(data.dtype), len(parts)))
        total = result.reshape(self.groups, len(result) // self.groups, math.prod(shape[1:]))
        for part in parts:
            left, right = self._by_group(maps[part]), self._unfold(data[part])
            total += matrix_product(
                _batch_into_columns(left), _batch_into_columns(right).swapaxes(1, 2)
            )
        return result

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, maps: Operand, data: Operand
    ) -> Any:
        return [
            lambda: F(self._sibling(Conv), data, grad),
            lambda: F(self._sibling(ConvTranspose), maps, grad),
        ]


def _batch_into_columns(matrices: np.ndarray) -> np.ndarray:
    batch, groups, rows, columns = matrices.shape
    return matrices.transpose(1, 2, 0, 3).reshape(groups, rows, batch * columns)
