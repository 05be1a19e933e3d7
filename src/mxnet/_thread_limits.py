"""Shows remx's threads to threadpoolctl, whenever a program imports that."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import remx


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class Controller(threadpoolctl.LibController):
        user_api, internal_api = "openmp", "remx"
        # It finds a pool by a loaded library. We have none of our own, and always have NumPy's.
        filename_prefixes = ("_multiarray_umath",)

        def get_num_threads(self) -> int:
            return _thread_control().thread_count()

        def set_num_threads(self, num_threads: int) -> None:
            _thread_control().limit_threads(num_threads)

        def get_version(self) -> str:
            return remx.__version__

    threadpoolctl.register(Controller)


def _thread_control() -> Any:
    from remx.runtime import thread_control

    return thread_control


class _Finder:
    """Importing threadpoolctl ourselves would slow down every program's start."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "threadpoolctl" else None
        loader: Any = spec and spec.loader
        if not hasattr(loader, "path"):  # a loader without one serves other modules too
            return None
        execute = loader.exec_module

        def execute_and_register(module: Any) -> None:
            execute(module)
            _register(module)

        loader.exec_module = execute_and_register
        return spec


if "threadpoolctl" in sys.modules:
    _register(sys.modules["threadpoolctl"])
else:
    sys.meta_path.insert(0, _Finder)
