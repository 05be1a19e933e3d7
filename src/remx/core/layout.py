"""Strides, counted in elements. An axis of length 1 has stride 0, so equal layouts compare equal."""

import math
from collections.abc import Sequence

import numpy as np

from remx.core.sizes.symbols import is_symbolic, matches, typical
from remx.core.types import Shape

Strides = tuple[int, ...]
# Up to this length, an axis is interleaved or picked apart rather than padded to a vector.
SHORT_ROW = 7
_MANY_ROWS = 1024


def is_single(length: int) -> bool:
    """Whether to take an axis for one of length 1. Any stride suits that, so False needs no guard."""
    return length == 1 if type(length) is int else matches(length, 1)


def dense_strides(shape: Shape, order: Sequence[int]) -> Strides:
    """Strides without gaps, for axes listed from the outermost to the innermost."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        if not is_single(shape[axis]):
            strides[axis] = step
            step *= shape[axis]
    return tuple(strides)


def row_major(shape: Shape) -> Strides:
    return dense_strides(shape, range(len(shape)))


def channels_last(shape: Shape) -> Strides:
    if len(shape) < 3:
        return row_major(shape)
    return dense_strides(shape, (0, *range(2, len(shape)), 1))


def strides_of(array: np.ndarray) -> Strides:
    size = array.itemsize
    return tuple(0 if n == 1 else step // size for n, step in zip(array.shape, array.strides))


def is_storable(array: np.ndarray) -> bool:
    """Whether a Storage may hold the array as it is: row-major or channels-last."""
    return array.flags.c_contiguous or strides_of(array) == channels_last(array.shape)


def axis_order(strides: Strides) -> list[int]:
    """The axes from the outermost in memory to the innermost, at typical sizes."""
    steps = [abs(typical(stride)) for stride in strides]
    moving = [axis for axis, step in enumerate(steps) if step]
    moving.sort(key=steps.__getitem__, reverse=True)
    return [axis for axis in range(len(steps)) if axis not in moving] + moving


def is_gapless(shape: Shape, strides: Strides) -> bool:
    """Whether each element is stored once, with nothing between them."""
    return strides == dense_strides(shape, axis_order(strides))


def reshaped_strides(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """The strides with which the same memory has another shape, if there are any."""
    runs: list[list[int]] = []  # [length, stride] of each stretch of axes that acts as one
    for dim, stride in zip(shape, strides):
        if is_single(dim):
            continue
        if runs and runs[-1][1] == stride * dim:
            runs[-1] = [runs[-1][0] * dim, stride]
        else:
            runs.append([dim, stride])
    result = []
    for dim in new_shape:
        if is_single(dim):
            result.append(0)
            continue
        if runs[0][0] % dim:
            return None
        runs[0][0] //= dim
        result.append(runs[0][0] * runs[0][1])
        if is_single(runs[0][0]):
            runs.pop(0)
    return tuple(result)


def has_short_rows(shape: Shape) -> bool:
    """Whether there are many rows, so short that vectors had better lie across them."""
    is_short = len(shape) > 1 and not is_symbolic(shape[-1]) and 1 < shape[-1] <= SHORT_ROW
    return is_short and typical(math.prod(shape[:-1])) >= _MANY_ROWS
