"""Living with OpenMP, on which oneDNN runs and through which other libraries set their limits."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from remx.backends.onednn_library import load_onednn

T = TypeVar("T")

_RUNTIMES = ("libgomp.so.1", "libomp.so", "libomp.so.5", "libiomp5.so", "libomp.dylib")
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
_SOFT_PAUSE = 1
_loaded: dict[str, Any] = {}
_calling_thread = threading.local()


def find_limits() -> list[Callable[[], int]]:
    """Functions that give the calling thread's limit in whatever the program has loaded."""
    if hasattr(os, "RTLD_NOLOAD"):
        for name in set(_RUNTIMES) - set(_loaded):
            with suppress(OSError):  # a PyDLL keeps the GIL, which is quicker
                _loaded[name] = ctypes.PyDLL(name, os.RTLD_NOLOAD)
    # PyTorch may bring its runtime under any name.
    of_torch = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return [x.omp_get_max_threads for x in list(_loaded.values())] + [of_torch] * bool(of_torch)


def allowed_cpus() -> set[int] | None:
    """OpenMP's places, if it binds threads.

    As it loads, it confines the calling thread to the first place, and with it all threads and
    processes that this one starts. That is undone if we are the ones to load it.
    """
    if sys.platform != "linux" or not any(map(os.environ.get, _BINDING_VARIABLES)):
        return None
    before = os.sched_getaffinity(0)
    try:
        runtime = ctypes.CDLL(_RUNTIMES[0])
    except OSError:
        return None
    cpus: set[int] = set()
    for place in range(runtime.omp_get_num_places()):
        numbers = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, numbers)
        cpus.update(numbers)
    if cpus and os.sched_getaffinity(0) != before:
        os.sched_setaffinity(0, cpus)
    return cpus or None


@functools.cache
def _of_onednn() -> Any:
    """None if oneDNN was built on something else."""
    library = load_onednn()
    if sys.platform == "win32":  # where a library does not offer the symbols of those it needs
        is_loaded = ctypes.WinDLL("kernel32").GetModuleHandleW
        names = filter(is_loaded, ("libiomp5md.dll", "libomp.dll", "vcomp140.dll"))
        return next(map(ctypes.CDLL, names), None)
    return library if hasattr(library, "omp_get_max_threads") else None


def team_size() -> int:
    """Within `on_team`, the threads that it provides."""
    return runtime.omp_get_max_threads() if (runtime := _of_onednn()) else 1


def on_team(count: int, function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function whose parallel regions are sure to get `count` threads.

    oneDNN shares out its work when a primitive is made, and skips or waits for the share of any
    thread that it is not granted.
    """
    runtime = _of_onednn()
    if runtime is None:
        return function(*arguments)
    if runtime.omp_in_parallel():
        from concurrent.futures import ThreadPoolExecutor

        # We were called back from another library's region. A new thread is in none.
        with ThreadPoolExecutor(1) as outside:
            return outside.submit(lambda: on_team(count, function, *arguments)).result()
    if count > 1:
        _calling_thread.has_team = True
    # These belong to the calling thread, and other libraries may set them at any time.
    earlier, dynamic = runtime.omp_get_max_threads(), runtime.omp_get_dynamic()
    if earlier == count and not dynamic:
        return function(*arguments)
    try:
        runtime.omp_set_num_threads(count)
        runtime.omp_set_dynamic(0)
        return function(*arguments)
    finally:
        runtime.omp_set_num_threads(earlier)
        runtime.omp_set_dynamic(dynamic)


def most_granted() -> int:
    """The largest team that oneDNN's runtime will ever provide."""
    runtime = _of_onednn()
    if not hasattr(runtime, "omp_get_thread_limit"):  # Microsoft's has no such limits
        return sys.maxsize
    return runtime.omp_get_thread_limit() if runtime.omp_get_max_active_levels() else 1


def release_team() -> None:
    """Ends the threads that oneDNN has left spinning for the calling thread."""
    if vars(_calling_thread).pop("has_team", False):
        with suppress(AttributeError):  # OpenMP before 5.0
            _of_onednn().omp_pause_resource_all(_SOFT_PAUSE)


if hasattr(os, "register_at_fork"):
    # A child would wait forever for threads that it did not inherit.
    os.register_at_fork(before=release_team)
