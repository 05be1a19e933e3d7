"""Keeps MPI's transfers moving, and waits for them without holding a core.

MPI moves data only during its own calls, and its blocking ones spin for as long as they wait. So
every transfer is started without blocking and then polled: by the caller if it is waiting, and
by a thread of ours while the caller computes.
"""

import math
import os
import threading
import time
from collections.abc import Sequence
from typing import Any

# A poll that used more processor time than this moved data, so more is likely to follow at once.
_FRUITFUL = 40e-6
# Longer than a nap, or two ranks would take turns at sleeping through each other's answers.
_SPIN = 3e-3
_NAP = 1e-3
_give_way = getattr(os, "sched_yield", lambda: None)


class Progress:
    def __init__(self, mpi: Any, may_spin: bool) -> None:
        self._test_some = mpi.Request.Testsome
        self._spin = _SPIN if may_spin else 0.0
        self._allows_threads = mpi.Query_thread() == mpi.THREAD_MULTIPLE
        # Two threads must not test the same request at once.
        self._lock = threading.Lock()
        self._unfinished: list[Any] = []
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None

    def in_background(self, request: Any) -> None:
        """Has a request advance while the caller does something else."""
        with self._lock:
            self._unfinished.append(request)
        if not self._allows_threads:
            self._poll()
            return
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="remx-mpi", daemon=True)
            self._thread.start()
        self._wanted.set()

    def wait(self, requests: Sequence[Any], timeout: float = math.inf) -> bool:
        """Whether they finished in time. mpi4py makes a request false once it has."""
        self._wanted.clear()
        with self._lock:
            self._unfinished += [new for new in requests if new and new not in self._unfinished]
        start = active = time.perf_counter()
        while True:
            moved, now = self._poll(), time.perf_counter()
            if not any(requests):
                break
            if moved:
                active = now
            elif now - start > timeout:
                return False
            elif now - active > self._spin:
                time.sleep(min((now - active) / 8, _NAP))
            else:
                _give_way()
        if self._unfinished:
            self._wanted.set()
        return True

    def _poll(self) -> bool:
        with self._lock:
            if not self._unfinished:
                self._wanted.clear()
                return False
            before = time.thread_time()
            if self._test_some(self._unfinished):
                self._unfinished = list(filter(None, self._unfinished))
                return True
            return time.thread_time() - before > _FRUITFUL

    def _serve(self) -> None:
        while self._wanted.wait():
            if not self._poll():
                time.sleep(_NAP)
