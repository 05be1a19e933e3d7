"""Resizing along one axis, in every way that ONNX's Resize has."""

from typing import Any

import numpy as np

from remx.core.types import Shape
from remx.graph.attributes import Floats
from remx.ops.primitives.linear import Linear
from remx.ops.primitives.resampling import applied, precision_for
from remx.ops.tensor.reshaping import with_dim

_ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def cubic_near(distance: Any, a: float) -> Any:
    """Keys' kernel up to a distance of 1."""
    return (distance * (a + 2) - (a + 3)) * distance * distance + 1


def cubic_far(distance: Any, a: float) -> Any:
    """The same from 1 to 2."""
    return (distance - 1) * (distance - 2) * (distance - 2) * a


class Interpolate(Linear):
    """Its attributes are Resize's. Where a crop reaches outside the input, the result is 0."""

    axis: int
    size: int
    # None if it is the ratio of the sizes.
    scale: float | None
    region: Floats
    mode: str
    centres: str
    rounding: str
    cubic_a: float
    antialias: bool
    exclude_outside: bool

    def shapes(self, data: Shape) -> Shape:
        return with_dim(data, self.axis, self.size)

    def _sources(self, old: int) -> np.ndarray:
        """Where in the input each result lies. Divisions come last, so that halves are exact."""
        steps, new = np.arange(self.size), self.size
        above, below = (new, old) if self.scale is None else (self.scale, 1)
        if self.centres in ("align_corners", "tf_crop_and_resize"):
            is_crop = self.centres == "tf_crop_and_resize"
            start, end = self.region if is_crop else (0, 1)
            if new == 1:
                return np.array([(start + end) / 2 * (old - 1) * is_crop])
            return start * (old - 1) + steps * (end - start) * (old - 1) / (new - 1)
        if self.centres == "asymmetric" or (self.centres == "pytorch_half_pixel" and new == 1):
            return steps * below / above
        sources = (steps + 0.5) * below / above
        if self.centres == "half_pixel_symmetric":
            sources += (old - new * below / above) / 2
        return sources if self.centres == "tf_half_pixel_for_nn" else sources - 0.5

    def _taps(self, sources: np.ndarray, old: int) -> tuple[np.ndarray, np.ndarray]:
        if self.mode == "nearest":
            return _ROUNDINGS[self.rounding](sources)[:, None], np.ones((len(sources), 1))
        stretch = max(1 / (self.scale or self.size / old), 1) if self.antialias else 1
        reach = int(np.ceil(stretch * (1 + (self.mode == "cubic"))))
        positions = np.floor(sources)[:, None] + np.arange(1 - reach, reach + 1)
        distance = np.abs(positions - sources[:, None]) / stretch
        if self.mode == "linear":
            weights = np.maximum(1 - distance, 0)
        else:
            far = cubic_far(np.minimum(distance, 2), self.cubic_a)
            weights = np.where(distance < 1, cubic_near(distance, self.cubic_a), far)
        if self.exclude_outside:
            weights[(positions < 0) | (positions >= old)] = 0
        totals = weights.sum(1, keepdims=True)
        return positions, weights / np.where(totals, totals, 1)

    def _matrix(self, old: int, dtype: np.dtype) -> Any:
        import scipy.sparse

        sources = self._sources(old)
        positions, weights = self._taps(sources, old)
        if self.centres == "tf_crop_and_resize":
            weights[(sources < 0) | (sources > old - 1)] = 0
        rows, taps = weights.nonzero()  # a weight of 0 would turn an infinity into NaN
        columns = positions[rows, taps].clip(0, old - 1).astype(np.intp)
        values = weights[rows, taps].astype(dtype)
        return scipy.sparse.csr_matrix((values, (rows, columns)), (self.size, old))

    def _product(self, data: np.ndarray, old: int, transposed: bool) -> np.ndarray:
        if not (data.size and self.size):
            return np.zeros(with_dim(data.shape, self.axis, old if transposed else self.size))
        is_copy = self.mode == "nearest" and data.dtype.kind in "iu"
        data = data.astype(data.dtype if is_copy else precision_for(data.dtype), copy=False)
        matrix = self._matrix(old, data.dtype)
        return applied(matrix.T if transposed else matrix, data, self.axis)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return self._product(data, data.shape[self.axis], transposed=False)

    def transposed(self, grad: np.ndarray, shape: Shape) -> np.ndarray:
        return self._product(grad, shape[self.axis], transposed=True)
