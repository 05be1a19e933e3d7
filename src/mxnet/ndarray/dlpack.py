"""Shares memory with other libraries, through DLPack or as NumPy arrays."""

import contextlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from mxnet.context import cpu
from mxnet.ndarray.conversion import tensor_from
from mxnet.ndarray.wrapping import PlacedArray, wrapper_for
from remx.core.dtypes import as_dtype
from remx.core.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.core.tensor import Tensor
from remx.runtime.array import export

MAIN_MEMORY = (1, 0)


def exported(array: PlacedArray, writable: bool) -> np.ndarray:
    """The array's own memory, once the work queued on it is done."""
    if not isinstance(array.tensor, Tensor):
        raise MXNetError("a sparse array cannot be shared; convert it with tostype('default')")
    return export(array.tensor, writable)


def to_dlpack_for_read(data: PlacedArray) -> Any:
    """A DLPack capsule of the array's memory, to which its consumer must not write."""
    return exported(data, writable=False).__dlpack__()


def to_dlpack_for_write(data: PlacedArray) -> Any:
    """A DLPack capsule of the array's memory, to which its consumer may write."""
    return exported(data, writable=True).__dlpack__()


class _Capsule:
    """NumPy takes DLPack only from an object that offers it."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return MAIN_MEMORY


def _shared(array: np.ndarray) -> Any:
    if not array.flags.c_contiguous or not array.flags.aligned:
        raise MXNetValueError("only a contiguous row-major array can be shared; copy it first")
    if as_dtype(array.dtype) != array.dtype:
        raise MXNetValueError(f"an array of {array.dtype} cannot be shared; copy it first")
    return wrapper_for(cpu())(Tensor.share(array), None)


def from_dlpack(dlpack: Any) -> Any:
    """An NDArray on the memory of a DLPack capsule, or of an object that has `__dlpack__`."""
    try:
        capsule = dlpack.__dlpack__() if hasattr(dlpack, "__dlpack__") else dlpack
        array = np.from_dlpack(_Capsule(capsule))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise MXNetValueError(
            f"from_dlpack needs an unused capsule of writable main memory: {error}"
        ) from None
    # NumPy marks it read-only, but producers put only writable memory in this kind of capsule.
    interface = dict(array.__array_interface__, data=(array.ctypes.data, False))
    return _shared(np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)))


def from_numpy(ndarray: np.ndarray, zero_copy: bool = True) -> Any:
    """An NDArray that takes over a NumPy array's memory and dtype; that array becomes read-only.

    Memory that can never be written to is copied, as is any without `zero_copy`.
    """
    if not isinstance(ndarray, np.ndarray):
        raise MXNetTypeError(f"from_numpy needs a NumPy array, not {type(ndarray).__name__}")
    frozen = not ndarray.flags.writeable
    if zero_copy:
        with contextlib.suppress(ValueError):
            ndarray.flags.writeable = True
    if not zero_copy or not ndarray.flags.writeable:
        return wrapper_for(cpu())(tensor_from(ndarray, as_dtype(ndarray.dtype)), None)
    try:
        result = _shared(ndarray.view(np.ndarray))
        frozen = True
    finally:
        ndarray.flags.writeable = not frozen
    return result
