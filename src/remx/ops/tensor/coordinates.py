"""Operators that spell positions another way: flat, as coordinates, or one-hot."""

import numpy as np

from remx.core.dtypes import DType, float32, float64
from remx.core.errors import MXNetError
from remx.core.memory import empty
from remx.core.types import UNKNOWN, Shape
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.ops.common_rules import GivenDtype, NoGradient
from remx.ops.primitives.direct import true_positions


class OneHot(GivenDtype, NoGradient):
    """A new last axis of size `depth`, with on_value at each index and off_value elsewhere."""

    names = ("one_hot",)
    inputs = ("indices",)
    depth: int
    on_value: float = 1.0
    off_value: float = 0.0
    dtype: DType = float32

    def check(self) -> None:
        if self.depth < 0:
            raise MXNetError("depth cannot be negative")

    def shapes(self, indices: Shape) -> Shape:
        return (*indices, self.depth)

    def compute(self, indices: np.ndarray) -> np.ndarray:
        on, off = np.array([self.on_value, self.off_value]).astype(self.dtype)
        positions = indices.astype(np.intp).reshape(-1)
        rows = np.flatnonzero((positions >= 0) & (positions < self.depth))
        result = np.full((positions.size, self.depth), off, self.dtype)
        result[rows, positions[rows]] = on
        return result

    def expand(self, F: Emitter, indices: Operand) -> Operand:
        exact = float32 if indices.dtype != float64 and self.depth <= 2**24 else float64
        positions = F.trunc(indices.astype(exact)).reshape((*indices.shape, 1))
        is_on = F.broadcast_equal(positions, F._iota(length=self.depth, dtype=exact))
        on, off = (F.constant(x, (), self.dtype) for x in (self.on_value, self.off_value))
        return F._select(is_on, on, off)


class _IndexConversion(NoGradient):
    shape: Ints

    def check(self) -> None:
        if not self.shape or any(dim < 1 for dim in self.shape[1:]):
            raise MXNetError("shape must hold positive sizes; only the first may be -1")


class RavelMultiIndex(_IndexConversion):
    """Flat positions in an array of `shape`, from coordinates that run along the first axis."""

    names = ("_ravel_multi_index", "ravel_multi_index")

    def shapes(self, data: Shape) -> Shape:
        if not data or data[0] not in (len(self.shape), UNKNOWN):
            raise MXNetError(f"the first axis must hold {len(self.shape)} coordinates")
        return data[1:]

    def compute(self, data: np.ndarray) -> np.ndarray:
        flat = data[0, ...].astype(np.int64)
        for size, coordinates in zip(self.shape[1:], data[1:]):
            flat *= size
            flat += coordinates.astype(np.int64)
        return flat


class UnravelIndex(_IndexConversion):
    """Coordinates in an array of `shape`, along a new first axis, from flat positions."""

    names = ("_unravel_index", "unravel_index")

    def shapes(self, data: Shape) -> Shape:
        return (len(self.shape), *data)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return unravelled(data.reshape(-1), self.shape)


def unravelled(positions: np.ndarray, shape: Shape) -> np.ndarray:
    """A row of coordinates for each axis. NumPy divides quickly by one number, but only for `//`."""
    if len(shape) == 1 and positions.dtype == np.int64:
        return positions[None]
    coordinates = empty((len(shape), len(positions)), np.dtype(np.int64))
    coordinates[-1] = positions
    for axis in reversed(range(1, len(shape))):
        np.floor_divide(coordinates[axis], shape[axis], out=coordinates[axis - 1])
        coordinates[axis] -= coordinates[axis - 1] * shape[axis]
    return coordinates


def true_coordinates(mask: np.ndarray) -> np.ndarray:
    """As `np.nonzero`, which is several times slower for all but a vector of booleans."""
    return unravelled(true_positions(mask), mask.shape)
