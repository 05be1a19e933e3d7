"""A dependency engine: work is queued, ordered by the storages that it reads and writes.

Ctrl-C can arrive between any two calls in the main thread. So callers use only locks that are
entered and left in C, which `threading.Condition` is not, and `_link` can be repeated.
"""

import atexit
import contextlib
import itertools
import os
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.backends.threads import follow_limits
from remx.core import forking
from remx.core.errors import MXNetError, MXNetMemoryError, located
from remx.core.memory import empty
from remx.core.tensor import UNREAD, Tensor

# A caller that is this far ahead waits, or its queued inputs would fill the memory.
_MOST_QUEUED = 1024
# Seconds without progress until postponed work is given up, if another thread might yet release it.
_PATIENCE = 60.0

# Takes postponed work, and what it reads.
Release = Callable[[Callable[[], None], Sequence[Tensor]], None]


class _Failure:
    """An error on its way to the first wait that meets it."""

    def __init__(self, error: MXNetError) -> None:
        self.error: MXNetError | None = error


class _Task:
    def __init__(
        self, work: Callable[[], None], reads: Sequence[Tensor], writes: Sequence[Tensor]
    ) -> None:
        self.work, self.reads, self.writes = work, reads, writes
        self.number = self.blockers = 0
        self.followers: dict[_Task, None] = {}
        self.started = False


class _Usage:
    """The unfinished tasks that use one storage."""

    def __init__(self) -> None:
        self.writer: _Task | None = None
        self.readers: set[_Task] = set()
        self.failure: _Failure | None = None


def _usage(tensor: Tensor) -> _Usage:
    if tensor.storage.queue is None:
        tensor.storage.queue = _Usage()
    return tensor.storage.queue


class ThreadedEngine:
    def __init__(self, workers: int) -> None:
        self._worker_count = workers
        self._failures: list[_Failure] = []
        self._numbers = itertools.count()
        self._abandoned = False
        self._start_afresh()
        atexit.register(self._end)
        # A child has no workers to finish what was queued, so a fork happens only when nothing is.
        forking.drain_before_fork(self._drain)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        # A held lock for each waiting thread, released whenever a task finishes.
        self._sleepers: list[Any] = []
        self._ready: queue.SimpleQueue[_Task] = queue.SimpleQueue()
        self._workers = 0
        # From the oldest.
        self._unfinished: dict[_Task, None] = {}
        self._postponed: dict[_Task, None] = {}

    def push(
        self, work: Callable[[], None], reads: Sequence[Tensor], writes: Sequence[Tensor]
    ) -> None:
        follow_limits()  # which are the caller's, and not the workers'
        task = _Task(work, reads, writes)
        if len(self._unfinished) >= _MOST_QUEUED:
            self._wait_until(self._has_room)
        with forking.queueing, self._lock:
            if self._workers < self._worker_count:
                self._start_workers()
            read, written = list(map(_usage, reads)), list(map(_usage, writes))
            blockers: set[_Task] = set()
            for usage in read + written:
                if usage.writer is not None:
                    blockers.add(usage.writer)
            for usage in written:
                blockers |= usage.readers
            task.number, task.blockers = next(self._numbers), len(blockers)
            try:
                self._link(task, read, written, blockers)
            except BaseException:
                self._link(task, read, written, blockers)
                raise

    def _has_room(self) -> bool:
        """The caller may have to run far ahead to release what is postponed."""
        return len(self._unfinished) < _MOST_QUEUED or bool(self._postponed)

    def postpone(self, writes: Sequence[Tensor], fail: Callable[[], None]) -> Release:
        """Lets new tensors be used before the work that makes them is known.

        If it is awaited and never comes, `fail` runs in its place, and raises.
        """
        task = _Task(fail, (), writes)
        with forking.queueing, self._lock:
            self._start_workers()
            task.number, task.blockers = next(self._numbers), 1
            self._postponed[task] = self._unfinished[task] = None
            for tensor in writes:
                _usage(tensor).writer = task
        return lambda work, reads: self._release(task, work, reads)

    def _release(self, task: _Task, work: Callable[[], None], reads: Sequence[Tensor]) -> None:
        with self._lock:
            if task in self._postponed:
                read = [_usage(tensor) for tensor in reads]
                blockers = {usage.writer for usage in read if usage.writer is not None}
                task.work, task.reads, task.blockers = work, reads, len(blockers)
                self._link(task, read, [], blockers)
                del self._postponed[task]

    def _give_up_if_stuck(self) -> None:
        with self._lock:
            if all(task.blockers for task in self._unfinished):
                for task in list(self._postponed):
                    self._release(task, task.work, ())

    def _link(
        self, task: _Task, read: list[_Usage], written: list[_Usage], blockers: set[_Task]
    ) -> None:
        for usage in read:
            usage.readers.add(task)
        for usage in written:
            usage.writer, usage.readers = task, set()
        for blocker in blockers:
            blocker.followers[task] = None
        self._unfinished[task] = None
        if not blockers:
            self._ready.put(task)

    def wait_to_read(self, tensor: Tensor) -> None:
        self._wait(tensor, lambda usage: usage.writer is None)

    def wait_to_write(self, tensor: Tensor) -> None:
        self._wait(tensor, lambda usage: usage.writer is None and not usage.readers)

    def wait_for_all(self) -> None:
        self._drain()
        with self._lock:
            failures, self._failures = self._failures, []
            errors = [failure.error for failure in failures if failure.error]
            for failure in failures:
                failure.error = None
        if errors:
            raise errors[0]

    def _wait(self, tensor: Tensor, is_free: Callable[[_Usage], bool]) -> None:
        self._wait_until(lambda: is_free(_usage(tensor)))
        usage = _usage(tensor)
        if usage.failure is not None:
            with self._lock:
                failure, usage.failure = usage.failure, None
                if failure is not None and failure.error is not None:
                    error, failure.error = failure.error, None
                    self._failures = [other for other in self._failures if other is not failure]
                    raise error
        _check_memory([tensor])

    def _wait_until(self, is_over: Callable[[], bool]) -> None:
        while True:
            with self._lock:
                if is_over():
                    return
                sleeper = threading.Lock()
                sleeper.acquire()
                self._sleepers.append(sleeper)
            is_alone = self._postponed and threading.active_count() <= self._workers + 1
            if not sleeper.acquire(timeout=0.1 if is_alone else _PATIENCE):
                self._give_up_if_stuck()

    def _drain(self) -> None:
        """Waits for what has been queued so far: other threads may never stop adding to it."""
        now = next(self._numbers)
        self._wait_until(lambda: not self._unfinished or next(iter(self._unfinished)).number > now)

    def _end(self) -> None:
        self._abandoned = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        self._drain()

    def _start_workers(self) -> None:
        while self._workers < self._worker_count:
            name = f"remx-engine-{self._workers}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()
            self._workers += 1

    def _serve(self) -> None:
        while True:
            self._run(self._ready.get())

    def _run(self, task: _Task) -> None:
        with self._lock:
            is_repeated, task.started = task.started, True
        if is_repeated:
            return
        failure = _inherited_failure(task)
        if failure is None:
            try:
                if self._abandoned:
                    raise MXNetError("the program was interrupted before this was computed")
                _check_memory(task.reads)
                _check_memory([tensor for tensor in task.writes if tensor.offset is not None])
                task.work()
            except BaseException as error:
                failure = _Failure(
                    error if isinstance(error, MXNetError) else located(error, "remx")
                )
                with self._lock:
                    self._failures.append(failure)
        if failure is not None and not self._abandoned:
            _fill_missing_results(task.writes)
        self._finish(task, failure)

    def _finish(self, task: _Task, failure: _Failure | None) -> None:
        with self._lock:
            for tensor in task.reads:
                _usage(tensor).readers.discard(task)
            for usage in map(_usage, task.writes):
                usage.failure = failure
                if usage.writer is task:
                    usage.writer = None
            for follower in task.followers:
                follower.blockers -= 1
                if not follower.blockers:
                    self._ready.put(follower)
            del self._unfinished[task]
            while self._sleepers:
                self._sleepers.pop().release()


def _inherited_failure(task: _Task) -> _Failure | None:
    for tensor in task.reads:
        failure = _usage(tensor).failure
        if failure is not None and failure.error is not None:
            return failure
    return None


def _check_memory(tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if vars(tensor.storage).get("buffer", UNREAD) is None:  # which unpacks nothing
            raise MXNetMemoryError(
                f"an array of {tensor.type} has no values, since there was no memory for them"
            )


def _fill_missing_results(tensors: Sequence[Tensor]) -> None:
    """Results that failed work never produced can still be read once its error was raised.

    One that there is no memory for stays without a buffer, and every use of it is an error.
    """
    for tensor in tensors:
        if tensor.storage.buffer is None and tensor.offset is None:
            shape, dtype, _ = tensor.type
            with contextlib.suppress(MemoryError, ValueError):
                buffer = empty(shape, dtype)
                buffer[...] = np.array(np.nan if dtype.kind == "f" else 0, dtype)
                tensor.storage.buffer = buffer
