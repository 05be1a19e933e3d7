"""Whether macOS would end this process for running code that it has generated.

Under the hardened runtime, making a page executable may succeed, and its first instruction be fatal.
So the signature is read instead, through `csops` in XNU's sys/codesign.h. The Security framework
would tell the same, but may not be used in a forked child.
"""

import ctypes
import os
import re
import sys

ENTITLEMENT = "com.apple.security.cs.allow-unsigned-executable-memory"
# LLVM does not map with MAP_JIT, so `allow-jit` is not enough. The second includes the first.
_ALLOWS = re.compile(
    rb"<key>com\.apple\.security\.cs\."
    rb"(allow-unsigned-executable-memory|disable-executable-page-protection)</key>\s*<true"
)
_STATUS, _ENTITLEMENTS_BLOB, _RUNTIME = 0, 7, 0x10000


def _signature(part: int, size: int) -> bytes | None:
    answer = ctypes.create_string_buffer(size)
    failed = ctypes.CDLL(None).csops(os.getpid(), part, answer, ctypes.c_size_t(size))
    return None if failed else answer.raw


def forbids_generated_code() -> bool:
    if sys.platform != "darwin":
        return False
    is_hardened = int.from_bytes(_signature(_STATUS, 4) or b"", sys.byteorder) & _RUNTIME
    return bool(is_hardened) and not _ALLOWS.search(_signature(_ENTITLEMENTS_BLOB, 1 << 20) or b"")
