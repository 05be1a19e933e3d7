"""NumPy computations from which tests build their expected values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def np_reduce(
    dat: np.ndarray,
    axis: int | Sequence[int] | None,
    keepdims: bool,
    numpy_reduce_func: Callable[..., Any],
) -> Any:
    """Reduce over several axes, or all, with a function that takes one axis at a time."""
    listed = range(dat.ndim) if axis is None else np.atleast_1d(axis).tolist()
    axes = sorted({number % dat.ndim for number in listed}, reverse=True)
    result = dat
    for number in axes:
        result = numpy_reduce_func(result, axis=number)
    return np.expand_dims(result, tuple(axes)) if keepdims else result


def collapse_sum_like(a: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Sum over the axes along which an array of `shape` was broadcast to make `a`."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])
    return np.asarray(a.sum(axis=axes) if axes else a).reshape(shape)


def assign_each(the_input: Any, function: Callable[[Any], Any] | None) -> np.ndarray:
    """`function` of each element, in float64; without one, a copy."""
    if function is None:
        return np.array(the_input)
    values = np.asarray(the_input)
    return np.array([function(x) for x in values.flat], np.float64).reshape(values.shape)


def assign_each2(
    input1: Any, input2: Any, function: Callable[[Any, Any], Any] | None
) -> np.ndarray:
    """`function` of each pair of elements, in float64; without one, a copy of the first array."""
    if function is None:
        return np.array(input1)
    first, second = np.asarray(input1), np.asarray(input2)
    if first.shape != second.shape:
        raise AssertionError(f"the shapes {first.shape} and {second.shape} differ")
    return np.array(list(map(function, first.flat, second.flat)), np.float64).reshape(first.shape)
