"""Resizes two adjacent axes, each by a sparse matrix of weights."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from remx.core.cache import LRU
from remx.core.dtypes import DType, float32, float64, is_floating, uint8
from remx.core.errors import MXNetError
from remx.core.memory import row_major_copy
from remx.core.types import Shape
from remx.graph.attributes import Ints
from remx.ops.primitives.linear import Linear
from remx.ops.primitives.summation import sparse_product

# For each result, the positions that it reads and their weights: two arrays of (results, taps).
Taps = tuple[np.ndarray, np.ndarray]


def _around(centres: np.ndarray, reach: int, kernel: Callable[[np.ndarray], Any]) -> Taps:
    positions = np.floor(centres)[:, None] + np.arange(1 - reach, reach + 1)
    return positions, kernel(np.abs(positions - centres[:, None]))


def _centres(old: int, new: int) -> np.ndarray:
    return (np.arange(new) + 0.5) * (old / new) - 0.5


def _tent(distance: np.ndarray) -> np.ndarray:
    return 1 - distance


def _cubic(d: np.ndarray) -> np.ndarray:
    # Keys' kernel with a = -0.75.
    return np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)


def _lanczos(distance: np.ndarray) -> np.ndarray:
    # At whole distances, sinc is only nearly 0.
    return np.where(distance % 1 == 0, distance == 0, np.sinc(distance) * np.sinc(distance / 4))


def _nearest(old: int, new: int) -> Taps:
    return np.floor(np.arange(new) * (1 / (new / old)))[:, None], np.ones((new, 1))


def _covered(old: int, new: int) -> Taps:
    """Weighs each element by how much of it the result's cell covers, in units of 1 / new."""
    starts = np.arange(new)[:, None] * old
    positions = starts // new + np.arange(-(-old // new) + 1)
    overlap = np.minimum((positions + 1) * new, starts + old) - np.maximum(positions * new, starts)
    return positions, np.maximum(overlap, 0)


def _touched(old: int, new: int) -> Taps:
    positions, overlap = _covered(old, new)
    return positions, overlap > 0


def _covered_pair(old: int, new: int) -> Taps:
    """OpenCV's "area" when an axis grows: two neighbours, even along an axis that shrinks."""
    first = np.floor(np.arange(new) * (1 / (new / old)))
    spill = np.arange(1, new + 1) - (first + 1) * (new / old)
    return _around(first + np.where(spill > 0, spill % 1, 0), 1, _tent)


_METHODS: dict[str, Callable[[int, int], Taps]] = {
    "nearest": _nearest,
    "linear": lambda old, new: _around(_centres(old, new), 1, _tent),
    "corners": lambda old, new: _around(np.linspace(0, old - 1, new), 1, _tent),
    "cubic": lambda old, new: _around(_centres(old, new), 2, _cubic),
    "lanczos": lambda old, new: _around(_centres(old, new), 4, _lanczos),
    "area": _covered,
    "area_pair": _covered_pair,
    "window": _touched,
}
# The backends lie above this layer, and put here what renders an image through two tap tables.
accelerators: list[Callable[..., bool]] = []
_matrices: LRU[Any] = LRU(256)
_tables: LRU[np.ndarray] = LRU(32 << 20)


class CompressedRows(NamedTuple):
    weights: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


def compressed_weights(
    method: str, old: int, new: int, dtype: DType, transposed: bool = False
) -> CompressedRows:
    """The (new, old) weights, or their transpose."""
    key = (method, old, new, dtype, transposed)
    if (found := _matrices.get(key)) is None:
        positions, weights = taps(method, old, new)
        weights = weights.astype(dtype)
        # A weight of 0 is left out, or an infinity next to it would become NaN.
        used = weights != 0
        rows, columns, weights = used.nonzero()[0], positions[used].astype(np.int32), weights[used]
        if transposed:
            order = columns.argsort(kind="stable")
            rows, columns, weights = columns[order], rows[order].astype(np.int32), weights[order]
        starts = rows.searchsorted(np.arange((old if transposed else new) + 1)).astype(np.int32)
        found = _matrices.put(key, CompressedRows(weights, columns, starts))
    return found


def _weight_matrix(method: str, old: int, new: int, dtype: DType) -> Any:
    import scipy.sparse

    key = (method, old, new, dtype)
    if (found := _matrices.get(key)) is None:
        matrix = scipy.sparse.csr_matrix(compressed_weights(*key), (new, old), copy=True)
        found = _matrices.put(key, matrix)
    return found


def _repeated(matrix: Any, times: int) -> Any:
    """A block-diagonal matrix of copies of a csr one."""
    (rows, columns), copies = matrix.shape, np.arange(times)[:, None]
    starts = np.append(matrix.indptr[:-1] + copies * matrix.nnz, times * matrix.nnz)
    parts = (np.tile(matrix.data, times), (matrix.indices + copies * columns).reshape(-1), starts)
    return type(matrix)(parts, (rows * times, columns * times))


def applied(matrix: Any, data: np.ndarray, axis: int) -> np.ndarray:
    outer, inner = math.prod(data.shape[:axis]), math.prod(data.shape[axis + 1 :])
    if outer > 1 and inner >= 16:  # repeating the matrix costs less than transposing the data
        product = sparse_product(_repeated(matrix.tocsr(), outer), data.reshape(-1, inner))
        return product.reshape(*data.shape[:axis], -1, *data.shape[axis + 1 :])
    lines = data.swapaxes(0, axis)
    lines = lines if lines.flags.c_contiguous else row_major_copy(lines)
    product = sparse_product(matrix, lines.reshape(len(lines), lines[0].size))
    return product.reshape(len(product), *lines.shape[1:]).swapaxes(0, axis)


def taps(method: str, old: int, new: int) -> Taps:
    """Weights that sum to 1; positions beyond an end read the element at that end."""
    positions, weights = _METHODS[method](old, new)
    return positions.clip(0, old - 1), weights / weights.sum(1, keepdims=True)


def tap_table(method: str, old: int, new: int) -> np.ndarray:
    """(new, taps, 2) int32: a position, which never falls along a tap, and a weight's bits."""
    key = ("nearest" if old == new else method, old, new)
    table = _tables.get(key)
    if table is None:
        positions, weights = taps(*key)
        table = np.stack([positions.astype(np.int32), weights.astype("f4").view(np.int32)], -1)
        _tables.put(key, table, table.nbytes + 512)
    return table


def phase_weights(method: str, phases: int) -> np.ndarray:
    """The neighbours' weights, "cubic" or "lanczos", at even steps from an element to the next."""
    reach, kernel = {"cubic": (2, _cubic), "lanczos": (4, _lanczos)}[method]
    _, weights = _around(np.arange(phases) / phases, reach, kernel)
    return weights / weights.sum(1, keepdims=True)


def saturated(values: np.ndarray, dtype: DType) -> np.ndarray:
    """Limits values to what an integer dtype can hold."""
    if is_floating(dtype) or dtype.kind == "b":
        return values
    return values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)


def precision_for(dtype: DType) -> DType:
    """The floating dtype in which to compute with values of this one."""
    return float32 if dtype.itemsize < 4 or dtype == float32 else float64


class Resample(Linear):
    """Resizes the non-negative `axis` and the next one to `size`. Integers are rounded."""

    names = ("_resample",)
    internal = True
    size_attributes = ("size",)
    axis: int
    size: Ints
    method: str

    # Single images come in every size, and planning each would cost more than it saves.
    heavy = property(lambda self: self.axis == 2)

    def shapes(self, data: Shape) -> Shape:
        if any(dim < 1 for dim in (*self.size, *data[self.axis : self.axis + 2])):
            raise MXNetError(f"heights and widths must be positive; the result's are {self.size}")
        return data[: self.axis] + self.size + data[self.axis + 2 :]

    def _run(self, values: np.ndarray, shape: Shape, transposed: bool) -> np.ndarray:
        dtype, precision = values.dtype, precision_for(values.dtype)
        values = values.astype(precision, copy=False)
        steps = list(enumerate(self.size, self.axis))
        # The second axis is the costlier one, so it is resized while the first is shorter.
        grows = (shape[self.axis] if transposed else self.size[0]) > values.shape[self.axis]
        # Rounded results keep one order, so that they equal those of remx.imaging.
        for axis, new in reversed(steps) if grows and is_floating(dtype) else steps:
            matrix = _weight_matrix(self.method, shape[axis], new, precision)
            values = applied(matrix.T if transposed else matrix, values, axis)
        return values if is_floating(dtype) else saturated(np.floor(values + 0.5), dtype)

    def compute(self, data: np.ndarray) -> np.ndarray:
        pixels = self._of_images(data) if data.dtype == uint8 else None
        return self._run(data, data.shape, transposed=False) if pixels is None else pixels

    def _of_images(self, data: np.ndarray) -> np.ndarray | None:
        """The same bytes from a backend, if these are images and there is one that takes them."""
        if self.axis != data.ndim - 3 or not data.size or data.shape[-1] > 4:
            return None
        images = np.ascontiguousarray(data).reshape(-1, *data.shape[-3:])
        tables = [tap_table(self.method, *sizes) for sizes in zip(images.shape[1:], self.size)]
        result = np.empty(self.shapes(data.shape), uint8)
        for image, target in zip(images, result.reshape(-1, *result.shape[-3:])):
            if not any(accelerate(image, *tables, target) for accelerate in accelerators):
                return None
        return result

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        return self._run(grad, shape, transposed=True)
