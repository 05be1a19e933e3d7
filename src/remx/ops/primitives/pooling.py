"""The maps over windows that pooling is made of, and their gradients."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import is_floating, working_dtype
from remx.core.types import Shape
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.primitives.summation import summing_dtype
from remx.ops.primitives.windows import (
    Windows,
)


class _OverWindows(Op):
    heavy = True
    widens = True
    windows: Windows

    def shapes(self, data: Shape, *_: Shape) -> Shape:
        return data[:2] + self.windows.counts

    def summing(self, dtype: np.dtype) -> np.dtype:
        return summing_dtype(dtype, math.prod(self.windows.kernel))

    def keeps_samples_apart(self, rank: int) -> bool:
        return len(self.inputs) == 1


class SumPool(_OverWindows):
    """Each window's sum, or its average over the cells within `averaged_margins` of the input."""

    averaged_margins: Ints | None = None

    def divisors(self, dtype: np.dtype) -> Any:
        if self.averaged_margins is None:
            return 1
        return np.maximum(self.windows.cells_inside(self.averaged_margins), 1).astype(dtype)

    def compute(self, data: np.ndarray) -> np.ndarray:
        dtype = self.summing(data.dtype) if is_floating(data.dtype) else np.dtype(np.int64)
        dtype = data.dtype if data.dtype == np.uint64 else dtype  # which int64 cannot hold
        result = np.zeros(self.shapes(data.shape), dtype)
        for _, windows, cells in self.windows.taps():
            result[windows] += data[cells]
        return result if self.averaged_margins is None else result / self.divisors(dtype)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        if self.averaged_margins is None and max(self.windows.strides) == 1:
            return F(SumPool(windows=self.windows.reversed()), grad)
        return F(
            SumPoolGradient(windows=self.windows, averaged_margins=self.averaged_margins), grad
        )


class SumPoolGradient(SumPool):
    """Shares each window's value among its cells."""

    def shapes(self, maps: Shape) -> Shape:
        return maps[:2] + self.windows.sizes

    def compute(self, maps: np.ndarray) -> np.ndarray:
        dtype = self.summing(maps.dtype)
        shares = maps.astype(dtype, copy=False) / self.divisors(dtype)
        result = np.zeros(self.shapes(maps.shape), shares.dtype)
        for _, windows, cells in self.windows.taps():
            result[cells] += shares[windows]
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, maps: Operand) -> Operand:
        return F(SumPool(windows=self.windows, averaged_margins=self.averaged_margins), grad)


class MaxPool(_OverWindows):
    """Each window's maximum, or NaN if it holds one. Padding is ignored."""

    keeps_zeros = True

    def compute(self, data: np.ndarray) -> np.ndarray:
        result = np.empty(self.shapes(data.shape), working_dtype(data.dtype))
        if is_floating(data.dtype):
            # A window wholly in the padding gives the lowest finite value, as in MXNet.
            occupied = self.windows.cells_inside((0,) * len(self.windows.kernel)) > 0
            result[...] = np.where(occupied, -np.inf, np.finfo(result.dtype).min)
        else:
            result[...] = 0 if data.dtype.kind == "b" else np.iinfo(data.dtype).min
        for _, windows, cells in self.windows.taps():
            best, candidates = result[windows], data[cells]
            np.maximum(best, candidates, out=best)
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F(MaxPoolGradient(windows=self.windows), grad, data)


def _winners(windows: Windows, data: np.ndarray) -> Any:
    """For each tap: its windows, its cells, and where it is the first maximum or the first NaN."""
    best = MaxPool(windows=windows).compute(data)
    unclaimed = np.ones(best.shape, bool)
    for _, where, cells in windows.taps():
        won = unclaimed[where] & ((data[cells] == best[where]) | (data[cells] != data[cells]))
        unclaimed[where] &= ~won
        yield where, cells, won


class MaxPoolGradient(_OverWindows):
    """Adds each window's value to the cell where `data` is greatest."""

    inputs = ("maps", "data")

    def shapes(self, maps: Shape, data: Shape) -> Shape:
        return data

    def compute(self, maps: np.ndarray, data: np.ndarray) -> np.ndarray:
        result = np.zeros(data.shape, self.summing(data.dtype))
        for windows, cells, won in _winners(self.windows, data):
            np.add(result[cells], maps[windows], out=result[cells], where=won)
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Operand:
        return F(PickAtMaximum(windows=self.windows), grad, inputs[1])


class PickAtMaximum(_OverWindows):
    """Each window's value at the cell where `data` is greatest."""

    inputs = ("values", "data")
    widens = False  # no backend has a kernel for it

    def compute(self, values: np.ndarray, data: np.ndarray) -> np.ndarray:
        result = np.zeros(self.shapes(data.shape), values.dtype)
        for windows, cells, won in _winners(self.windows, data):
            np.copyto(result[windows], values[cells], where=won)
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Operand:
        return F(MaxPoolGradient(windows=self.windows), grad, inputs[1])
