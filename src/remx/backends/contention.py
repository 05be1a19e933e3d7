"""Uses fewer threads while other programs are taking the cores.

Pool threads wait for each other. When one has lost its core, the others wait through a whole time
slice, and a call takes longer than it would on fewer threads.
Kernels cut their work into the same parts however many threads run them, so results do not change.
"""

import ctypes
import sys
import threading
import time

_INTERVAL = 0.1
# The share of its time that a thread may spend waiting for a core.
_MOST_WAITING = 0.35
_SHORTEST_HOLD, _LONGEST_HOLD = 0.5, 4.0
_NO_LIMIT = 1 << 30


def scheduler_times(task: int = 0) -> tuple[int, int] | None:
    """For how many nanoseconds a thread, by default this one, has run, and waited for a core.
    Only Linux says."""
    if sys.platform != "linux":
        return None
    try:
        with open(
            f"/proc/{f'self/task/{task}' if task else 'thread-self'}/schedstat", "rb"
        ) as file:
            running, waiting, _ = map(int, file.read().split())
    except (OSError, ValueError):
        return None
    return running, waiting


class Throttle:
    def __init__(self) -> None:
        # Compiled kernels read this cell at every call.
        self.limit = ctypes.c_int64(_NO_LIMIT)
        # The system's number for the first worker, which may wait for a core while its caller has one.
        self.worker = ctypes.c_int64(0)
        self.next_look = 0.0
        self._hold, self._held_until = _SHORTEST_HOLD, 0.0
        self._earlier = threading.local()

    def look(self, threads: int) -> None:
        now, shares = time.monotonic(), []
        self.next_look = now + _INTERVAL
        earlier = getattr(self._earlier, "times", {})
        self._earlier.times = {task: scheduler_times(task) for task in {0, self.worker.value}}
        for task, times in self._earlier.times.items():
            if times is not None and earlier.get(task) is not None:
                running, waiting = (new - old for new, old in zip(times, earlier[task]))
                if running + waiting > 1e9 * _INTERVAL / 4:
                    shares.append(waiting / (running + waiting))
        if shares:
            self.adjust(max(shares), threads, now)

    def adjust(self, waiting_share: float, threads: int, now: float) -> None:
        in_use = min(threads, self.limit.value)
        if waiting_share > _MOST_WAITING:
            self.limit.value = max(1, in_use // 2)
            self._held_until, self._hold = now + self._hold, min(2 * self._hold, _LONGEST_HOLD)
        elif in_use == threads:
            self._hold = _SHORTEST_HOLD
        elif now >= self._held_until:
            self.limit.value = _NO_LIMIT  # to find out whether the cores are free again


throttle = Throttle()
