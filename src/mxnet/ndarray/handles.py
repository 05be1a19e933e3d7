"""For compatibility: lets a monitor treat the array that it is shown as MXNet's C handle.

Callbacks written for MXNet start with `NDArray(ctypes.cast(array, NDArrayHandle), writable=False)`.
"""

import ctypes
import weakref
from typing import Any

from remx.core.errors import MXNetError

_shown: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def with_handle(array: Any) -> Any:
    """Gives the array a handle, for as long as it lives."""
    _shown[id(array)] = array
    return array


def handle_of(array: Any) -> ctypes.c_void_p:
    # Other arrays have none, or C functions would take them as pointers to their elements.
    if id(array) not in _shown:
        raise AttributeError("only an array that a monitor is shown has a C handle")
    return ctypes.c_void_p(id(array))


def array_of(handle: ctypes.c_void_p) -> Any:
    array = _shown.get(handle.value or 0)
    if array is None:
        raise MXNetError("a C handle is valid only within the monitor callback that was given it")
    return array
