"""Has packages of the standard library load their modules on use.

MXNet loads `urllib.request` and many others, so programs name them after importing only the package
above them. Loading them all would add a tenth to a short program's time.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

_PACKAGES = ("email", "http", "importlib", "multiprocessing", "urllib", "xml", "xml.parsers")


def _find(package: ModuleType, find_own: Callable[[str], Any] | None, name: str) -> Any:
    if name.isidentifier() and not name.startswith("_"):
        try:
            return importlib.import_module(f"{package.__name__}.{name}")
        except ModuleNotFoundError:
            pass
    if find_own is None:
        raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
    return find_own(name)


for _package in map(importlib.import_module, _PACKAGES):
    _scope = vars(_package)
    _scope["__getattr__"] = functools.partial(_find, _package, _scope.get("__getattr__"))
