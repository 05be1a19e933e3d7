"""Reads large parts of a file on several threads. Touching new memory takes most of the time."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Sequence

import numpy as np

from remx.backends import selection
from remx.backends.threads import threads_in_use

# Windows cannot read at an offset without moving the file's position.
IS_AVAILABLE = hasattr(os, "preadv")
_PIECE_BYTES = 8 << 20
_BYTES_PER_THREAD = 16 << 20
_MOST_THREADS = 8


def fill(descriptor: int, parts: Sequence[tuple[int, np.ndarray]]) -> None:
    """Each array of bytes gets the file's from its offset on. EOFError has where the file ended."""
    pieces = deque(
        (offset + start, target[start : start + _PIECE_BYTES])
        for offset, target in parts
        for start in range(0, len(target), _PIECE_BYTES)
    )
    errors: list[Exception] = []

    def work() -> None:
        try:
            with contextlib.suppress(IndexError):  # none is left
                while True:
                    _read(descriptor, *pieces.popleft())
        except Exception as error:
            errors.append(error)

    helpers = []
    try:
        if wanted := sum(len(target) for _, target in parts) // _BYTES_PER_THREAD:
            with contextlib.suppress(RuntimeError):  # Python is ending, or out of threads
                for _ in range(min(wanted, threads_in_use() - 1, _MOST_THREADS)):
                    helper = threading.Thread(target=work, name="remx-reader")
                    helper.start()
                    helpers.append(helper)
        if helpers:
            # So much data will soon need kernels, and loading them takes as long as reading it.
            selection.has_backend()
        work()
    finally:
        pieces.clear()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]


def _read(descriptor: int, offset: int, target: np.ndarray) -> None:
    while len(target):
        if not (count := os.preadv(descriptor, [target.data], offset)):
            raise EOFError(offset)
        offset, target = offset + count, target[count:]
