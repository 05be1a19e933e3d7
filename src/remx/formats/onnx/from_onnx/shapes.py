"""Operators that make, measure, reshape and join tensors."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from remx.core.dtypes import (
    as_dtype,
    float32,
    float64,
    int64,
    is_floating,
    working_dtype,
)
from remx.core.sizes.symbols import computed
from remx.core.types import normalize_axis
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.from_onnx.slices import sliced
from remx.formats.onnx.importing.converters import Known, Numbers, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import (
    Deferred,
    Traced,
    common_shape,
    elements,
    is_open,
    is_same,
)


@converts("Constant")
def _constant(G: Folder, **attributes: Any) -> Traced:
    ((form, value),) = attributes.items()
    if "string" in form:
        raise Inexpressible("remx has no arrays of STRING")
    return G.array(value, None if form == "value" else int64 if "int" in form else float32)


@converts("Shape")
def _shape(G: Folder, data: Traced, *, start: int = 0, end: int | None = None) -> Traced:
    return G.array(elements(data.shape[start:end]), int64)


@converts("Size")
def _size(G: Folder, data: Traced) -> Traced:
    return G.array(elements(data.size), int64)


def _as_shape(sizes: np.ndarray) -> tuple[Any, ...]:
    shape = tuple(sizes.ravel().tolist())
    if any(not is_open(size) and size < 0 for size in shape):
        raise ValueError(f"{shape} is not a shape")
    return shape


@converts("ConstantOfShape")
def _filled(G: Folder, shape: Known, *, value: Any = None) -> Traced:
    element = G.array(np.float32(0) if value is None else value.reshape(()))
    return element.broadcast_to(_as_shape(shape))


@converts("Expand")
def _expand(G: Folder, data: Traced, shape: Known) -> Traced:
    return data.broadcast_to(common_shape(data.shape, _as_shape(shape)))


@converts("EyeLike")
def _eye(G: Folder, data: Traced, *, dtype: str | None = None, k: int = 0) -> Any:
    return diagonals(G, data).equals(k).astype(as_dtype(dtype or data.dtype))


def diagonals(G: Folder, data: Traced) -> Any:
    """Which diagonal of the last two axes each element is on."""
    rows, columns = (G._contrib_arange_like(data.astype(int64), axis=i) for i in (-2, -1))
    return columns - G.expand_dims(rows, axis=1)


def _step_count(start: float, limit: float, delta: float) -> int:
    return max(math.ceil((limit - start) / delta), 0)


@converts("Range")
def _range(G: Folder, start: Known, limit: Known, delta: Known, *, stash_type: int = 1) -> Any:
    first, last, step = (x.item() for x in (start, limit, delta))
    dtype = G.input_dtypes[0]
    if is_open((first, last, step)):
        raise Deferred
    if is_floating(dtype):
        count, wide = computed(_step_count, first, last, step), working_dtype(dtype)
        wide = float64 if stash_type == 11 else wide
    else:
        count, wide = max(-((first - last) // step), 0), dtype
    steps = G._iota(length=count, dtype=wide)
    steps = steps if is_same(step, 1) else steps * G.constant(step, (), wide)
    return (steps + G.constant(first, (), wide)).astype(dtype)


@converts("Reshape")
def _reshape(G: Folder, data: Traced, shape: Known, *, allowzero: int = 0) -> Traced:
    sizes, free = shape.ravel().tolist(), None
    for axis, code in enumerate(sizes):
        if axis < data.ndim and code is data.shape[axis]:
            continue
        if code == 0 and not allowzero:
            sizes[axis] = data.shape[axis]
        elif code < 0:
            if code < -1 or free is not None:
                raise ValueError(f"{tuple(sizes)} is not a shape")
            free = axis
    if free is not None:
        sizes[free] = data.size // math.prod(sizes[:free] + sizes[free + 1 :])
    return data.reshape(sizes)


@converts("Flatten")
def _flatten(G: Folder, data: Traced, *, axis: int = 1) -> Traced:
    if axis == 1 and data.ndim > 1 and data.value is None:
        return G.Flatten(data)
    return data.reshape((math.prod(data.shape[:axis]), math.prod(data.shape[axis:])))


@converts("Squeeze")
def _squeeze(G: Folder, data: Traced, axes: Numbers = None) -> Traced:
    if axes is None:
        return data.reshape([size for size in data.shape if size != 1])
    return G.squeeze(data, axis=axes.ravel().tolist()) if axes.size else data


@converts("Unsqueeze")
def _unsqueeze(G: Folder, data: Traced, axes: Numbers) -> Traced:
    rank = data.ndim + axes.size
    if not data.ndim:
        return data.reshape((1,) * rank)
    for axis in sorted([normalize_axis(axis, rank) for axis in axes.ravel().tolist()]):
        data = G.expand_dims(data, axis=axis)
    return data


@converts("Transpose")
def _transpose(G: Folder, data: Traced, *, perm: Any = ()) -> Any:
    return data.transpose(perm or range(data.ndim)[::-1])


@converts("Concat")
def _concat(G: Folder, *parts: Traced, axis: int) -> Traced:
    kept = [x for x in parts if not is_same(x.shape[axis], 0)] or parts
    return G.Concat(*kept, dim=axis) if len(kept) > 1 else kept[0]


@converts("Split")
def _split(
    G: Folder, data: Traced, split: Known = None, *, axis: int = 0, num_outputs: int = 0
) -> Any:
    count, total = G.output_count, data.shape[axis]
    if count == 1:
        return data
    if split is None and not num_outputs and data.value is None:  # the parts must be equal
        return G.SliceChannel(data, num_outputs=count, axis=axis)
    sizes = [-(-total // count)] * count if split is None else split.tolist()
    edges = list(itertools.accumulate(sizes, initial=0))
    if split is not None and not is_open(total) and edges[-1] != total:
        raise ValueError(f"parts of {sizes} do not make up an axis of {total}")
    if split is not None and data.value is None:
        return G._split_v2(data, indices=edges[:-1], axis=axis)
    return [sliced(G, data, axis, *pair) for pair in itertools.pairwise(edges)]


@converts("Tile")
def _tile(G: Folder, data: Traced, repeats: Known) -> Traced:
    if repeats.dtype != object and repeats.all():
        return G.tile(data, reps=repeats.tolist())
    pairs = list(zip(repeats.tolist(), data.shape, strict=True))
    wide = _unsqueeze(G, data, np.arange(0, 2 * data.ndim, 2)).broadcast_to(sum(pairs, ()))
    return wide.reshape(list(map(math.prod, pairs)))


@converts("DepthToSpace")
def _depth_to_space(
    G: Folder, data: Traced, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Traced:
    if mode == "CRD":
        data = _regrouped(G, data, -1, blocksize**2)
    return G.depth_to_space(data, block_size=blocksize)


@converts("SpaceToDepth")
def _space_to_depth(
    G: Folder, data: Traced, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Traced:
    result = G.space_to_depth(data, block_size=blocksize)
    return _regrouped(G, result, blocksize**2, -1) if mode == "CRD" else result


def _regrouped(G: Folder, data: Traced, rows: int, columns: int) -> Traced:
    """With its channels, seen as a matrix, transposed."""
    matrices = G.Reshape(data, shape=(0, -4, rows, columns, -2))
    return G.Reshape(G.swapaxes(matrices, dim1=1, dim2=2), shape=(0, -3, -2))
