"""Gives Linux back the memory that compiling has left resident: about 60 MB."""

import contextlib
import ctypes
import mmap
import re
import sys
from pathlib import Path

# Code that holds no page of its own, as a breakpoint would give it, is read again from its file.
_CLEAN_CODE = (
    r"(?m)^(\w+)-(\w+) r-xp .*/lib(?:llvmlite|LLVM)[^/\n]*\n(?:[A-Z].*\n)*?Anonymous: +0 kB"
)


def release_compiler() -> None:
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    with contextlib.suppress(AttributeError):  # only glibc has it
        libc.malloc_trim(ctypes.c_size_t(0))
    with contextlib.suppress(OSError):  # /proc is not mounted
        for found in re.findall(_CLEAN_CODE, Path("/proc/self/smaps").read_text("latin-1")):
            start, end = (int(address, 16) for address in found)
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
