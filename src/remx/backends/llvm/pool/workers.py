"""Starts and ends the pool's threads, with the threads and locks of Python's own C API."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from remx.backends import openmp, threads
from remx.backends.contention import throttle
from remx.backends.llvm.pool import placement
from remx.backends.llvm.pool.records import ABSENT, FREE, Pool, Seat
from remx.core import forking

# How often a waiting thread looks before it sleeps, by OMP_WAIT_POLICY. A look takes 15 to 50 ns.
_SPINS = {"": 1 << 15, "passive": 0, "active": 1 << 30}
_LINE_BYTES = 128
_WORD = ctypes.c_ssize_t


def _api(name: str, *arguments: Any, result: Any = _WORD) -> Any:
    function = ctypes.PYFUNCTYPE(result, *[_WORD] * len(arguments))((name, ctypes.pythonapi))
    return function(*arguments)


def _address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


# Never freed, since workers outlive the interpreter. Pages that are not touched cost nothing.
ADDRESS = (
    -(-_api("PyMem_RawCalloc", 1, ctypes.sizeof(Pool) + _LINE_BYTES) // _LINE_BYTES) * _LINE_BYTES
)
_pool = Pool.from_address(ADDRESS)


class _Crew:
    # The compiled protocol, once a kernel has been planned for several threads.
    code: Any = None
    # How many places have ever had a worker.
    places = 0


def is_wanted() -> bool:
    return _Crew.code is not None


def want(code: Any) -> None:
    _Crew.code = _Crew.code or code
    threads.state.is_settled = False


def settle() -> None:
    """Brings the pool up to date with the settings."""
    with forking.loading:
        try:
            threads.state.is_settled = True
            _settle(threads.threads_in_use() if is_wanted() else 1)
        except BaseException:
            threads.state.is_settled = False
            raise


def _settle(size: int) -> None:
    if size > 1:
        if not _pool.fork:
            _install()
        openmp.release_team()
        policy = os.environ.get("OMP_WAIT_POLICY", "").strip().lower()
        _pool.spins = _SPINS.get(policy, _SPINS[""])
        if absent := [n for n in range(size - 1) if _pool.workers[n].own.claim == ABSENT]:
            with _unbound():
                all(map(_start, absent))
    else:
        _pool.spins = 0
    _pool.size = size


def _install() -> None:
    _api("Py_IncRef", id(_Crew.code), result=None)  # so that it is never unloaded
    _pool.acquire = _address_of(ctypes.pythonapi.PyThread_acquire_lock)
    _pool.release = _address_of(ctypes.pythonapi.PyThread_release_lock)
    for field, address in placement.routines().items():
        setattr(_pool, field, address)
    _pool.throttle = ctypes.addressof(throttle.limit)
    throttle.worker = ctypes.c_int64.from_buffer(_pool.workers[0].own, Seat.task.offset)
    threads.state.rest_pool = _rest
    _Crew.code.function(ADDRESS)


def _rest() -> None:
    _pool.spins, threads.state.is_settled = 0, False


def _start(number: int) -> bool:
    """If the system has no more threads to give, teams are smaller."""
    worker, _Crew.places = _pool.workers[number], max(_Crew.places, number + 1)
    worker.own.pool, worker.spare.leader = ADDRESS, ctypes.addressof(worker.spare)
    for seat in (worker.own, worker.spare):
        if not seat.lock:
            if not (lock := _api("PyThread_allocate_lock")):
                return False
            _api("PyThread_acquire_lock", lock, 1)
            seat.lock = lock
    arguments = _pool.serve, ctypes.addressof(worker.own)
    if _api("PyThread_start_new_thread", *arguments, result=ctypes.c_long) == -1:
        return False
    worker.own.claim = FREE
    return True


@contextmanager
def _unbound() -> Iterator[None]:
    """A new thread inherits the CPUs of the one that starts it."""
    if (cpus := openmp.allowed_cpus()) is None:
        yield
        return
    own = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, cpus)
        yield
    finally:
        os.sched_setaffinity(0, own)


def _dismiss_all() -> None:
    """Python warns of a fork while other threads exist."""
    threads.state.is_settled = False
    for number in range(_Crew.places):
        dismiss = ctypes.CFUNCTYPE(None, _WORD, _WORD)(_pool.dismiss)
        dismiss(ADDRESS, ctypes.addressof(_pool.workers[number].own))


def _forget_all() -> None:
    """Workers that were in another thread's team are not in the child, and nor is that thread."""
    ctypes.memset(_pool.workers, 0, _Crew.places * ctypes.sizeof(_pool.workers[0]))
    _pool.callers = _Crew.places = 0


forking.finish_before_fork(_dismiss_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
