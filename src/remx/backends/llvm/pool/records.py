"""The memory that the pool's threads share, as Python and compiled code both see it."""

import ctypes
from typing import Any

from remx.backends.threads import MOST_THREADS

# A worker's place is ABSENT until its thread has been started.
ABSENT, FREE, CLAIMED = range(3)
IDLE, POSTED, RUNNING = range(3)
# Of a cpu_set_t. On a machine that needs more, asking for an affinity fails, which does no harm.
CPU_SET_WORDS = 16


def _lines(*groups: str) -> list[tuple[str, Any]]:
    """Words that different threads write lie 128 bytes apart, on different cache lines."""
    fields: list[tuple[str, Any]] = []
    for number, names in enumerate(map(str.split, groups)):
        fields += [(name, ctypes.c_int64) for name in names]
        fields.append((f"_gap{number}", ctypes.c_int64 * (16 - len(names))))
    return fields


class Seat(ctypes.Structure):
    """One thread's place in a team. It sleeps by acquiring `lock`, which whoever wakes it releases."""

    _fields_ = [
        *_lines(
            "job body words thread threads leader float_mode",
            "asleep lock pool is_alive handle is_steered task",
            "claim",
            "misses",
            # The team's barrier, in its leader's seat.
            "arrivals",
            "generation",
        ),
        # Where the thread may run, and where it may be woken.
        ("cpus", ctypes.c_int64 * CPU_SET_WORDS),
        ("other_cpus", ctypes.c_int64 * CPU_SET_WORDS),
    ]


class Worker(ctypes.Structure):
    """A team is a run of workers. Their caller leads it, from the spare seat of the first."""

    _fields_ = [("own", Seat), ("spare", Seat)]


class Pool(ctypes.Structure):
    _fields_ = [
        *_lines(
            # Kernels know the places of the first two.
            "fork barrier serve dismiss acquire release size throttle spins",
            "current_cpu current_thread current_task get_cpus set_cpus",
            "callers",
        ),
        ("workers", Worker * (MOST_THREADS - 1)),
    ]
