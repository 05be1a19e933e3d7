"""The system's routines with which a thread keeps another that it wakes off its own core.

In a virtual machine, Linux takes an idle core for one that the host has taken away. It then queues the
sleeper behind its waker, and the two share a core for tens of milliseconds.
"""

import ctypes
import os
import sys
from pathlib import Path

_NAMES = {
    "current_cpu": "sched_getcpu",
    "current_thread": "pthread_self",
    "current_task": "gettid",
    "get_cpus": "pthread_getaffinity_np",
    "set_cpus": "pthread_setaffinity_np",
}


def routines() -> dict[str, int]:
    """Their addresses, by the pool's names for them. It is empty where they are not to be used."""
    if sys.platform != "linux" or _is_filtered_service():
        return {}
    library = ctypes.CDLL(None)
    if not all(hasattr(library, name) for name in _NAMES.values()):
        return {}
    return {x: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for x, name in _NAMES.items()}


def _is_filtered_service() -> bool:
    """systemd's SystemCallFilter=~@resources kills a process that sets an affinity."""
    if "INVOCATION_ID" not in os.environ:
        return False
    try:
        return "Seccomp:\t0" not in Path("/proc/self/status").read_text("latin-1")
    except OSError:
        return True
