"""Has modules offer the names that MXNet's have only because they import them.

Programs rely on those: `from mxnet.contrib.quantization import *` gives them `cpu`. The names are
kept in one table and found on use, so that they cost no import and make no import circle.
"""

import functools
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from mxnet._reexports.tables import HOMES, NAMED, STARRED
from mxnet._submodules import public_names
from remx.core.collector import loading_modules

# For each package that is loading, the modules that are to get their names when it is done.
_loading: dict[str, list[ModuleType]] = {}


def _entries(text: str) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in text.split())


def _path_of(name: str) -> str:
    home, entries = next((k, e) for k, text in HOMES.items() if name in (e := _entries(text)))
    return f"{home}.{entries[name] or name}".removeprefix(".")


def _add_names(module: ModuleType) -> None:
    key = module.__name__.removeprefix("mxnet.")
    starred = _entries(STARRED.get(key, ""))
    extra = starred | _entries(NAMED.get(key, ""))
    scope = vars(module)
    find_own = scope.get("__getattr__")

    def find(name: str) -> Any:
        try:
            if find_own is None:
                raise AttributeError(f"remx does not have {module.__name__}.{name}")
            return find_own(name)
        except AttributeError:
            if name not in extra:
                raise
        return scope.setdefault(name, pkgutil.resolve_name(extra[name] or _path_of(name)))

    if starred or "__path__" in scope:
        own = getattr(module, "__all__", public_names(module))
        scope["__all__"] = list(dict.fromkeys([*own, *starred]))
    scope["__getattr__"] = find


def _load(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    """A package's modules wait for it, so that its own star imports take only their API."""
    loaded = _loading[module.__name__] = [module]
    try:
        with loading_modules():
            execute(module)
    finally:
        _loading.pop(module.__name__, None)
    package = module.__name__.rpartition(".")[0]
    if package in _loading:
        _loading[package] += loaded
    else:
        for each in loaded:
            _add_names(each)


class _Finder:
    """The modules in the tables load as usual, and then get their names."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        package, _, key = name.partition(".")
        if package != "mxnet" or not (key in STARRED or key in NAMED):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None:
            loader: Any = spec.loader
            loader.exec_module = functools.partial(_load, loader.exec_module)
        return spec


sys.meta_path.insert(0, _Finder)
