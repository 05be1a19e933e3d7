"""What macOS tells of the machine. A name that it does not know gives nothing, or zero."""

import ctypes
import sys


def answer(name: str) -> bytes:
    value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    ask = ctypes.CDLL(None).sysctlbyname
    failed = ask(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0))
    return b"" if failed else value.raw[: size.value]


def number(name: str) -> int:
    return int.from_bytes(answer(name), sys.byteorder)
