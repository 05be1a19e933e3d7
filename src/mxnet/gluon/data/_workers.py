"""The processes or threads that make a loader's batches ahead of time.

`submit(indices, seed)` gives a result whose `get(timeout)` returns the batch or raises what
making it raised.
"""

import contextlib
import itertools
import multiprocessing
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from multiprocessing.reduction import ForkingPickler
from typing import Any

from mxnet.gluon.data import _channel
from mxnet.gluon.data._seeding import BatchSeed, reseed
from remx.runtime.state import state
from remx.runtime.thread_control import set_thread_count

Load = Callable[[Sequence[Any]], Any]
# The parts of a worker's answer. It is empty until they have come.
Reply = list[Any]

# A worker learns of its parent's death from the end of its channel, so no child may keep the
# parent's side of any channel open.
_parent_sides: weakref.WeakSet[socket.socket] = weakref.WeakSet()
# Likewise a parent learns of a worker's death, so only the thread that made a worker's side may
# hand it to a child.
_worker_sides: dict[int, socket.socket] = {}


def _close_inherited_channels() -> None:
    _worker_sides.pop(threading.get_ident(), None)
    for channel in (*_parent_sides, *_worker_sides.values()):
        channel.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_channels)


def _too_slow(timeout: float | None) -> Exception:
    return multiprocessing.TimeoutError(
        f"a DataLoader worker gave no batch within {timeout} s; raise `timeout` if it needs longer"
    )


def _enter_worker(mode: Any) -> None:
    state.recording, state.mode = False, mode._replace(training=False)


class WorkerTraceback(Exception):
    """Shows, as the cause of an error, where in a worker process it was raised."""


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


def _serve(channel: socket.socket, load: Load, mode: Any) -> None:
    """A worker process's life: answer requests in order until the channel ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    set_thread_count(1)  # the workers share the cores
    _enter_worker(mode)
    # A thread does the sending, so that the next batch is made while this one waits to be read.
    outbox: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            while True:
                _channel.send(channel, outbox.get())

    threading.Thread(target=deliver, daemon=True).start()
    while True:
        try:
            request = _channel.receive(channel)
        except (EOFError, OSError):
            return
        try:
            indices, seed = _channel.decode(request)
            reseed(seed)
            outbox.put(_channel.encode((load(indices), None)))
        except Exception as error:
            outbox.put(_channel.encode((_portable(error), traceback.format_exc())))


class _Shipped:
    """Reaches a spawned process even if it holds lambdas, closures or a notebook's classes."""

    def __init__(self, load: Load) -> None:
        self._load = load

    def __reduce__(self) -> Any:
        if hasattr(sys.modules["__main__"], "__file__"):  # which the process can import
            with contextlib.suppress(pickle.PicklingError, AttributeError):
                return pickle.loads, (bytes(ForkingPickler.dumps(self._load)),)
        import cloudpickle

        return pickle.loads, (cloudpickle.dumps(self._load),)


def _new_process(channel: socket.socket, load: Load) -> Any:
    """A fork copies no data set. But Windows has none, and on macOS it may crash system libraries."""
    was_asked_for = multiprocessing.get_start_method(allow_none=True) == "fork"
    forks = was_asked_for or sys.platform not in ("win32", "darwin")
    context: Any = multiprocessing.get_context("fork" if forks else "spawn")
    arguments = channel, load if forks else _Shipped(load), state.mode
    return context.Process(target=_serve, args=arguments, daemon=True)


class _Worker:
    def __init__(self, load: Load) -> None:
        self.channel, theirs = socket.socketpair()
        _worker_sides[threading.get_ident()] = theirs
        _parent_sides.add(self.channel)
        self.process = _new_process(theirs, load)
        with theirs:
            self.process.start()
        del _worker_sides[threading.get_ident()]
        # The pool's finalizer holds the workers, so nothing here may lead back to the pool.
        self.awaited: deque[Reply] = deque()

    # Each is one step to the pool, so that Ctrl-C cannot leave replies matched to wrong requests.

    def ask(self, request: list[bytes], reply: Reply) -> None:
        _channel.send(self.channel, request)
        self.awaited.append(reply)

    def hear(self) -> None:
        self.awaited.popleft().extend(_channel.receive(self.channel))


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() == owner:
        for worker in workers:
            worker.channel.close()
            worker.process.kill()
        for worker in workers:
            worker.process.join()


class _ProcessResult:
    def __init__(self, pool: "ProcessPool", worker: _Worker) -> None:
        self._pool, self._worker = pool, worker
        self.reply: Reply = []

    def get(self, timeout: float | None) -> Any:
        while not self.reply:
            self._pool.collect(self._worker, self, timeout)
        value, remote_traceback = _channel.decode(self.reply)
        if remote_traceback is not None:
            try:
                raise value from WorkerTraceback(f"\n{remote_traceback}")
            finally:
                del value  # in a cycle with this frame, it would keep the workers alive
        return value


class ProcessPool:
    """Worker processes that take requests in turn. They end with the pool, or at any breakdown."""

    def __init__(self, load: Load, count: int, timeout: float | None) -> None:
        self._owner, self._timeout = os.getpid(), timeout
        self._lock = threading.Lock()
        workers: list[_Worker] = []
        self.close = weakref.finalize(self, _stop, workers, self._owner)
        workers.extend(_Worker(load) for _ in range(count))
        self._turns = itertools.cycle(workers)

    @property
    def usable(self) -> bool:
        return self.close.alive and self._owner == os.getpid()

    def submit(self, indices: Sequence[Any], seed: BatchSeed) -> _ProcessResult:
        request = _channel.encode((indices, seed))
        with self._lock:
            worker = next(self._turns)
            result = _ProcessResult(self, worker)
            self._talk(worker, self._timeout, worker.ask, request, result.reply)
        return result

    def collect(self, worker: _Worker, wanted: _ProcessResult, timeout: float | None) -> None:
        """Receive the worker's next reply, which may belong to another pass over the data."""
        with self._lock:
            if not wanted.reply:
                self._talk(worker, timeout, worker.hear)

    def _talk(
        self, worker: _Worker, timeout: float | None, action: Callable[..., Any], *args: Any
    ) -> Any:
        if not self.usable:
            raise RuntimeError("this pass's DataLoader workers have stopped; start a new pass")
        try:
            worker.channel.settimeout(timeout)
            return action(*args)
        except BaseException as error:
            if isinstance(error, EOFError | ConnectionError):
                worker.process.join(1)  # let it finish exiting, so that its own status is reported
            self.close()  # after part of a message, the channel is of no more use
            if isinstance(error, TimeoutError):
                raise _too_slow(timeout) from None
            if isinstance(error, EOFError | OSError):
                code = worker.process.exitcode
                how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
                raise RuntimeError(f"DataLoader worker {worker.process.pid} {how}") from None
            raise


class _ThreadResult:
    def __init__(self, future: futures.Future[Any]) -> None:
        self._pending = [future]

    def __del__(self) -> None:
        for future in self._pending:  # the pass was dropped, so the next need not wait for this
            future.cancel()

    def get(self, timeout: float | None) -> Any:
        if not futures.wait(self._pending, timeout).done:
            raise _too_slow(timeout)
        # A future that is kept would form a cycle with its error, and keep the threads alive.
        return self._pending.pop().result()


class ThreadPool:
    """Worker threads. They share the program's random streams, so they are given no seeds."""

    def __init__(self, load: Load, count: int) -> None:
        self._load, self._owner = load, os.getpid()
        self._executor = futures.ThreadPoolExecutor(
            count, "DataLoader", _enter_worker, (state.mode,)
        )
        weakref.finalize(self, self._executor.shutdown, wait=False, cancel_futures=True)

    @property
    def usable(self) -> bool:
        return self._owner == os.getpid()

    def submit(self, indices: Sequence[Any], seed: BatchSeed) -> _ThreadResult:
        return _ThreadResult(self._executor.submit(self._load, indices))
