"""Strides, counted in elements. An axis of length 1 has stride 0, so equal layouts compare equal."""

from collections.abc import Sequence

import numpy as np

from remx.core.types import Shape

Strides = tuple[int, ...]


def dense_strides(shape: Shape, order: Sequence[int]) -> Strides:
    """Strides without gaps, for axes listed from the outermost to the innermost."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        if shape[axis] != 1:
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
