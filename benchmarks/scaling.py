"""Models how a network's kernels would divide over more cores than this machine has.

Each kernel is planned for N threads, and their shares are run and timed one after another. Its time
is then that of the longest share between each two barriers, and of gathering the team. This shows
uneven shares and serial steps. It knows nothing of memory bandwidth or of caches that cores share.
"""

import argparse
import ctypes
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks import runners
from benchmarks.cases import Case, select
from remx.backends.llvm.pool import workers
from remx.backends.llvm.pool.records import Pool
from remx.backends.threads import set_thread_count
from remx.compiler.events import PlanStep
from remx.core.observers import Work, observing
from remx.core.settings import settings

# Assumed: the seconds that each further thread adds to starting a kernel, or to a barrier.
_PER_THREAD = 0.15e-6
_CALLS = 4
_WORD = ctypes.c_ssize_t
_BODY = ctypes.CFUNCTYPE(None, *[_WORD] * 4)


class Cost(NamedTuple):
    # In seconds: for the whole team, and of all its threads' shares together.
    elapsed: float
    work: float
    threads: int


class _Team:
    """Stands in for the pool, whose own threads must never start."""

    def __init__(self) -> None:
        self.fork = ctypes.CFUNCTYPE(None, *[_WORD] * 5)(self._fork)
        self.barrier = ctypes.CFUNCTYPE(None, *[_WORD] * 3)(self._barrier)
        # For each kernel since this was cleared, [thread][stretch between barriers].
        self.shares: list[list[list[float]]] = []
        self.real_seconds = 0.0
        self._turn, pool = threading.Lock(), Pool.from_address(workers.ADDRESS)
        pool.fork = ctypes.cast(self.fork, ctypes.c_void_p).value
        pool.barrier = ctypes.cast(self.barrier, ctypes.c_void_p).value

    def _fork(self, pool: int, body: int, words: int, threads: int, has_barrier: int) -> None:
        start, self._meeting = time.thread_time(), threading.Barrier(threads)
        self.shares.append([[] for _ in range(threads)])
        jobs = [partial(self._share, _BODY(body), words, n, threads) for n in range(threads)]
        if has_barrier:
            team = [threading.Thread(target=job) for job in jobs]
            jobs = [
                partial(step, x)
                for step in (threading.Thread.start, threading.Thread.join)
                for x in team
            ]
        for job in jobs:
            job()
        self.real_seconds += time.thread_time() - start

    def _share(self, body: Any, words: int, thread: int, threads: int) -> None:
        self._begin(thread)
        body(words, thread, threads, thread)  # the last is its seat, which a barrier is given
        self._end(thread)

    def _barrier(self, pool: int, thread: int, threads: int) -> None:
        self._end(thread)
        self._meeting.wait()
        self._begin(thread)

    def _begin(self, thread: int) -> None:
        self._turn.acquire()
        self.shares[-1][thread].append(time.thread_time())

    def _end(self, thread: int) -> None:
        now, own = time.thread_time(), self.shares[-1][thread]
        own[-1] = now - own[-1]
        self._turn.release()


def model(team: _Team, call: Callable[[], object], threads: int) -> list[tuple[str, Cost]]:
    """Each step of a call. Every share counts with its quickest run."""
    runs: list[list[tuple[str, list[np.ndarray]]]] = []

    def timed(name: str, work: Work, *arguments: Any) -> Any:
        team.shares, team.real_seconds, start = [], 0, time.thread_time()
        result = work(*arguments)
        alone = time.thread_time() - start - team.real_seconds
        runs[-1].append((name, list(map(np.array, team.shares or [[[alone]]]))))
        return result

    def observer(event: object, work: Work) -> Work:
        return partial(timed, event.step.kernel_name, work) if isinstance(event, PlanStep) else work

    set_thread_count(threads)
    call()
    call()
    for _ in range(_CALLS):
        runs.append([])
        with observing(observer):
            call()
    return [(same[0][0], _cost([shares for _, shares in same])) for same in zip(*runs)]


def _cost(runs: list[list[np.ndarray]]) -> Cost:
    kernels = [np.min(same, axis=0) for same in zip(*runs)]
    elapsed = sum((x.max(axis=0) + (len(x) - 1) * _PER_THREAD).sum() for x in kernels)
    return Cost(elapsed, sum(x.sum() for x in kernels), max(map(len, kernels)))


def report(team: _Team, case: Case, counts: list[int], kernels: int) -> None:
    set_thread_count(1)
    runner = runners.create("remx", case, 1)
    runner.compile()
    alone = sum(cost.elapsed for _, cost in model(team, runner.call, 1))
    print(f"{case.name}: {alone * 1e3:.2f} ms on one thread")
    for count in counts:
        by_kernel = defaultdict(list)
        for name, cost in model(team, runner.call, count):
            by_kernel[name].append(cost)
        sums = {name: np.sum(costs, axis=0) for name, costs in by_kernel.items()}
        elapsed = sum(total[0] for total in sums.values())
        print(f"  {count} threads: {elapsed * 1e3:.2f} ms, {alone / elapsed:.1f} times as fast")
        for name in sorted(sums, key=lambda name: -sums[name][0])[:kernels]:
            (own, work, threads), steps = sums[name], len(by_kernel[name])
            times = f"{own * 1e3:6.2f} ms for {work * 1e3:6.2f} of work"
            print(f"    {times}, {steps:3} steps on {threads / steps:4.1f} threads: {name[:40]}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("cases", nargs="+", help="names, groups or networks")
    parser.add_argument("--threads", nargs="+", type=int, default=[8, 32, 96])
    parser.add_argument("--kernels", type=int, default=4, help="how many of the costliest to list")
    options, settings.onednn = parser.parse_args(), False  # its threads are not the pool's
    with mock.patch.object(workers, "settle"):
        team = _Team()
        for case in (case for pattern in options.cases for case in select(pattern)):
            report(team, case, options.threads, options.kernels)


if __name__ == "__main__":
    main()
