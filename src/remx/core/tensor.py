"""Dense values. Only work that the engine runs, or a caller that has waited, may touch the bytes."""

import itertools
import operator
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from remx.core.cache import LRU
from remx.core.memory import row_major_copy
from remx.core.types import DENSE, Shape, TensorType

_LARGE_WEIGHT_BYTES = 128 << 10
_WORTH_THREADS = 1 << 20
# Stands for a row-major buffer that was not asked for, since that might unpack it.
UNREAD = np.empty(0, np.uint8)

_clock = itertools.count()
_layout_lock = threading.RLock()


def _renew_lock() -> None:
    global _layout_lock
    _layout_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class _WatchedChanges:
    """Moves on whenever any watched storage changes, so one look checks them all."""

    latest = 0


watched_changes = _WatchedChanges()


class Storage:
    """A buffer and the history of writes to it.

    `buffer` is a NumPy array, and so its own (memory, layout) pair: replacing it is atomic, and a
    running call keeps the one it read. It is None until queued work has produced it.
    """

    # Something views the buffer, so it stays row-major and at one address.
    pinned = False
    watched = False
    # Packed and folded forms of the contents; they die with the storage.
    derived: LRU[Any] | None = None
    # It had to be unpacked once, so from then on it keeps its buffer.
    was_unpacked = False
    # The threaded engine's record of the work that uses the storage.
    queue: Any = None
    # The tape's holds on the whole and on views, and a count of writes; see runtime/copy_on_write.py.
    hold: Any = None
    view_holds: set[Any] | None = None
    writes = 0
    # The writes that gradients follow; see runtime/autograd/aliasing.py.
    write_log: Any = None

    def __init__(self, buffer: np.ndarray | None) -> None:
        self.buffer: np.ndarray = buffer  # type: ignore[assignment]
        # Unique in the process, so a version identifies both the storage and its contents.
        self.version = next(_clock)

    def note_change(self) -> None:
        self.version = next(_clock)
        if self.watched:
            watched_changes.latest = self.version

    def flat(self) -> np.ndarray:
        """The elements in row-major order, rearranged if this is the first time they are viewed."""
        if not self.buffer.flags.c_contiguous:
            with _layout_lock:
                if not self.buffer.flags.c_contiguous:
                    self.buffer = row_major_copy(self.buffer)
                    self.note_change()
        return self.buffer.reshape(-1)


class _ExportedStorage(Storage):
    """Foreign code may write to the buffer at any time, so no two looks see the same version."""

    pinned = True
    version = property(lambda self: next(_clock), lambda self, _: None)


class _PackedStorage(Storage):
    """Its contents are held only as a packed weight. Any use of `buffer` makes it plain again."""

    unpack: Callable[[], np.ndarray]

    @property
    def buffer(self) -> np.ndarray:
        with _layout_lock:
            if "buffer" not in vars(self):
                vars(self).update(buffer=self.unpack(), was_unpacked=True)
            _make_plain(self)
            return self.buffer

    @buffer.setter
    def buffer(self, buffer: np.ndarray) -> None:
        with _layout_lock:
            self.note_change()  # first, in case of Ctrl-C
            vars(self)["buffer"] = buffer
            _make_plain(self)


def _make_plain(storage: Storage) -> None:
    if type(storage) is _PackedStorage:
        storage.__class__ = Storage  # type: ignore[assignment]
        vars(storage).pop("unpack", None)


def _references(storage: Storage) -> tuple[int, int]:
    """To the buffer, and to the array that its views refer to."""
    buffer = vars(storage)["buffer"]
    return sys.getrefcount(buffer), 0 if buffer.base is None else sys.getrefcount(buffer.base)


_UNSHARED = _references(Storage(np.empty(1))), _references(Storage(np.empty(1)[:]))


def is_large_weight(nbytes: int) -> bool:
    """Whether it is worth holding in one form only."""
    return nbytes >= _LARGE_WEIGHT_BYTES


def is_worth_threads(type_: TensorType) -> bool:
    """Whether a kernel moves it so much sooner than NumPy as to repay a call at a new shape."""
    return type_.stype == DENSE and type_.nbytes >= _WORTH_THREADS


def pack_away(
    storage: Storage,
    pack: Callable[[np.ndarray], np.ndarray],
    unpack: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Gives `pack(buffer)`, and drops the buffer if nothing needs it. `unpack` must be exact."""
    with _layout_lock:
        is_needed = storage.was_unpacked or storage.pinned
        is_needed |= not storage.buffer.flags.c_contiguous
        if not is_needed:
            # From here on other threads wait, but one that has the buffer may be writing to it.
            storage.was_unpacked, storage.__class__ = False, _PackedStorage
            if _references(storage) in _UNSHARED:
                packed = pack(vars(storage)["buffer"])
                if type(storage) is _PackedStorage:  # or a signal's handler has used it
                    storage.unpack = lambda: unpack(packed)
                    del vars(storage)["buffer"]
                return packed
    return pack(storage.buffer)


class Tensor:
    """A whole storage, or with an `offset` a row-major view of a run of its elements."""

    __slots__ = ("offset", "storage", "type")

    def __init__(self, storage: Storage, type_: TensorType, offset: int | None = None) -> None:
        self.storage = storage
        self.type = type_
        self.offset = offset

    @staticmethod
    def adopt(array: np.ndarray) -> "Tensor":
        """Take over a row-major array that nobody else will write to."""
        return Tensor(Storage(array), TensorType(array.shape, array.dtype))

    @staticmethod
    def share(array: np.ndarray) -> "Tensor":
        """Use the memory of a row-major array whose owner may go on writing to it."""
        tensor = Tensor.adopt(array)
        tensor.storage.__class__ = _ExportedStorage
        return tensor

    def view(self, shape: Shape, offset: int = 0) -> "Tensor":
        self.storage.pinned = True
        return Tensor(self.storage, TensorType(shape, self.type.dtype), (self.offset or 0) + offset)

    def read(self) -> np.ndarray:
        if self.offset is None:
            return self.storage.buffer
        elements = self.storage.flat()[self.offset : self.offset + self.type.size]
        return elements.reshape(self.type.shape)

    def peek(self) -> np.ndarray:
        """As `read`, but UNREAD for what is packed away or could be."""
        buffer = vars(self.storage).get("buffer", UNREAD)
        is_large = self.offset is None and is_large_weight(self.type.nbytes)
        return UNREAD if is_large and buffer.flags.c_contiguous else self.read()

    def modify(self) -> np.ndarray:
        """The elements, for the caller to change in place."""
        self.storage.note_change()
        if self.storage.pinned:
            self.storage.flat()
        return self.read()

    def write(self, result: np.ndarray) -> None:
        """Replace the buffer with a storable array of this type, which the caller gives up.

        The storage must not have been pinned when the write was called for.
        """
        storage = self.storage
        # With no call among them, Ctrl-C cannot part new contents from their version.
        version = next(_clock)
        storage.buffer, storage.version = result, version
        if storage.watched:
            watched_changes.latest = version

    def export(self, writable: bool) -> np.ndarray:
        """The elements, row-major and at an address that stays valid, for foreign code."""
        self.storage.pinned = True
        with _layout_lock:
            self.storage.flat()
            if writable:
                self.storage.note_change()
                self.storage.__class__ = _ExportedStorage
        return self.read()


def watch(tensor: Tensor) -> bool:
    """Has `watched_changes` follow the tensor; False if foreign code can change it unseen."""
    tensor.storage.watched = True
    return type(tensor.storage) is not _ExportedStorage


# Equal stamps mean equal contents.
stamp_of = operator.attrgetter("storage.version", "offset")
