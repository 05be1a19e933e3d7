"""Checks the key of `x[key]`, and works out what it selects."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from remx.core.errors import MXNetIndexError, MXNetTypeError, MXNetValueError
from remx.core.types import Shape
from remx.ops.tensor.coordinates import true_coordinates
from remx.ops.tensor.subscript import INDEX, Pattern, numpy_key
from remx.runtime.array import Array, to_numpy


class UnsupportedKey(MXNetIndexError, ValueError):
    """Something that cannot index an array."""


class Selection(NamedTuple):
    pattern: Pattern
    # The key's index arrays: our own copies, of int64, and all within bounds.
    indices: list[np.ndarray]
    shape: Shape
    # Where it starts in row-major order, if it is one run of consecutive elements.
    offset: int | None


def position(index: int, axis: int, size: int) -> int:
    if not -size <= index < size:
        raise MXNetIndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    return index % size


def span(item: slice, size: int) -> range:
    try:
        return range(*item.indices(size))
    except TypeError:
        raise MXNetTypeError(f"the bounds of a slice must be integers or None: {item}") from None
    except ValueError:
        raise MXNetValueError("the step of a slice cannot be zero") from None


def _item(item: Any) -> Any:
    """None, Ellipsis, a slice, an int, or a NumPy array."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, int | np.integer):
        return operator.index(item)
    if isinstance(item, Array | np.ndarray | list | tuple | range):
        try:
            array = to_numpy(item.tensor) if isinstance(item, Array) else np.asarray(item)
        except ValueError:
            raise UnsupportedKey("the rows of an index must have equal lengths") from None
        if array.dtype.kind in "iuf" or (array.dtype.kind == "b" and array.ndim):
            return array
    raise UnsupportedKey(
        f"an index is an integer, a slice, None, ... or an array of numbers, not {item!r}"
    )


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind == "b"


def _checked(index: np.ndarray, axis: int, size: int) -> np.ndarray:
    """Fractions are cut off, since index arrays are usually float32."""
    if index.size:
        for extreme in (index.min(), index.max()):
            if not math.isfinite(extreme):
                raise MXNetIndexError(f"{extreme} is not an index for axis {axis}")
            position(int(extreme), axis, size)
    return index.astype(np.int64, order="C")


def select(key: Any, shape: Shape) -> Selection:
    """NumPy's rules, except that indices may be floating, and True and False are 1 and 0."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(x.ndim if _is_mask(x) else x is not None and x is not Ellipsis for x in items)
    if used > len(shape):
        raise MXNetIndexError(f"too many indices ({used}) for an array of shape {shape}")
    ellipses = sum(item is Ellipsis for item in items)
    if ellipses > 1:
        raise MXNetIndexError("a key can have only one ellipsis (...)")
    pattern: list[Any] = []
    indices: list[np.ndarray] = []
    spans: list[range] = []
    selected: list[int] = []
    axis = 0
    for item in items if ellipses else [*items, Ellipsis]:
        if item is None:
            pattern.append(None)
            selected.append(1)
        elif item is Ellipsis:
            skipped = shape[axis : axis + len(shape) - used]
            pattern.append(Ellipsis)
            spans += map(range, skipped)
            selected += skipped
            axis += len(skipped)
        elif isinstance(item, slice):
            run = span(item, shape[axis]) or range(0)
            pattern.append((run.start, run.stop if run.stop >= 0 else None, run.step))
            spans.append(run)
            selected.append(len(run))
            axis += 1
        elif isinstance(item, int):
            at = position(item, axis, shape[axis])
            pattern.append(at)
            spans.append(range(at, at + 1))
            axis += 1
        else:
            if _is_mask(item) and item.shape != shape[axis : axis + item.ndim]:
                raise MXNetIndexError(f"a mask of shape {item.shape} does not fit {shape[axis:]}")
            own = true_coordinates(item) if _is_mask(item) else [_checked(item, axis, shape[axis])]
            pattern += [INDEX] * len(own)
            indices += list(own)
            axis += len(own)
    if indices:
        return Selection(tuple(pattern), indices, _advanced_shape(pattern, indices, shape), None)
    return Selection(tuple(pattern), indices, tuple(selected), _run_offset(spans, shape))


def _advanced_shape(pattern: list[Any], indices: list[np.ndarray], shape: Shape) -> Shape:
    if pattern == [*[INDEX] * len(indices), Ellipsis] and len({x.shape for x in indices}) == 1:
        return indices[0].shape + shape[len(indices) :]
    try:  # elements of no size take no memory, however many are selected
        return np.empty(shape, np.dtype([]))[numpy_key(tuple(pattern), indices)].shape
    except IndexError as error:
        raise MXNetIndexError(str(error)) from None


def _run_offset(spans: list[range], shape: Shape) -> int | None:
    if not all(spans):
        return 0  # a view too, so that a recorded write to it reaches its base
    offset, stride, count = 0, 1, 1
    for run, size in zip(reversed(spans), reversed(shape)):
        if len(run) > 1 and (run.step != 1 or count != stride):
            return None
        offset += run.start * stride
        count *= len(run)
        stride *= size
    return offset
