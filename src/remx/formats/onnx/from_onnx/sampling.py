"""Reading feature maps between their pixels."""

import functools
import itertools
import math
import operator
from typing import Any, Literal

import numpy as np

from remx.core.dtypes import int64, working_dtype
from remx.formats.onnx.from_onnx.slices import sliced
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.interpolation import cubic_far, cubic_near
from remx.formats.onnx.importing.traced import Traced

_CUBIC_A = -0.75


class _Line:
    """One spatial axis of the data that a grid samples."""

    def __init__(self, G: Folder, size: Any, dtype: np.dtype, corners: bool, padding: str) -> None:
        self._G, self._corners, self._padding = G, corners, padding
        self._last = G.constant(size - 1, (), dtype)
        self._zero = G.constant(0, (), dtype)

    def _clipped(self, x: Any) -> Any:
        return self._G.broadcast_minimum(self._G.broadcast_maximum(x, self._zero), self._last)

    def _inside(self, x: Any) -> Any:
        if self._padding == "reflection":
            margin = 0 if self._corners else 0.5
            span = self._last + 2 * margin
            x = span - self._G.abs(self._G.broadcast_mod(x + margin, span * 2) - span) - margin
        return self._clipped(x)

    def taps(self, grid: Any, mode: str) -> list[tuple[Any, Any, Any]]:
        """Each has a position, a weight, and whether it lies in padding of zeros."""
        G, share = self._G, (grid + 1) / 2
        x = share * self._last if self._corners else share * (self._last + 1) - 0.5
        if self._padding != "zeros" and mode != "cubic":
            x = self._inside(x)
        first = G._npi_rint(x) if mode == "nearest" else G.floor(x)
        rest = x - first
        if mode == "cubic":
            near = [cubic_near(distance, _CUBIC_A) for distance in (rest, 1 - rest)]
            far = [cubic_far(distance, _CUBIC_A) for distance in (rest + 1, 2 - rest)]
            weights = {-1: far[0], 0: near[0], 1: near[1], 2: far[1]}
        else:
            weights = {0: G.ones_like(x)} if mode == "nearest" else {0: 1 - rest, 1: rest}
        taps = []
        for offset, weight in weights.items():
            position = self._inside(first + offset)
            is_blank = (
                1 - position.equals(first + offset) if self._padding == "zeros" else self._zero
            )
            taps.append((position.astype(int64), weight, is_blank))
        return taps


@converts("GridSample")
def _grid_sample(
    G: Folder,
    data: Traced,
    grid: Traced,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Any:
    method, rank = mode.removeprefix("bi"), data.ndim
    is_plain = (method, padding_mode, rank, data.dtype) == ("linear", "zeros", 4, grid.dtype)
    if is_plain and align_corners:
        return G.BilinearSampler(data, grid.transpose((0, 3, 1, 2)))
    (batch, channels, *sizes), wide = data.shape, working_dtype(grid.dtype)
    axes = [
        _Line(G, size, wide, bool(align_corners), padding_mode).taps(
            sliced(G, grid.astype(wide), -1, i, i + 1), method
        )
        for i, size in zip(reversed(range(len(sizes))), sizes)
    ]
    dtype = data.dtype if method == "nearest" else np.promote_types(working_dtype(data.dtype), wide)
    rows = data.transpose((0, *range(2, rank), 1)).reshape((batch * math.prod(sizes), channels))
    images, terms = G._iota(length=batch, dtype=int64).along(0, rank), []
    for taps in itertools.product(*axes):
        positions, weights, blanks = zip(*taps)
        row = images
        for position, size in zip(positions, sizes):
            row = row * G.constant(size, (), int64) + position
        values = G.take(rows, G.squeeze(row, axis=-1)).astype(dtype)
        values = values.unless(functools.reduce(operator.add, blanks))
        terms.append(values * functools.reduce(operator.mul, weights).astype(dtype))
    total = functools.reduce(operator.add, terms)
    return total.transpose((0, rank - 1, *range(1, rank - 1))).astype(data.dtype)


@converts("RoiAlign")
def _roi_align(
    G: Folder,
    data: Traced,
    boxes: Traced,
    images: Traced,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Traced:
    return G._contrib_ROIAlign(
        data,
        G.Concat(G.expand_dims(images.astype(boxes.dtype), axis=1), boxes, dim=1),
        pooled_size=(output_height, output_width),
        spatial_scale=spatial_scale,
        sample_ratio=sampling_ratio or -1,
        aligned=G.opset >= 16 and coordinate_transformation_mode == "half_pixel",
    )
