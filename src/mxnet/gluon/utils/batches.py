"""Dividing a batch among contexts, and clipping the gradients that it yields."""

import math
import warnings
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import mxnet
from mxnet import ndarray
from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.util import is_np_array
from remx.core.tensor import Tensor


def split_data(
    data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """`num_slice` consecutive parts. Without `even_split`, the first ones may be one item longer."""
    size = data.shape[batch_axis]
    if num_slice < 1:
        raise ValueError(f"num_slice must be at least 1, not {num_slice}")
    least, longer = divmod(size, num_slice)
    if longer and even_split:
        raise ValueError(
            f"axis {batch_axis} of {data.shape} does not divide into {num_slice} equal slices; "
            "change the batch size, or pass even_split=False"
        )
    bounds = accumulate((least + (i < longer) for i in range(num_slice)), initial=0)
    return [_items(data, batch_axis, begin, end) for begin, end in pairwise(bounds)]


def _items(data: NDArray, axis: int, begin: int, end: int) -> NDArray:
    if data.stype == "csr" and axis % 2 == 0:  # slice_axis would make it dense
        return data[begin:end]
    return (
        data.slice_axis(axis=axis, begin=begin, end=end) if begin < end else _no_items(data, axis)
    )


def _no_items(data: NDArray, axis: int) -> NDArray:
    shape = list(data.shape)
    shape[axis] = 0
    empty = np.empty(shape, data.dtype)
    return data._placement.wrap(Tensor.adopt(empty), None)


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """One part of the batch on each context."""
    batch = data if isinstance(data, NDArray) else _loaded(data, ctx_list[0])
    whole = len(ctx_list) == 1
    parts = [batch] if whole else split_data(batch, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


def _loaded(data: Any, ctx: Context) -> NDArray:
    return mxnet.np.array(data, ctx=ctx) if is_np_array() else ndarray.array(data, ctx=ctx)


def clip_global_norm(
    arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True
) -> float | NDArray:
    """Scale the arrays in place so that together their 2-norm is at most `max_norm`.

    Returns the norm from before: a number, or without `check_isfinite` an array of one.
    Arrays whose norm is not finite are left as they are.
    """
    if not len(arrays):
        raise AssertionError("clip_global_norm needs at least one array")
    norm = math.sqrt(sum(map(_sum_of_squares, arrays)))
    scale = max_norm / (norm + 1e-8)
    if not math.isfinite(norm):
        if check_isfinite:
            warnings.warn(f"the norm is {norm}, so nothing was clipped", stacklevel=2)
    elif scale < 1:
        for array in arrays:
            array *= scale
    return norm if check_isfinite else _loaded([norm], arrays[0].context)


def _sum_of_squares(array: NDArray) -> float:
    # In float64: exploding gradients, which need clipping most, overflow when squared.
    values = array.asnumpy().ravel().astype(np.float64)
    return float(np.einsum("i,i", values, values))
