"""The maxima of rectangles of feature maps."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from remx.core.dtypes import DType, int32, int64
from remx.core.types import Shape
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.arrays import widened
from remx.ops.primitives.linear import Adjoint
from remx.ops.primitives.sorting import first_match
from remx.ops.tensor.indexing import Take
from remx.ops.tensor.slicing import Window

# A bin is its image, its top, its height, its left and its width.
BIN_FIELDS = 5
# Maxima are taken for about this many results at a time, which stay in the cache.
_RESULTS_AT_ONCE = 1 << 16


class BinMaxima(Op):
    """For (regions, rows, columns, BIN_FIELDS) bins, each channel's maximum, or 0 if it is empty.

    With a dtype for `positions`, it gives their flat positions instead, or else the data's size.
    """

    inputs = ("data", "bins")
    own_dtype = ("bins",)
    heavy = True
    positions: DType | None = None

    def shapes(self, data: Shape, bins: Shape) -> Shape:
        return (bins[0], data[1], *bins[1:3])

    def dtypes(self, shared: DType | None, *_: DType | None) -> DType | None:
        return shared if self.positions is None else self.positions

    def compute(self, data: np.ndarray, bins: np.ndarray) -> np.ndarray:
        batch, channels, height, width = data.shape
        area, shape = height * width, (math.prod(bins.shape[:3]), channels)
        table = np.ascontiguousarray(np.moveaxis(widened(data), 1, -1))
        table = table.reshape(batch * area, channels)
        locates = self.positions is not None
        result = np.full(shape, data.size, int64) if locates else np.zeros(shape, table.dtype)
        for alike, cells in _runs(data.shape, bins):
            values = table.take(cells, 0)
            best = values.max(0)
            if locates:
                places = (cells + cells // area * area * (channels - 1)).T
                rows = np.arange(0, places.size, len(cells))[:, None]
                best = places.take(rows + first_match(values, best)) + np.arange(channels) * area
            result[alike] = best
        return np.moveaxis(result.reshape(*bins.shape[:3], channels), -1, 1)

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, bins: Operand
    ) -> Any:
        def of_data() -> Operand:
            places = F(BinMaxima(positions=int32 if data.size < 2**30 else int64), data, bins)
            spread = Adjoint(op=Take(), shape=(data.size + 1,))
            return F(Window.along((data.size + 1,), 0, 0, data.size), F(spread, grad, places))

        return [of_data] if self.positions is None else None


def _runs(data: Shape, bins: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Bins of one size at a time, with the cells of each as (cells, bins)."""
    _, channels, height, width = data
    images, top, rows, left, columns = bins.reshape(-1, BIN_FIELDS).T
    starts = (images * height + top) * width + left
    counts, step = rows * columns, max(1, _RESULTS_AT_ONCE // max(channels, 1))
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for part in np.split(alike, range(step, len(alike), step)):
            down, right = np.divmod(np.arange(count)[:, None], columns[part])
            yield part, starts[part] + down * width + right
