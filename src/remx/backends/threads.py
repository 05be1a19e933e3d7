"""How many threads kernels are planned for, and how many of those they may use now."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import remx
from remx.backends import openmp
from remx.backends.contention import throttle
from remx.backends.cores import cpu_quota, usable_cores
from remx.cluster import launcher
from remx.core.cache import clear_caches
from remx.core.errors import MXNetError

T = TypeVar("T")

MOST_THREADS = 1024
# Seconds between searches for newly loaded libraries that have a limit.
_SEARCH_INTERVAL = 0.1


class _State:
    is_forked = os.getpid() != remx.IMPORTED_IN
    # Zero unless `set_thread_count` or a fork has overridden the default.
    chosen = int(is_forked)
    # Set by the program around us. Work is cut into the same parts under it, so no bit changes.
    limit = MOST_THREADS
    limit_readers: list[Callable[[], int]] = []
    next_search = 0.0
    has_used_openmp = False
    # False when the pool has to catch up with a change here, before its next kernel.
    is_settled = True
    # Tells the pool's idle threads to leave the cores to oneDNN's.
    rest_pool: Callable[[], object] = object


class _CallingThread(threading.local):
    def __init__(self) -> None:
        self.limits: dict[int, int] = {}


state, _calling_thread = _State(), _CallingThread()


def thread_count() -> int:
    return state.chosen or _default_count()


def threads_in_use() -> int:
    return min(thread_count(), state.limit)


def set_thread_count(count: int) -> None:
    """Overrides the default, and any limit so far."""
    if not 1 <= count <= MOST_THREADS:
        raise MXNetError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    follow_limits(at_once=True)
    earlier, state.chosen = thread_count(), count
    set_limit(MOST_THREADS)
    if count != earlier:
        clear_caches()


def set_limit(limit: int) -> None:
    earlier, state.limit, state.is_settled = threads_in_use(), max(1, limit), False
    if state.has_used_openmp and threads_in_use() != earlier:
        clear_caches()  # a primitive keeps the team that it was made for


@functools.cache
def _default_count() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested and not (requested.isdecimal() and int(requested)):
        raise MXNetError(f"OMP_NUM_THREADS must be a positive whole number, not {requested!r}")
    limit = os.environ.get("OMP_THREAD_LIMIT", "").strip()
    most = (limit.isdecimal() and int(limit)) or MOST_THREADS
    if os.environ.get("OMP_MAX_ACTIVE_LEVELS", "").strip() == "0":
        return 1
    return min(int(requested or max(1, _share_of_cores())), most, MOST_THREADS)


def _share_of_cores() -> int:
    """The ranks of a job divide their host between them."""
    ranks = launcher.ranks_on_host()
    own, quota = usable_cores(openmp.allowed_cpus()), cpu_quota() or sys.maxsize
    if ranks == 1:
        return min(own, quota)
    shared = min(max(own, usable_cores(launcher.cpus_of_launcher())), quota)
    return min(own, shared // ranks, launcher.cpus_granted() or shared)


def use_pool() -> None:
    """To be called before kernels are planned or run."""
    if time.monotonic() >= throttle.next_look:
        throttle.look(threads_in_use())
    follow_limits()


def follow_limits(at_once: bool = False) -> None:
    """Takes up what `torch.set_num_threads` or `omp_set_num_threads` has set.

    OpenMP has a limit for each thread, and we have one, so the latest change counts. A thread that
    has set none shows OpenMP's default, which is never below ours.
    """
    if at_once or time.monotonic() >= state.next_search:
        state.limit_readers = openmp.find_limits()
        state.next_search = time.monotonic() + _SEARCH_INTERVAL
    for read in state.limit_readers:
        limit, earlier = read(), _calling_thread.limits.get(id(read))
        if limit != earlier:
            _calling_thread.limits[id(read)] = limit
            if limit < _default_count():
                set_limit(limit)
            elif earlier:
                set_limit(MOST_THREADS)


def on_openmp(count: int | None, function: Callable[..., T], *arguments: Any) -> T:
    """Calls oneDNN with `count` threads, or with as many as it may have."""
    if count is None:
        count = 1 if state.is_forked else min(threads_in_use(), openmp.most_granted())
    state.has_used_openmp = True
    state.rest_pool()
    return openmp.on_team(count, function, *arguments)


def _become_single_threaded() -> None:
    state.is_forked, state.chosen, state.is_settled = True, 1, False
    clear_caches()  # kernels were planned for the parent's thread count


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_single_threaded)
