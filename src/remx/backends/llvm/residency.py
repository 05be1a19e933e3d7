"""Gives Linux back the memory that LLVM has left resident: 30 MB by loading, 50 MB by compiling."""

import contextlib
import ctypes
import mmap
import re
import sys
from collections.abc import Iterable, Iterator

_MAPPING = re.compile(r"(\w+)-(\w+) (\S+) .*/lib(llvmlite|LLVM)[^/]*")


def release_code() -> None:
    """What is needed again is read from the library's file, which the system has cached."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    # /proc may not be mounted.
    with contextlib.suppress(OSError), open("/proc/self/smaps", encoding="latin-1") as lines:
        for span in unchanged_spans(lines):
            libc.madvise(*map(ctypes.c_size_t, (span.start, len(span))), mmap.MADV_DONTNEED)


def unchanged_spans(smaps: Iterable[str]) -> Iterator[range]:
    """The addresses at which LLVM's memory is the same as its file."""
    found, constants = None, range(0)
    for line in smaps:
        if not line[0].isupper():
            if found := _MAPPING.match(line):
                # The constants just before the writable data were relocated, which qemu conceals.
                if constants and found[3] in ("r--p", "r-xp"):
                    yield constants
                if found[3] == "rw-p" and found[4] == "llvmlite":
                    return
            constants = range(0)
        # A breakpoint gives a mapping pages of its own, which must stay.
        elif found and line.split() == ["Anonymous:", "0", "kB"]:
            span = range(int(found[1], 16), int(found[2], 16))
            if found[3] == "r-xp":
                yield span
            elif found[3] == "r--p":
                constants = span
