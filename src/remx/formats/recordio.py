"""RecordIO files: a run of parts, each `magic | kind << 29 | length | bytes | padding to 4`.

A payload is cut wherever it holds the magic word at a multiple of four bytes, so that word, when
aligned, always starts a part.
"""

import os
import struct
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remx.core.errors import MXNetError
from remx.formats.files import FileName

MAGIC = struct.pack("<I", 0xCED7230A)
LONGEST = (1 << 29) - 1
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEAD = struct.Struct("<4sI")
# Short records that are read in order come from blocks of the file, to save system calls.
_BLOCK, _SHORT = 1 << 17, 1 << 13
_seeking = threading.Lock()


class RecordFileError(MXNetError, OSError):
    """The file cannot be opened or written."""


class Record(NamedTuple):
    offset: int
    payload: bytes


def _seek_and_read(descriptor: int, count: int, offset: int) -> bytes:
    with _seeking:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, count)


_read_at = getattr(os, "pread", _seek_and_read)


class _OpenFile:
    _file: Any = None

    def __init__(self, path: FileName, mode: str) -> None:
        self.path = os.fspath(path)
        try:
            self._file = open(self.path, mode, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise RecordFileError(f"cannot open {self.path}: {error.strerror}") from error

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    __del__ = close

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RecordReader(_OpenFile):
    """Reads records by offset. It has no position, so threads and forked children can share it."""

    def __init__(self, path: FileName) -> None:
        super().__init__(path, "rb")
        if not self._file.seekable():
            raise RecordFileError(f"cannot read records from {self.path}, which is a stream")
        self.size = os.fstat(self._file.fileno()).st_size
        self._block = (0, b"")
        self._after_short = -1

    def __reduce__(self) -> Any:
        return type(self), (self.path,)

    def fault(self, offset: int, what: object) -> MXNetError:
        return MXNetError(f"{self.path}, offset {offset}: {what}")

    def read(self, offset: int) -> tuple[bytes, int] | None:
        """The payload at `offset` and the offset after it, or None at the end of the file."""
        base, block = self._block
        start = offset - base + 8
        if 8 <= start <= len(block):
            magic, length = _HEAD.unpack_from(block, start - 8)
            if magic == MAGIC and start + length <= len(block):  # so its kind is _WHOLE
                self._after_short = after = offset + 8 + (length + 3 & ~3)
                return block[start : start + length], after
        elif offset == self._after_short:
            self._block = offset, _read_at(self._file.fileno(), _BLOCK, offset)
            self._after_short = -1
            return self.read(offset)
        descriptor = self._file.fileno()
        if 0 <= offset <= self.size - 8 and len(head := _read_at(descriptor, 8, offset)) == 8:
            magic, length = _HEAD.unpack(head)
            if magic == MAGIC and length <= LONGEST and offset + 8 + length <= self.size:
                payload = _read_at(descriptor, length, offset + 8)
                if len(payload) == length:
                    after = offset + 8 + (length + 3 & ~3)
                    self._after_short = after if length < _SHORT else -1
                    return payload, after
        return self._read_parts(offset)

    def _read_parts(self, offset: int) -> tuple[bytes, int] | None:
        """The general case, and the one that explains a fault."""
        parts, after = self._parts(offset)
        pieces = [_read_at(self._file.fileno(), length, start) for start, length in parts]
        if any(len(piece) != length for piece, (_, length) in zip(pieces, parts)):
            raise self.fault(offset, "the file was cut short while it was being read")
        return (MAGIC.join(pieces), after) if parts else None

    def _parts(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """The start and length of each part of a record, and the offset after the last."""
        parts: list[tuple[int, int]] = []
        descriptor = self._file.fileno()
        if offset + 8 > self.size:
            self.size = os.fstat(descriptor).st_size  # a writer may have added to it
        if not 0 <= offset <= self.size + 3:
            raise self.fault(offset, f"this is outside the file, which has {self.size} bytes")
        while True:
            head = _read_at(descriptor, 8, offset)
            if not head and not parts:
                return parts, offset
            if len(head) < 8:
                raise self.fault(offset, "the file is truncated; it ends within a record")
            magic, word = _HEAD.unpack(head)
            kind, length = word >> 29, word & LONGEST
            if magic != MAGIC:
                cause = "is corrupt, or its index is wrong" if offset else "is not a RecordIO file"
                raise self.fault(offset, f"no record starts here; the file {cause}")
            if kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise self.fault(offset, f"a part of kind {kind} cannot come here")
            if offset + 8 + length > self.size:
                self.size = os.fstat(descriptor).st_size
                if offset + 8 + length > self.size:
                    left = self.size - offset - 8
                    why = f"a record of {length} bytes has only {left} left"
                    raise self.fault(offset, f"the file is truncated or corrupt; {why}")
            parts.append((offset + 8, length))
            offset += 8 + (length + 3 & ~3)
            if kind in (_WHOLE, _LAST):
                return parts, offset

    def payload(self, offset: int) -> bytes:
        """The record that an index says is at `offset`."""
        found = self.read(offset)
        if found is None:
            raise self.fault(offset, "the file is truncated; it ends before this record")
        return found[0]

    def payloads(self, offsets: list[int], likely_longest: int) -> list[bytes]:
        """As `payload` for each. Those within the given length are read at once."""
        from remx.backends import selection

        reach, first, kernels = 8 + likely_longest, min(offsets), selection.data_kernels()
        if (span := max(offsets) + reach - first) <= 2 * reach * len(offsets):
            block = _read_at(self._file.fileno(), span, first)
            starts: Sequence[int] = [offset - first for offset in offsets]
            counts = [len(block) - start for start in starts]
        elif kernels and hasattr(os, "pread"):
            block, counts = kernels.read_many(self._file.fileno(), reach, offsets)
            starts = range(0, len(block), reach)
        else:
            return list(map(self.payload, offsets))
        found = []
        for offset, count, at in zip(offsets, counts, starts):
            magic, length = _HEAD.unpack_from(block, at) if count >= 8 else (b"", 0)
            is_whole = magic == MAGIC and 8 + length <= count
            found.append(block[at + 8 : at + 8 + length] if is_whole else self.payload(offset))
        return found

    def __iter__(self) -> Iterator[Record]:
        offset = 0
        while found := self.read(offset):
            yield Record(offset, found[0])
            offset = found[1]

    def offsets(self, start: int = 0, stop: int | None = None) -> Iterator[int]:
        """Where records start, from the one at `start` until `stop`. Payloads are skipped."""
        base, block = start, b""
        while stop is None or start < stop:
            at = start - base
            magic, length = _HEAD.unpack_from(block, at) if at + 8 <= len(block) else (b"", 0)
            if magic == MAGIC and at + 8 + length <= len(block):
                after = start + 8 + (length + 3 & ~3)
            else:
                parts, after = self._parts(start)
                if not parts:
                    return
                if after - start < _SHORT:
                    base, block = after, _read_at(self._file.fileno(), _BLOCK, after)
            yield start
            start = after

    def first_record_from(self, offset: int) -> int:
        """The first start of a record at or after `offset`, or else the size of the file."""
        if offset == 0:
            return 0
        for base in range(offset + 3 & ~3, self.size, _BLOCK):
            block = _read_at(self._file.fileno(), _BLOCK + 4, base)
            for at in _magic_words(block):
                if at + 8 <= len(block) and block[at + 7] >> 5 in (_WHOLE, _FIRST):
                    return base + at
        return self.size


def _magic_words(data: bytes) -> Iterator[int]:
    at = data.find(MAGIC)
    while at >= 0:
        if at % 4 == 0:
            yield at
        at = data.find(MAGIC, at + 1)


def encoded(payload: bytes) -> bytes:
    """A record as it is stored."""
    if len(payload) > LONGEST:
        raise MXNetError(f"a record holds at most {LONGEST} bytes, not {len(payload)}")
    pieces: list[bytes] = []
    start = 0
    for cut in _magic_words(payload):
        kind = _MIDDLE if pieces else _FIRST
        pieces += [_HEAD.pack(MAGIC, kind << 29 | cut - start), payload[start:cut]]
        start = cut + 4
    kind = _LAST if pieces else _WHOLE
    pieces += [_HEAD.pack(MAGIC, kind << 29 | len(payload) - start), payload[start:]]
    return b"".join([*pieces, bytes(-len(payload) % 4)])


class Appender(_OpenFile):
    """A new file without a buffer, which a forked child would write a second time."""

    def __init__(self, path: FileName) -> None:
        super().__init__(path, "wb")
        self.size = 0
        self._process = os.getpid()

    def append(self, data: bytes) -> int:
        """Gives the offset of the data. If the disk is full, none of it stays."""
        if os.getpid() != self._process:
            raise MXNetError(f"{self.path} can only be written by the process that opened it")
        offset, left = self.size, memoryview(data)
        try:
            while left:
                left = left[self._file.write(left) :]
        except OSError as error:
            if os.path.isfile(self.path):
                self._file.truncate(self._file.seek(offset))
            raise RecordFileError(f"cannot write to {self.path}: {error.strerror}") from error
        self.size += len(data)
        return offset


class RecordWriter(Appender):
    def write(self, payload: bytes) -> int:
        """Adds a record, and gives its offset."""
        return self.append(encoded(payload))
