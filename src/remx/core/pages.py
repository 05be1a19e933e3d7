"""Fresh memory from the system, in huge pages where it has them.

The first touch of a huge page costs a small part of what its 512 small ones would. Most arrays are
too small to hold one, so they are cut from larger slabs.
"""

import contextlib
import functools
import mmap
import weakref

import numpy as np

from remx.core.owner import Owner

_SLAB = 64 << 20
# One small piece keeps a slab's addresses taken, and a process has only so many mappings.
_MOST_SLABS = 64


class _Piece(Owner):
    """Its pages go back to the system when it dies, and the slab with the last of its pieces."""

    def __init__(self, slab: mmap.mmap, start: int, size: int) -> None:
        self.__array_interface__ = np.frombuffer(slab, np.uint8, size, start).__array_interface__
        # Without the first advice, the system would in time fill the hole to make a huge page.
        advice = mmap.MADV_NOHUGEPAGE, mmap.MADV_DONTNEED
        calls = map(slab.madvise, advice, (0, start), (start + size, size))
        self.release = functools.partial(list, calls)


class Pages:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._slab: mmap.mmap | None = None
        self._used = 0
        self._living: list[weakref.ref[mmap.mmap]] = []

    def take(self, nbytes: int) -> np.ndarray:
        """At least so many uninitialised bytes."""
        size = nbytes + -nbytes % mmap.PAGESIZE
        if size <= _SLAB // 4 and hasattr(mmap, "MADV_HUGEPAGE"):
            if self._slab is None or self._used + size > _SLAB:
                self._used, self._slab = 0, self._new_slab()
            if self._slab is not None:
                self._used += size
                return np.asarray(_Piece(self._slab, self._used - size, size))
        return np.empty(nbytes, np.uint8)

    def _new_slab(self) -> mmap.mmap | None:
        self._living = [slab for slab in self._living if slab() is not None]
        if len(self._living) < _MOST_SLABS:
            with contextlib.suppress(OSError):  # no huge pages, or no room
                slab = mmap.mmap(-1, _SLAB, access=mmap.ACCESS_COPY)
                slab.madvise(mmap.MADV_HUGEPAGE)
                self._living.append(weakref.ref(slab))
                return slab
        return None
