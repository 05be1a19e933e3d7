"""Shares memory with other libraries, through DLPack or as NumPy arrays."""

import contextlib
import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from mxnet.context import cpu
from mxnet.ndarray.conversion import tensor_from
from mxnet.ndarray.wrapping import PlacedArray, wrapper_for
from remx.core.dtypes import as_dtype, bfloat16, is_bfloat16
from remx.core.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.core.tensor import Tensor
from remx.runtime.array import export

MAIN_MEMORY = (1, 0)

# From dlpack.h: two type codes, and where each kind of capsule has its own, on 64-bit machines.
_UNSIGNED, _BFLOAT = 1, 4
_TYPE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
_is_capsule, _pointer_in = (
    ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))
    for name, result in (
        ("PyCapsule_IsValid", ctypes.c_int),
        ("PyCapsule_GetPointer", ctypes.c_void_p),
    )
)


def exported(array: PlacedArray, writable: bool) -> np.ndarray:
    """The array's own memory, once the work queued on it is done."""
    if not isinstance(array.tensor, Tensor):
        raise MXNetError("a sparse array cannot be shared; convert it with tostype('default')")
    return export(array.tensor, writable)


def _type_code(capsule: Any) -> ctypes.c_uint8:
    """The kind of number in an unused capsule, in place. NumPy has no code for bfloat16."""
    for name, offset in _TYPE_OFFSETS.items():
        if _is_capsule(capsule, name):
            return ctypes.c_uint8.from_address(_pointer_in(capsule, name) + offset)
    raise ValueError(f"it got {capsule!r}")


def capsule_of(data: PlacedArray, writable: bool, **options: Any) -> Any:
    """`options` are those of `__dlpack__`."""
    array = exported(data, writable)
    if not is_bfloat16(array.dtype):
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT
    return capsule


def to_dlpack_for_read(data: PlacedArray) -> Any:
    """A DLPack capsule of the array's memory, to which its consumer must not write."""
    return capsule_of(data, writable=False)


def to_dlpack_for_write(data: PlacedArray) -> Any:
    """A DLPack capsule of the array's memory, to which its consumer may write."""
    return capsule_of(data, writable=True)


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
        code = _type_code(capsule)
        kind = code.value
        code.value = _UNSIGNED if kind == _BFLOAT else kind
        try:
            array = np.from_dlpack(_Capsule(capsule))
        except BaseException:
            if any(_is_capsule(capsule, name) for name in _TYPE_OFFSETS):  # still its owner's
                code.value = kind
            raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise MXNetValueError(
            f"from_dlpack needs an unused capsule of writable main memory: {error}"
        ) from None
    # NumPy marks it read-only, but producers put only writable memory in this kind of capsule.
    interface = dict(array.__array_interface__, data=(array.ctypes.data, False))
    array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    if kind == _BFLOAT and array.itemsize != 2:
        raise MXNetValueError(f"arrays cannot hold bfloat{8 * array.itemsize}")
    return _shared(array.view(bfloat16()) if kind == _BFLOAT else array)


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
