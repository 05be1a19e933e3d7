"""`x[key]` and `x[key] = value`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.ndarray.conversion import tensor_from
from mxnet.ndarray.keys import Selection, position, select
from mxnet.ndarray.wrapping import PlacedArray, Placement
from remx.core.dtypes import DType
from remx.core.errors import MXNetValueError
from remx.core.quiet import quietly
from remx.core.tensor import Tensor
from remx.core.types import DENSE, Shape, TensorType
from remx.ops.primitives.basic import Cast, ReshapeTo
from remx.ops.primitives.direct import true_positions
from remx.ops.tensor.indexing import Take
from remx.ops.tensor.subscript import INDEX, Overwrite, Subscript, numpy_key
from remx.runtime.array import Array, dense, modify, read, store
from remx.runtime.autograd.aliasing import (
    Assignment,
    check_writable,
    record_write,
    unrecorded_view_entry,
)
from remx.runtime.autograd.tape import live_entry, logged_storages
from remx.runtime.eager.dispatch import invoke, view
from remx.runtime.state import state

# NumPy selects fewer elements before a kernel has started.
_LARGE = 1 << 15


def _visible(shape: Shape, placement: Placement) -> Shape:
    return shape or (() if placement.numpy or state.mode.np_shape else (1,))


def get_item(array: PlacedArray, key: Any) -> Any:
    """A view if a key without arrays selects consecutive elements, otherwise a copy."""
    tensor, placement = array.tensor, array._placement
    shape = tensor.type.shape
    recorded, entry = False, None
    if array.tape_entry is not None or logged_storages:
        recorded = state.recording and live_entry(array) is not None
        entry = None if recorded else unrecorded_view_entry(array)
    if type(key) is int and shape and not recorded:
        offset = position(key, 0, shape[0]) * math.prod(shape[1:])
        return placement.wrap(tensor.view(_visible(shape[1:], placement), offset), entry)
    if shape and type(key) is slice and key.start is key.stop is key.step is None:
        return array
    if isinstance(key, Array) and _masks_leading_axes(key.tensor.type, tensor.type):
        return _masked(array, key)
    part = select(key, shape)
    if part.offset is not None and not recorded:
        return placement.wrap(tensor.view(_visible(part.shape, placement), part.offset), entry)
    # Under the legacy rules, the selection of one element gets an axis.
    extra = (None,) * (len(_visible(part.shape, placement)) - len(part.shape))
    op = Subscript(pattern=part.pattern + extra, selected=_visible(part.shape, placement))
    if part.offset is not None:
        return view(op, array, placement.wrap, part.offset)
    if math.prod(part.shape) >= _LARGE and (found := _by_kernel(op, array, part)) is not None:
        return found
    return invoke(op, [array, *_index_arrays(part)], placement.wrap_result)[0]


def _by_kernel(op: Subscript, array: PlacedArray, part: Selection) -> Any:
    """Slices, and one array among whole axes, are operators that have kernels. Otherwise None."""
    shape, wrap = array.tensor.type.shape, array._placement.wrap_result
    if not part.indices:
        (result,) = invoke(op.window(shape), [array], wrap)
        is_whole = result.tensor.type.shape == part.shape
        return result if is_whole else view(ReshapeTo(shape=part.shape), result, wrap)
    axis, positions = part.pattern.index(INDEX), part.indices[0]
    whole = [(0, length, 1) for length in shape[:axis]]
    if part.pattern != (*whole, INDEX, Ellipsis):
        return None
    positions = np.where(positions < 0, positions + shape[axis], positions)
    return invoke(Take(axis=axis), [array, Array(Tensor.adopt(positions))], wrap)[0]


def _masks_leading_axes(mask: TensorType, data: TensorType) -> bool:
    is_mask = mask.dtype.kind == "b" and mask.stype == data.stype == DENSE
    return is_mask and mask.shape == data.shape[: len(mask.shape)] and mask.size >= _LARGE


def _masked(array: PlacedArray, mask: Array) -> Any:
    """With the masked axes as one, no coordinates are needed, and a kernel can gather."""
    shape, count = array.tensor.type.shape, mask.tensor.type.size
    rows, wrap = (count, *shape[len(mask.tensor.type.shape) :]), array._placement.wrap_result
    positions = Array(Tensor.adopt(true_positions(read(mask.tensor))))
    return invoke(Take(), [view(ReshapeTo(shape=rows), array, Array, 0), positions], wrap)[0]


def _index_arrays(part: Selection) -> Sequence[Array]:
    return [Array(Tensor.adopt(index)) for index in part.indices]


def _fitted(shape: Shape, part: Selection) -> Shape:
    """A value's shape without leading axes of length 1 that the selection lacks."""
    extra = max(len(shape) - len(part.shape), 0)
    fitted = shape[extra:]
    dims = zip(reversed(fitted), reversed(part.shape))
    if math.prod(shape[:extra]) != 1 or any(dim not in (1, wanted) for dim, wanted in dims):
        raise MXNetValueError(
            f"a value of shape {shape} cannot be broadcast to the selected shape {part.shape}"
        )
    return fitted


def set_item(array: PlacedArray, key: Any, value: Any) -> None:
    """Write in place, converting to the array's dtype. Nothing is written if the call is invalid."""
    tensor = array.tensor
    part = select(key, tensor.type.shape)
    is_array = isinstance(value, Array)
    source = dense(value.tensor) if is_array else tensor_from(value, tensor.type.dtype)
    shape = _fitted(source.type.shape, part)
    entry = None
    if recording := state.recording:
        check_writable(array, [value] if is_array else [], "assignment")
        if is_array and live_entry(value):
            entry = _as_assigned(value, shape, tensor.type.dtype).tape_entry
    if part.offset is not None and source.type.shape == tensor.type.shape == part.shape:
        store(array, source, give=not is_array)
    else:
        where = numpy_key(part.pattern, part.indices)
        overlaps = source.storage is tensor.storage

        def assign(elements: np.ndarray, new: np.ndarray) -> None:
            new = new.reshape(shape)
            quietly(elements.__setitem__, where, new.copy() if overlaps else new)

        modify(tensor, assign, [source])
    if recording:
        op = Overwrite(pattern=part.pattern, selected=part.shape)
        indices = [Tensor.adopt(index) for index in part.indices]
        record_write(array, entry, Assignment(op, shape, indices))


def _as_assigned(value: Array, shape: Shape, dtype: DType) -> Array:
    if value.tensor.type.dtype != dtype:
        (value,) = invoke(Cast(dtype=dtype), [value], Array)
    if value.tensor.type != TensorType(shape, dtype):
        (value,) = invoke(ReshapeTo(shape=shape), [value], Array)
    return value
