"""Allocates, reuses, names and fills the arrays of an Executor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.ndarray.dense import zeros_of
from mxnet.ndarray.wrapping import wrapper_for
from remx.core.dtypes import float32
from remx.core.errors import MXNetValueError
from remx.core.memory import untouched_zeros
from remx.core.tensor import Tensor
from remx.core.types import DENSE, AnyType, TensorType, is_known
from remx.runtime.array import AnyTensor


def new_array(type_: AnyType, ctx: Context) -> NDArray:
    """Zeros; empty if the shape is not known yet."""
    shape = type_.shape if type_.shape is not None and is_known(type_.shape) else (0,)
    dtype = float32 if type_.dtype is None else type_.dtype
    if type_.stype not in (None, DENSE):
        return wrapper_for(ctx)(zeros_of(TensorType(shape, dtype, type_.stype)), None)
    # Most are replaced by a batch or a result before they are read.
    return wrapper_for(ctx)(Tensor.adopt(untouched_zeros(shape, dtype)), None)


def reused(array: NDArray | None, type_: TensorType) -> NDArray | None:
    """An array of this type in the memory of another, if it fits there."""
    if array is None or array.tensor.type == type_:
        return array
    old = array.tensor.type
    if old.size < type_.size or old.dtype != type_.dtype or {old.stype, type_.stype} != {DENSE}:
        return None
    return wrapper_for(array.context)(array.tensor.view(type_.shape), None)


def by_name(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, array in zip(names, arrays):
        if found.setdefault(name, array) is not array:
            raise MXNetValueError(f"several arrays are named {name!r}; take them from the list")
    return found


def fitting(name: str, values: Any, target: NDArray) -> AnyTensor:
    """Values that are checked to be right for an executor's array."""
    if not isinstance(values, NDArray | np.ndarray):
        raise MXNetValueError(
            f"{name} must be an NDArray or a NumPy array, not {type(values).__name__}"
        )
    if values.shape != target.shape:
        raise MXNetValueError(f"{name} has shape {target.shape}, but was given {values.shape}")
    if isinstance(values, NDArray):
        return values.tensor
    return Tensor.adopt(np.array(values, target.tensor.type.dtype, order="C"))
