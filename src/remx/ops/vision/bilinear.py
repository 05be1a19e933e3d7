"""Bilinear sampling as a sparse matrix, which every operator that samples maps is built on.

Maps are (planes, height, width, channels), so that one weight serves a whole run of channels.
"""

import functools
import math
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import int32, working_dtype
from remx.core.errors import MXNetError
from remx.core.types import Shape, broadcast_shapes
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.arrays import widened
from remx.ops.common_rules import GivenShape
from remx.ops.primitives.masking import has_nan, masked
from remx.ops.primitives.summation import sparse_product

# With this many zeros around each plane, a point outside needs no test: it is moved onto them.
BORDER = 2


def check_maps(shape: Shape, name: str = "data") -> None:
    if len(shape) != 4:
        raise MXNetError(f"{name} must have the shape (batch, channels, height, width)")


def _bordered(shape: Shape) -> Shape:
    return (shape[0], shape[1] + 2 * BORDER, shape[2] + 2 * BORDER, shape[3])


def _table(maps: np.ndarray) -> np.ndarray:
    """A row of channels for each cell, the borders' included."""
    table = np.zeros(_bordered(maps.shape), working_dtype(maps.dtype))
    table[:, BORDER:-BORDER, BORDER:-BORDER] = maps
    return table.reshape(math.prod(table.shape[:3]), table.shape[3])


def cell_numbers(shape: Shape, planes: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What a Routing calls these cells of maps of this shape."""
    count, height, width, _ = _bordered(shape)
    dtype: Any = np.int32 if count * height * width < 2**31 else np.int64
    first = (np.asarray(planes, dtype) * height + BORDER) * width + BORDER
    return first + rows.astype(dtype) * width + columns.astype(dtype)


class Routing:
    """Weighted sums of cells. Each sum takes the next `terms` of them: a number, or one for each."""

    def __init__(self, shape: Shape, cells: np.ndarray, weights: np.ndarray, terms: Any) -> None:
        import scipy.sparse

        if np.ndim(terms):
            starts = np.concatenate([[0], np.cumsum(terms)])
        else:
            starts = np.arange(0, cells.size + 1, terms)
        self._shape = _bordered(shape)
        size = (len(starts) - 1, math.prod(self._shape[:3]))
        self._matrix = scipy.sparse.csr_matrix((weights.ravel(), cells.ravel(), starts), size)
        # A cell of weight 0 is no term of the sum, whatever it holds.
        self._matrix.eliminate_zeros()

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (self._matrix.data, self._matrix.indices, self._matrix.indptr))

    def gather(self, maps: np.ndarray) -> np.ndarray:
        """The (sums, channels) result."""
        return sparse_product(self._matrix, _table(maps))

    def scatter(self, sums: np.ndarray) -> np.ndarray:
        """The transpose of `gather`."""
        rows = widened(sums).reshape(self._matrix.shape[0], self._shape[3])
        table = sparse_product(self._matrix.T, rows)
        return table.reshape(self._shape)[:, BORDER:-BORDER, BORDER:-BORDER]


def _split(position: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The cell before each position, and how far beyond it the position is."""
    position = np.clip(widened(position), -BORDER, size)
    # fmax gives NaN a valid cell, and the fraction keeps it.
    before = np.floor(np.fmax(position, -BORDER))
    return before, position - before


def _neighbours(position: np.ndarray, size: int, order: int) -> tuple[np.ndarray, list[Any]]:
    """The cell before each position, and the weights of it and the next, or their derivatives."""
    before, fraction = _split(position, size)
    return before, [-1, 1] if order else [1 - fraction, fraction]


def bilinear_terms(
    shape: Shape, y: np.ndarray, x: np.ndarray, scale: Any, planes: Any, orders: Ints = (0, 0)
) -> tuple[np.ndarray, np.ndarray]:
    """The four cells around each point and their weights, along a new last axis."""
    rows, by_row = _neighbours(y, shape[1], orders[0])
    columns, by_column = _neighbours(x, shape[2], orders[1])
    corner = cell_numbers(shape, planes, rows, columns)
    cells = np.empty((*corner.shape, 4), corner.dtype)
    weights = np.empty(cells.shape, rows.dtype)
    for down in (0, 1):
        scaled = by_row[down] * scale
        for right in (0, 1):
            np.add(corner, down * _bordered(shape)[2] + right, out=cells[..., 2 * down + right])
            np.multiply(scaled, by_column[right], out=weights[..., 2 * down + right])
    return cells, weights


class _AtPoints(Op):
    """The inputs after the first describe the points, and are broadcast against each other."""

    inputs: ClassVar[tuple[str, ...]] = ("data", "y", "x", "scale", "planes")
    own_dtype = ("planes",)
    memory_bound = True
    # How often, once at most, the interpolation is differentiated along y and along x.
    orders: Ints = (0, 0)

    def _routing(self, shape: Shape, *points: np.ndarray) -> Routing:
        y, x, scale, planes = points
        return Routing(shape, *bilinear_terms(shape, y, x, scale, planes, self.orders), 4)

    def _point_gradients(
        self, F: Emitter, maps: Operand, values: Operand, *points: Operand
    ) -> list[Any]:
        found = functools.cache(lambda: F(PointSlopes(orders=self.orders), maps, *points, values))
        return [lambda i=i: found()[i].sum_to(points[i].shape) for i in range(3)]


class PointSlopes(_AtPoints):
    """How the sum of `values` times the samples changes with each point's y, x and scale."""

    inputs = (*_AtPoints.inputs, "values")

    def output_names(self) -> tuple[str, ...]:
        return ("y", "x", "scale")

    def shapes(self, *inputs: Shape) -> list[Shape]:
        return [inputs[-1][:-1]] * 3

    def _raised(self) -> list[Ints]:
        down, right = self.orders
        return [(down + 1, right), (down, right + 1), (down, right)]

    def compute(self, maps: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
        y, x, scale, planes, values = others
        table, width = _table(maps), _bordered(maps.shape)[2]
        (rows, down), (columns, right) = _split(y, maps.shape[1]), _split(x, maps.shape[2])
        corner = cell_numbers(maps.shape, planes, rows, columns).astype(np.intp)

        def level_at(shift: int) -> np.ndarray:
            found = np.einsum("...c,...c->...", table[shift:].take(corner, 0), widened(values))
            if has_nan(found):  # the border's zeros mask the values
                is_map = _table(np.ones((*maps.shape[:3], 1), maps.dtype))[shift:, 0]
                return masked(found, is_map.take(corner))
            return found

        a, b, c, d = map(level_at, (0, 1, width, width + 1))

        def blend(before: Any, after: Any, fraction: np.ndarray, order: int) -> Any:
            step = after - before
            return before + masked(step, fraction) if order == 0 else masked(step, order == 1)

        y_slope, x_slope, level = (
            blend(blend(a, b, right, j), blend(c, d, right, j), down, i) for i, j in self._raised()
        )
        return [masked(y_slope, scale), masked(x_slope, scale), level]

    def gradient(
        self, F: Emitter, grads: list[Operand], outputs: Any, maps: Operand, *others: Operand
    ) -> Any:
        y, x, scale, planes, values = others
        terms = []
        for i, (orders, grad) in enumerate(zip(self._raised(), grads)):
            if max(orders) < 2:
                points = (y, x, grad * scale if i < 2 else grad, planes)
                by_y, by_x, by_scale = F(PointSlopes(orders=orders), maps, *points, values)
                by_maps = F(Splat(orders=orders, shape=maps.shape), values, *points)
                by_values = F(Interpolate(orders=orders), maps, *points)
                terms.append((by_maps, by_y, by_x, (by_scale * grad).masked(i < 2), by_values))
        found = [
            sum(parts[1:], parts[0]).sum_to(of.shape)
            for parts, of in zip(zip(*terms), (maps, y, x, scale, values))
        ]
        return [*found[:4], None, found[4]]


class Interpolate(_AtPoints):
    """`scale` times the channels at each point of maps that are zero beyond their edges."""

    def shapes(self, maps: Shape, *points: Shape) -> Shape:
        return (*broadcast_shapes(*points), maps[3])

    def compute(self, maps: np.ndarray, *points: np.ndarray) -> np.ndarray:
        samples = self._routing(maps.shape, *points).gather(maps)
        return samples.reshape(self.shapes(maps.shape, *[each.shape for each in points]))

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, maps: Operand, *points: Operand
    ) -> Any:
        return [
            lambda: F(Splat(orders=self.orders, shape=maps.shape), grad, *points),
            *self._point_gradients(F, maps, grad, *points),
        ]


class Splat(GivenShape, _AtPoints):
    """Shares each point's values among the cells around it: the transpose of Interpolate."""

    shape: Ints

    def compute(self, values: np.ndarray, *points: np.ndarray) -> np.ndarray:
        return self._routing(self.shape, *points).scatter(values)

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, values: Operand, *points: Operand
    ) -> Any:
        return [
            lambda: F(Interpolate(orders=self.orders), grad, *points),
            *self._point_gradients(F, grad, values, *points),
        ]


def count_along(F: Emitter, axis: int, shape: Shape, dtype: Any = int32) -> Operand:
    """0, 1, 2, ... along one axis, to be broadcast to this shape."""
    numbers = F._iota(length=shape[axis], dtype=dtype)
    return numbers.reshape([size if i == axis else 1 for i, size in enumerate(shape)])


def component(F: Emitter, x: Operand, axis: int, index: int) -> Operand:
    """One entry of an axis, without that axis."""
    part = F.slice_axis(x, axis=axis, begin=index, end=index + 1)
    return part.reshape(x.shape[:axis] + x.shape[axis + 1 :])
