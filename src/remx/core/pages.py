"""Fresh memory from the system, in huge pages where it has them.

The first touch of a huge page costs a small part of what its 512 small ones would. Most arrays are
too small to hold one, so they are cut from larger slabs.
"""

import contextlib
import functools
import mmap

import numpy as np

from remx.core.owner import Owner

_SLAB = 64 << 20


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

    def take(self, nbytes: int) -> np.ndarray:
        """At least so many uninitialised bytes."""
        if nbytes <= _SLAB // 4 and hasattr(mmap, "MADV_HUGEPAGE"):
            with contextlib.suppress(OSError):  # no huge pages, or no room for a slab
                return self._cut(nbytes + -nbytes % mmap.PAGESIZE)
        return np.empty(nbytes, np.uint8)

    def _cut(self, size: int) -> np.ndarray:
        if self._slab is None or self._used + size > _SLAB:
            slab = mmap.mmap(-1, _SLAB, access=mmap.ACCESS_COPY)
            slab.madvise(mmap.MADV_HUGEPAGE)
            self._used, self._slab = 0, slab
        start = self._used
        self._used += size
        return np.asarray(_Piece(self._slab, start, size))
