"""How operators are run: on how many threads, and MXNet's hints on how many to run as one."""

import contextlib
import operator
import threading
from collections.abc import Iterator

from remx.runtime import thread_control as _thread_control


def get_num_threads() -> int:
    """How many threads an operator may use now."""
    return _thread_control.thread_count()


def set_num_threads(count: int) -> None:
    """Use this many threads from now on, in the whole process, as OMP_NUM_THREADS does at the start.

    After a change, hybridized blocks are planned again at their next call.
    """
    _thread_control.set_thread_count(operator.index(count))


class _Hints(threading.local):
    bulk_size = 0


_hints = _Hints()


def set_bulk_size(size: int) -> int:
    """Note this thread's hint, which remx does not need, and return the earlier one."""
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
