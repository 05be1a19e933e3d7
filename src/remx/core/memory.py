"""Aligned buffers, recycled so that a steady state takes no page faults."""

import contextlib
import ctypes
import functools
import itertools
import math
import mmap
import os
import sys
import threading
from collections import deque

import numpy as np

from remx.core.dtypes import DType
from remx.core.errors import MXNetMemoryError
from remx.core.layout import Strides
from remx.core.owner import Owner
from remx.core.types import Shape

ALIGNMENT = 64
# Below this, malloc recycles memory itself and is quicker than the pool.
SMALLEST_POOLED = 1 << 15
_IDLE_LIMIT = 8 << 30
_SLACK = 64 << 20
_LARGE = 1 << 20


def _address_by_interface(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


# The data pointer follows the object header in NumPy's ABI; reading it there is far quicker.
_after_header = ctypes.cast(ctypes.c_void_p(object.__basicsize__), ctypes.POINTER(ctypes.c_size_t))
_WORD = ctypes.sizeof(ctypes.c_size_t)


def _address_by_field(array: np.ndarray) -> int:
    return _after_header[id(array) // _WORD]


_probe = np.zeros(1)
address_of = (
    _address_by_field
    if _address_by_field(_probe) == _address_by_interface(_probe)
    else _address_by_interface
)


class _Block:
    returned_at = 0

    def __init__(self, size: int) -> None:
        self.size = size
        self.memory = np.empty(size + ALIGNMENT, np.uint8)
        self.address = -(-address_of(self.memory) // ALIGNMENT) * ALIGNMENT
        self.interface = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (self.address, False),
        }


class _Lease(Owner):
    """The base object of a pooled array: the block goes back when the last view of it dies."""

    def __init__(self, block: _Block, returned: deque[_Block]) -> None:
        self.release = functools.partial(returned.append, block)
        self.__array_interface__ = block.interface


class _Pool:
    """Idle blocks by size. It holds little more than the program once used at the same time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.returned: deque[_Block] = deque()
        # The latest to come back is last, and the likeliest to be in cache.
        self.idle: dict[int, list[_Block]] = {}
        self.idle_bytes = self.in_use = self.peak = self.returns = 0

    def take(self, size: int, exact: bool) -> _Lease:
        with self.lock:
            if self.returned:
                self._shelve_returned()
            blocks = self.idle.get(size) or self._roomier(size, exact)
            if blocks:
                block = blocks.pop()
                self.idle_bytes -= block.size
            else:
                peak = max(self.peak, self.in_use + size)
                self._shrink_to(min(peak + peak // 4 + _SLACK - self.in_use - size, _IDLE_LIMIT))
                block = _Block(size)
            self.in_use += block.size
            self.peak = max(self.peak, self.in_use)
            return _Lease(block, self.returned)

    def _roomier(self, size: int, exact: bool) -> list[_Block] | None:
        """A block of up to twice the size is better than new pages."""
        most = size + size // 8 if exact else 2 * size
        sizes = [own for own, blocks in self.idle.items() if size < own <= most and blocks]
        return self.idle[min(sizes)] if sizes else None

    def _shrink_to(self, nbytes: int) -> None:
        """Frees the blocks that have been idle for longest."""
        if self.idle_bytes > nbytes:
            for block in sorted(itertools.chain(*self.idle.values()), key=lambda x: x.returned_at):
                if self.idle_bytes > nbytes:
                    self.idle_bytes -= self.idle[block.size].pop(0).size
        self.idle = {size: blocks for size, blocks in self.idle.items() if blocks}

    def release_idle(self) -> None:
        with self.lock:
            self._shelve_returned()
            self.idle, self.idle_bytes, self.peak = {}, 0, self.in_use

    def _shelve_returned(self) -> None:
        while self.returned:
            block = self.returned.popleft()
            block.returned_at = self.returns = self.returns + 1
            self.in_use -= block.size
            self.idle_bytes += block.size
            self.idle.setdefault(block.size, []).append(block)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_pool, "lock", threading.Lock()))


def allocate(nbytes: int, exact: bool = False) -> np.ndarray:
    """At least `nbytes` of aligned, uninitialised memory. Unless `exact`, near sizes share blocks."""
    try:
        return _allocate(nbytes, exact)
    except (MemoryError, ValueError):  # NumPy gives the latter for sizes beyond 64 bits
        release_idle()
    try:
        return _allocate(nbytes, exact)
    except (MemoryError, ValueError):
        raise MXNetMemoryError(f"out of memory: cannot allocate {nbytes:,} bytes") from None


def release_idle(sparing: int = 0) -> None:
    """Gives the system back what is kept for reuse, but for a block that fits so many bytes."""
    spared = allocate(sparing, exact=True) if sparing else None
    _pool.release_idle()
    del spared


def release_heap() -> None:
    """Gives the system back the gaps between malloc's blocks."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def _allocate(nbytes: int, exact: bool) -> np.ndarray:
    if not SMALLEST_POOLED <= nbytes <= _IDLE_LIMIT:
        memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        return memory[-address_of(memory) % ALIGNMENT :]
    if not exact:
        # Four sizes to each doubling, or sixteen where the surplus would be large.
        nbytes += -nbytes % (1 << (nbytes.bit_length() - (3 if nbytes < _LARGE else 5)))
        nbytes += nbytes >> 6  # so that a weight's block can later hold another one packed
    return np.asarray(_pool.take(nbytes, exact))


def empty(shape: Shape, dtype: DType, strides: Strides | None = None) -> np.ndarray:
    """An uninitialised array, row-major unless other gapless strides are given."""
    nbytes = dtype.itemsize
    for dim in shape:
        nbytes *= dim
    if strides is None and nbytes < SMALLEST_POOLED:
        return np.empty(shape, dtype)
    steps = None if strides is None else [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, dtype, allocate(nbytes), 0, steps)


def row_major_copy(array: np.ndarray, dtype: DType | None = None) -> np.ndarray:
    copy = empty(array.shape, array.dtype if dtype is None else dtype)
    last = array.shape[-1] if array.size > 1024 else 0
    if 0 < last <= 4 and array.strides[-2] != last * array.strides[-1]:
        for channel in range(last):  # NumPy would start a loop for each pixel
            np.copyto(copy[..., channel], array[..., channel], casting="unsafe")
    else:
        np.copyto(copy, array, casting="unsafe")
    return copy


def untouched_zeros(shape: Shape, dtype: DType) -> np.ndarray:
    """Zeros that may never be used. A large array gets its pages only when they are."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes >= SMALLEST_POOLED:
        with contextlib.suppress(OSError):  # the system limits how many mappings there are
            return np.ndarray(shape, dtype, mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY))
    return np.zeros(shape, dtype)
