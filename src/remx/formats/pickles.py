"""Pickles of plain data and of classes that the caller names. Loading one runs no other code."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np

from remx.core.errors import MXNetError

# The newest that every Python 3 with MXNet 1.x can read.
_PROTOCOL = 4


def dumps(value: Any) -> bytes:
    """A pickle that loads under any version of NumPy."""
    stream = io.BytesIO()
    _PortablePickler(stream, _PROTOCOL).dump(value)
    return stream.getvalue()


def loads(data: bytes, allowed: Mapping[tuple[str, str], Any]) -> Any:
    """The pickle's value. `allowed` gives the class for each (module, name) that it may mention."""
    try:
        return _RestrictedUnpickler(data, _PLAIN_DATA | dict(allowed)).load()
    except MXNetError:
        raise
    except Exception as error:  # a damaged pickle can fail in any way
        raise MXNetError(f"not a valid pickle: {type(error).__name__}: {error}") from error


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy's own pickles name private modules, which moved in version 2.
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return type(value.item()), (value.item(),)
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            return np.array, (value.tolist(), value.dtype.name)
        return NotImplemented


class _RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, allowed: Mapping[tuple[str, str], Any]) -> None:
        super().__init__(io.BytesIO(data), encoding="latin-1")
        self._allowed = allowed

    def find_class(self, module: str, name: str) -> Any:
        key = ("builtins" if module == "__builtin__" else module, name)
        if key not in self._allowed:
            raise MXNetError(f"the pickle needs {module}.{name}, which is not allowed in this file")
        return self._allowed[key]


def _numeric(spelling: str) -> np.dtype[Any]:
    dtype = np.dtype(str(spelling))
    if dtype.kind not in "biuf":
        raise MXNetError(f"the pickle holds NumPy data of type {dtype}; only numbers are allowed")
    return dtype


class _PickledDType:
    """Stands for numpy.dtype, whose real state could make bytes be read as pointers."""

    def __init__(self, spelling: str, *_: Any) -> None:
        self.dtype = _numeric(spelling)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _scalar(described: _PickledDType, data: bytes) -> Any:
    return np.frombuffer(_bytes(data), described.dtype).item()


def _array(values: list[Any], dtype: str) -> np.ndarray:
    return np.array(values, _numeric(dtype))


def _bytes(data: bytes | str = b"", _encoding: str = "latin-1") -> bytes:
    """Below protocol 3, bytes are written as Latin-1 text."""
    return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


def _bytearray(*arguments: Any) -> bytearray:
    return bytearray(_bytes(*arguments))


_PLAIN_DATA: dict[tuple[str, str], Any] = {
    **{("builtins", kind.__name__): kind for kind in (bool, int, float, set, frozenset)},
    ("builtins", "bytearray"): _bytearray,
    ("_codecs", "encode"): _bytes,
    ("collections", "OrderedDict"): OrderedDict,
    ("numpy", "array"): _array,
    ("numpy", "dtype"): _PickledDType,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy._core.multiarray", "scalar"): _scalar,
}
