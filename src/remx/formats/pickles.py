"""Pickles of plain data and of classes that the caller names. Loading one runs no other code.

Loading costs time and memory in proportion to the pickle's size, whatever it claims.
"""

import io
import math
import pickle
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from remx.core.errors import MXNetError

# The newest that every Python 3 with MXNet 1.x can read.
_PROTOCOL = 4
DEEPEST_NESTING = 64
# A value can be used again for two bytes, so these bound what such reuse may add up to.
_ITEMS_PER_OPCODE = 256
_COPIES_OF_EACH_BYTE = 16


def dumps(value: Any) -> bytes:
    """A pickle that loads under any version of NumPy."""
    stream = io.BytesIO()
    _PortablePickler(stream, _PROTOCOL).dump(value)
    return stream.getvalue()


def loads(data: bytes, allowed: Mapping[tuple[str, str], Any]) -> Any:
    """The pickle's value. `allowed` gives the class for each (module, name) that it may mention."""
    reader = _RestrictedUnpickler(data, _PLAIN_DATA | dict(allowed))
    try:
        value = reader.load()
        reader.measure(value)
    except MXNetError as error:
        raise MXNetError(f"at byte {reader.offset}, {error}") from None
    except Exception as error:  # a damaged pickle can fail in any way
        why = "it ends early" if isinstance(error, EOFError) else f"{type(error).__name__}: {error}"
        raise MXNetError(f"not a valid pickle: at byte {reader.offset}, {why}") from error
    return value


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy's own pickles name private modules, which moved in version 2.
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return type(value.item()), (value.item(),)
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            return np.array, (value.tolist(), value.dtype.name)
        return NotImplemented


class _RestrictedUnpickler(pickle._Unpickler):
    """Built on the Python unpickler: the C one allocates whatever a size or a memo index asks for."""

    stack: list[Any]

    def __init__(self, data: bytes, allowed: Mapping[tuple[str, str], Any]) -> None:
        self._stream, self._size = io.BytesIO(data), len(data)
        super().__init__(self._stream, encoding="latin-1")
        self._allowed = allowed
        self._spare_items, self._spare_bytes = 0, _COPIES_OF_EACH_BYTE * len(data) + (1 << 20)
        self.offset = 0
        self.dispatch = dict.fromkeys(range(256), _RestrictedUnpickler._refuse) | {  # type: ignore[misc, assignment]
            code: _checked(bytes([code]), action)
            for code, action in pickle._Unpickler.dispatch.items()
            if bytes([code]) not in _NEVER_WRITTEN
        }

    def locate(self) -> None:
        frame = self._unframer.current_frame  # type: ignore[attr-defined]
        unread = 0 if frame is None else self._frame_size(frame) - frame.tell()
        self.offset = self._stream.tell() - unread - 1
        self._spare_items += _ITEMS_PER_OPCODE

    @staticmethod
    def _frame_size(frame: io.BytesIO) -> int:
        position, size = frame.tell(), frame.seek(0, io.SEEK_END)
        frame.seek(position)
        return size

    def _refuse(self) -> None:
        self.locate()
        raise pickle.UnpicklingError("this is not an instruction that saved states use")

    def sized_bytes(self) -> bytes:
        read = self.read  # type: ignore[attr-defined]
        return read(min(int.from_bytes(read(8), "little"), self._size))

    def measure(self, value: Any, copied: bool = False) -> None:
        """Refuses a value whose nesting or repetition would overwhelm hashing or copying it."""
        level = [value]
        for _ in range(DEEPEST_NESTING):
            if copied:
                self._spare_bytes -= sum(
                    len(x) for x in level if type(x) in (str, bytes, bytearray)
                )
            containers = [x for x in level if isinstance(x, _CONTAINERS)]
            self._spare_items -= sum(map(len, containers))
            if self._spare_items < 0 or self._spare_bytes < 0:
                raise MXNetError("the pickle repeats its values more than its size can justify")
            level = [y for x in containers for y in (x.values() if isinstance(x, dict) else x)]
            if not level:
                return
        raise MXNetError(f"the pickle nests values more than {DEEPEST_NESTING} deep")

    def check_target(self) -> None:
        """Setting the state of a class or a function would change the program."""
        if any(self.stack[-2] is known for known in self._allowed.values()):
            raise MXNetError("the pickle tries to alter a class or a function")

    def find_class(self, module: str, name: str) -> Any:
        key = ("builtins" if module == "__builtin__" else module, name)
        if key not in self._allowed:
            raise MXNetError(f"the pickle needs {module}.{name}, which is not allowed in this file")
        return self._allowed[key]


_CONTAINERS = (list, tuple, dict, set, frozenset)
_NEVER_WRITTEN = (pickle.INST, pickle.OBJ, pickle.EXT1, pickle.EXT2, pickle.EXT4)
_CALLS = (pickle.REDUCE, pickle.NEWOBJ, pickle.NEWOBJ_EX, pickle.BUILD)
_TUPLES = (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)


def _checked(code: bytes, action: Callable[[Any], None]) -> Callable[[Any], None]:
    def step(reader: _RestrictedUnpickler) -> None:
        reader.locate()
        if code in _CALLS:
            reader.measure(reader.stack[-2 if code == pickle.NEWOBJ_EX else -1 :], copied=True)
        if code == pickle.BUILD:
            reader.check_target()
            if isinstance(reader.stack[-2], np.ndarray):
                _fill(reader.stack[-2], *reader.stack.pop())
                return
        if code == pickle.BYTEARRAY8:  # the standard action allocates before it reads
            reader.stack.append(bytearray(reader.sized_bytes()))
            return
        action(reader)
        if code in _TUPLES:
            reader.measure(reader.stack[-1])

    return step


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


def _blank_array(*_: Any) -> np.ndarray:
    return np.empty(0)


def _fill(array: Any, _: int, shape: Any, described: Any, fortran: bool, data: bytes) -> None:
    """Gives an array the state from NumPy's own pickle of one."""
    data = _bytes(data)
    if type(described) is not _PickledDType or not isinstance(described.dtype, np.dtype):
        raise MXNetError("a NumPy array in the pickle has no valid dtype")
    if math.prod(map(int, shape)) * described.dtype.itemsize != len(data):
        raise MXNetError(f"a NumPy array of shape {shape} cannot have {len(data)} bytes")
    array.__setstate__((1, shape, described.dtype, bool(fortran), data))


def _instance(klass: type, *_: Any) -> Any:
    """How Python 2 makes an object below protocol 2."""
    return object.__new__(klass)


def _bytes(data: bytes | str = b"", _encoding: str = "latin-1") -> bytes:
    """Below protocol 3, bytes are written as Latin-1 text."""
    return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


def _bytearray(*arguments: Any) -> bytearray:
    return bytearray(_bytes(*arguments))


_PLAIN_DATA: dict[tuple[str, str], Any] = {
    **{("builtins", kind.__name__): kind for kind in (bool, int, float, set, frozenset)},
    ("builtins", "object"): object,
    ("builtins", "long"): int,
    ("copy_reg", "_reconstructor"): _instance,
    ("copyreg", "_reconstructor"): _instance,
    ("numpy", "ndarray"): _blank_array,
    ("numpy.core.multiarray", "_reconstruct"): _blank_array,
    ("numpy._core.multiarray", "_reconstruct"): _blank_array,
    ("builtins", "bytearray"): _bytearray,
    ("_codecs", "encode"): _bytes,
    ("collections", "OrderedDict"): OrderedDict,
    ("numpy", "array"): _array,
    ("numpy", "dtype"): _PickledDType,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy._core.multiarray", "scalar"): _scalar,
}
