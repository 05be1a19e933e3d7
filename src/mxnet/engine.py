"""Hints on how many operators to run as one. They never change a result, and remx needs none."""

import contextlib
import operator
import threading
from collections.abc import Iterator


class _Hints(threading.local):
    bulk_size = 0


_hints = _Hints()


def set_bulk_size(size: int) -> int:
    """Note this thread's hint, and return the earlier one."""
    before, _hints.bulk_size = _hints.bulk_size, operator.index(size)
    return before


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """A scope with that hint."""
    before = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(before)
