"""MXNet's array files (`nd.save`, `.params`), and the single entries that its pickles hold.

    file  = u64 0x112 | u64 0 | u64 N | N entries | u64 K | K names (u64 size, UTF-8)

Every layout since 0.9 is read. Entries are written as MXNet 1.9.1 writes them.
"""

import io
import math
import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from remx.core import memory
from remx.core.dtypes import NAMES, DType, dtype_flag, dtype_from_flag, int64
from remx.core.errors import MXNetError
from remx.core.sparse import Compressed, sparse_fault
from remx.core.types import CSR, DENSE, ROW_SPARSE, Shape
from remx.formats.files import bulk
from remx.formats.files.atomic import atomic_write
from remx.formats.models.wrong_files import hint

Value = np.ndarray | Compressed


class Entry(NamedTuple):
    # None is old releases' "no array".
    value: Value | None
    # The number of the GPU that held it.
    gpu: int | None = None


# The entries, and their names unless they form a list.
Contents = tuple[list[Entry], list[str]]

_FILE = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_STORAGE = (DENSE, ROW_SPARSE, CSR)
_CPU, _GPU = 1, 2
_DEVICES = (_CPU, _GPU, 3, 5)
_MOST_AXES = 32
_LARGE_BYTES = 64 << 10


class _Reader:
    """Checks every size against the bytes that remain before allocating for it."""

    def __init__(self, stream: BinaryIO, source: str, legacy_scalars: bool) -> None:
        self.stream, self.source = stream, source
        # MXNet 1.9.1 writes an element after a V2 rank of 0, where older releases write nothing.
        self.legacy_scalars = legacy_scalars
        self.met_rank_zero = False
        self.size = stream.seek(0, os.SEEK_END)
        self.field = stream.seek(0)
        # A file's large dense arrays are read together at the end: the offset and bytes of each.
        self.postpones = bulk.IS_AVAILABLE and not isinstance(stream, io.BytesIO)
        self.postponed: list[tuple[int, np.ndarray]] = []

    def fault(self, what: str) -> MXNetError:
        return MXNetError(f"{self.source} is not a valid array file: at byte {self.field}, {what}")

    def expect(self, nbytes: int, what: str) -> None:
        self.field = self.stream.tell()
        if nbytes > self.size - self.field:
            raise self.fault(f"{what} needs {nbytes} bytes but {self.size - self.field} remain")

    def take(self, nbytes: int, what: str) -> bytes:
        self.expect(nbytes, what)
        data = self.stream.read(nbytes)
        if len(data) < nbytes:
            raise self.fault("the file shrank while it was read")
        return data

    def numbers(self, layout: str, what: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def number(self, layout: str, what: str) -> int:
        return self.numbers(layout, what)[0]

    def dimensions(self, rank: int, layout: str) -> Shape:
        if not 0 <= rank <= _MOST_AXES:
            raise self.fault(f"an array cannot have {rank} dimensions")
        shape = self.numbers(f"{rank}{layout}", "a shape")
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**59:
            raise self.fault(f"an array cannot have the shape {shape}")
        return shape

    def shape(self) -> Shape:
        return self.dimensions(self.number("i", "a rank"), "q")

    def dtype(self) -> DType:
        flag = self.number("i", "a dtype")
        if not 0 <= flag < len(NAMES):
            raise self.fault(f"{flag} is not a dtype")
        return dtype_from_flag(flag)

    def gpu(self) -> int | None:
        kind, number = self.numbers("ii", "a device")
        if kind not in _DEVICES:
            raise self.fault(f"{kind} is not a kind of device")
        return number if kind == _GPU else None

    def elements(self, shape: Shape, dtype: DType, may_wait: bool = False) -> np.ndarray:
        self.expect(math.prod(shape) * dtype.itemsize, f"an array of {dtype}{shape}")
        array = memory.empty(shape, dtype)
        raw = array.reshape(-1).view(np.uint8)
        if may_wait and raw.size >= _LARGE_BYTES and dtype.kind != "b":
            self.postponed.append((self.field, raw))
            self.stream.seek(raw.size, os.SEEK_CUR)
        elif self.stream.readinto(raw) != raw.size:  # type: ignore[attr-defined]
            raise self.fault("the file shrank while it was read")
        if dtype.kind == "b":
            np.minimum(raw, 1, out=raw)
        return array

    def entry(self) -> Entry:
        version = self.number("I", "an array")
        if version in (_V2, _V3):
            storage = self.number("i", "a storage type")
            if not 0 <= storage < len(_STORAGE):
                raise self.fault(f"{storage} is not a storage type")
            if storage:
                return self.sparse(_STORAGE[storage])
        modern = version in (_V1, _V2, _V3)
        rank = self.number("i", "a rank") if modern else version
        if version == _V2 and rank == 0:
            self.met_rank_zero = True
            if not self.legacy_scalars:
                return Entry(None)
        elif rank == (-1 if version == _V3 else 0):
            return Entry(None)
        shape = self.dimensions(rank, "q" if modern else "I")
        gpu = self.gpu()
        return Entry(self.elements(shape, self.dtype(), self.postpones), gpu)

    def sparse(self, stype: str) -> Entry:
        start = self.field
        stored, shape = self.shape(), self.shape()
        gpu = self.gpu()
        dtype = self.dtype()
        types = [(self.dtype(), self.shape()) for _ in range(2 if stype == CSR else 1)]
        values = self.elements(stored, dtype)
        indices = [self.elements(dims, kind).astype(int64, copy=False) for kind, dims in types]
        value = Compressed(shape, values, *reversed(indices))
        if fault := sparse_fault(value):
            self.field = start
            raise self.fault(fault)
        return Entry(value, gpu)

    def name(self) -> str:
        try:
            return self.take(self.number("Q", "a name"), "a name").decode()
        except UnicodeDecodeError:
            raise self.fault("a name is not UTF-8") from None

    def file(self) -> Contents:
        magic, _, count = self.numbers("QQQ", "the header")
        if magic != _FILE:
            self.stream.seek(0)
            raise self.fault(f"the header is not that of nd.save{hint(self.stream.read(256))}")
        self.expect(4 * count, f"a list of {count} arrays")
        entries = [self.entry() for _ in range(count)]
        named = self.number("Q", "the number of names")
        if named not in (0, count):
            raise self.fault(f"{count} arrays have {named} names")
        names = [self.name() for _ in range(named)]
        if self.postponed:
            try:
                bulk.fill(self.stream.fileno(), self.postponed)
            except EOFError as error:
                (self.field,) = error.args
                raise self.fault("the file shrank while it was read") from None
        return entries, names


def _parse(stream: BinaryIO, source: str, part: Any) -> Any:
    reader = _Reader(stream, source, legacy_scalars=True)
    try:
        return part(reader)
    except MXNetError:
        if not reader.met_rank_zero:
            raise
    return part(_Reader(stream, source, legacy_scalars=False))


def load(path: str | os.PathLike[str]) -> Contents:
    """The contents of a file."""
    try:
        with open(path, "rb") as file:
            stream = file if file.seekable() else io.BytesIO(file.read())
            return _parse(stream, os.fspath(path), _Reader.file)
    except OSError as error:
        raise MXNetError(f"cannot read {os.fspath(path)}: {error.strerror}") from error


def loads(data: bytes | bytearray | memoryview) -> Contents:
    """The same from memory."""
    return _parse(io.BytesIO(data), "the buffer", _Reader.file)


def decode_entry(data: bytes | bytearray) -> Entry:
    """The array in a pickle's state."""
    return _parse(io.BytesIO(data), "the pickled state", _Reader.entry)


def _shape(shape: Shape) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _write_entry(stream: BinaryIO, value: Value, gpu: int | None, np_shape: bool) -> None:
    arrays: list[np.ndarray]
    if isinstance(value, Compressed):
        arrays = [x for x in (value.values, value.indptr, value.indices) if x is not None]
        head = struct.pack("<Ii", _V2, _STORAGE.index(value.stype))
        head += _shape(value.values.shape) + _shape(value.shape)
    else:
        arrays = [value]
        # The legacy rules spell a scalar's shape (1,), and MXNet reads no other under them.
        head = struct.pack("<Ii", _V3 if np_shape else _V2, 0)
        head += _shape(value.shape if np_shape else value.shape or (1,))
    device = (_CPU, 0) if gpu is None else (_GPU, gpu)
    head += struct.pack("<iii", *device, dtype_flag(arrays[0].dtype))
    for index in arrays[1:]:
        head += struct.pack("<i", dtype_flag(index.dtype)) + _shape(index.shape)
    stream.write(head)
    for array in arrays:
        stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def encode_entry(value: Value, gpu: int | None, np_shape: bool) -> bytearray:
    """A pickle's state. A scalar is always written under NumPy's rules, which keep its shape."""
    stream = io.BytesIO()
    _write_entry(stream, value, gpu, np_shape or not value.shape)
    return bytearray(stream.getbuffer())


def save(
    path: str | os.PathLike[str],
    entries: Sequence[tuple[Value, int | None]],
    names: Sequence[str] = (),
    np_shape: bool = False,
) -> None:
    """Replace the file, or leave it as it was."""
    try:
        with atomic_write(path) as file:
            file.write(struct.pack("<QQQ", _FILE, 0, len(entries)))
            for value, gpu in entries:
                _write_entry(file, value, gpu, np_shape)
            file.write(struct.pack("<Q", len(names)))
            for name in map(str.encode, names):
                file.write(struct.pack("<Q", len(name)) + name)
    except OSError as error:
        raise MXNetError(f"cannot write {os.fspath(path)}: {error.strerror}") from error
