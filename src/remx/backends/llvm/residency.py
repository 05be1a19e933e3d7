"""Gives Linux back the memory that LLVM has left resident: 30 MB by loading, 50 MB by compiling."""

import contextlib
import ctypes
import mmap
import re
import sys

_READ_ONLY = re.compile(r"(\w+)-(\w+) r-[-x]p .*/lib(?:llvmlite|LLVM)[^/]*")
# The library's writable data come last.
_WRITABLE = re.compile(r"\S+ rw-p .*/libllvmlite[^/]*")


def release_code() -> None:
    """What is needed again is read from the library's file, which the system has cached."""
    if sys.platform != "linux":
        return
    libc, found = ctypes.CDLL(None), None
    # /proc may not be mounted.
    with contextlib.suppress(OSError), open("/proc/self/smaps", encoding="latin-1") as lines:
        for line in lines:
            if not line[0].isupper():
                if _WRITABLE.match(line):
                    break
                found = _READ_ONLY.match(line)
            # A relocation or a breakpoint gives a mapping pages of its own, which must stay.
            elif found and line.split() == ["Anonymous:", "0", "kB"]:
                start, end = (int(address, 16) for address in found.groups())
                span = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
                libc.madvise(*span, mmap.MADV_DONTNEED)
