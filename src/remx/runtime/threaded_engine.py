"""A dependency engine: work is queued, ordered by the storages that it reads and writes."""

import atexit
import os
import queue
import threading
from collections.abc import Callable, Sequence

import numpy as np

from remx.backends import selection
from remx.core.errors import MXNetError, located
from remx.core.memory import empty
from remx.core.tensor import Tensor

# A caller that is this far ahead waits, or its queued inputs would fill the memory.
_MOST_QUEUED = 1024


class _Failure:
    """An error on its way to the first wait that meets it."""

    def __init__(self, error: MXNetError) -> None:
        self.error: MXNetError | None = error


class _Task:
    def __init__(
        self, work: Callable[[], None], reads: Sequence[Tensor], writes: Sequence[Tensor]
    ) -> None:
        self.work, self.reads, self.writes = work, reads, writes
        self.blockers = 0
        self.followers: list[_Task] = []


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
        self._watches_forks = False
        self._start_afresh()
        atexit.register(self._drain)

    def _watch_forks(self) -> None:
        # The last hook registered runs first. Ours must, since the backends' take locks that
        # queued work may need, so they are loaded before.
        selection.backends()
        self._watches_forks = True
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold_idle,
                after_in_parent=lambda: self._changed.release(),
                after_in_child=self._start_afresh,
            )

    def _start_afresh(self) -> None:
        self._changed = threading.Condition()
        self._ready: queue.SimpleQueue[_Task] = queue.SimpleQueue()
        self._workers: list[threading.Thread] = []
        self._unfinished = 0

    def push(
        self, work: Callable[[], None], reads: Sequence[Tensor], writes: Sequence[Tensor]
    ) -> None:
        task = _Task(work, reads, writes)
        with self._changed:
            self._changed.wait_for(lambda: self._unfinished < _MOST_QUEUED)
            if not self._workers:
                self._start_workers()
            read, written = [_usage(t) for t in reads], [_usage(t) for t in writes]
            blockers = {usage.writer for usage in read + written if usage.writer is not None}
            blockers.update(*(usage.readers for usage in written))
            for usage in read:
                usage.readers.add(task)
            for usage in written:
                usage.writer, usage.readers = task, set()
            for blocker in blockers:
                blocker.followers.append(task)
            task.blockers = len(blockers)
            self._unfinished += 1
            if not blockers:
                self._ready.put(task)

    def wait_to_read(self, tensor: Tensor) -> None:
        self._wait(tensor, lambda usage: usage.writer is None)

    def wait_to_write(self, tensor: Tensor) -> None:
        self._wait(tensor, lambda usage: usage.writer is None and not usage.readers)

    def wait_for_all(self) -> None:
        with self._changed:
            self._drain()
            failures, self._failures = self._failures, []
            errors = [failure.error for failure in failures if failure.error]
            for failure in failures:
                failure.error = None
        if errors:
            raise errors[0]

    def _wait(self, tensor: Tensor, is_free: Callable[[_Usage], bool]) -> None:
        with self._changed:
            usage = _usage(tensor)
            self._changed.wait_for(lambda: is_free(usage))
            failure, usage.failure = usage.failure, None
            if failure is None or failure.error is None:
                return
            error, failure.error = failure.error, None
            self._failures.remove(failure)
        raise error

    def _drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished)

    def _hold_idle(self) -> None:
        # A child has no workers to finish what was queued, so a fork happens only when nothing is.
        self._changed.acquire()
        self._drain()

    def _start_workers(self) -> None:
        if not self._watches_forks:
            self._watch_forks()
        for number in range(self._worker_count):
            worker = threading.Thread(target=self._serve, name=f"remx-engine-{number}", daemon=True)
            worker.start()
            self._workers.append(worker)

    def _serve(self) -> None:
        while True:
            self._run(self._ready.get())

    def _run(self, task: _Task) -> None:
        inherited = (_usage(tensor).failure for tensor in task.reads)
        failure = next((f for f in inherited if f is not None and f.error is not None), None)
        if failure is None:
            try:
                task.work()
            except Exception as error:
                failure = _Failure(
                    error if isinstance(error, MXNetError) else located(error, "remx")
                )
                with self._changed:
                    self._failures.append(failure)
        if failure is not None:
            _fill_missing_results(task.writes)
        self._finish(task, failure)

    def _finish(self, task: _Task, failure: _Failure | None) -> None:
        with self._changed:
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
            self._unfinished -= 1
            self._changed.notify_all()


def _fill_missing_results(tensors: Sequence[Tensor]) -> None:
    """Results that failed work never produced can still be read once its error was raised."""
    for tensor in tensors:
        if tensor.storage.buffer is None:
            shape, dtype, _ = tensor.type
            blank = np.array(np.nan if dtype.kind == "f" else 0, dtype)
            try:
                tensor.storage.buffer = empty(shape, dtype)
                tensor.storage.buffer[...] = blank
            except (MemoryError, ValueError):
                tensor.storage.buffer = np.broadcast_to(blank, shape)
