"""Prints what the public modules of Apache MXNet offer, as JSON. MXNet's own interpreter runs it."""

import contextlib
import importlib
import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


def public_modules(package: ModuleType) -> Iterator[ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_") and found.name != "setup":  # importing that one runs it
            try:
                module = importlib.import_module(f"{package.__name__}.{found.name}")
            except ImportError:  # the shared library, or a module that needs another package
                continue
            yield from public_modules(module)


def origin(value: Any) -> str | None:
    """The path under which a module, class or function was defined."""
    if inspect.ismodule(value):
        return value.__name__
    if inspect.isclass(value) or inspect.isroutine(value):
        home = re.sub(r"^ndarray\b", "mxnet.ndarray", value.__module__ or "")  # as operators say
        return f"{home}.{value.__name__}"
    return None


def members(kind: type) -> list[str]:
    bases = [base for base in kind.__mro__ if base.__module__.startswith("mxnet")]
    return sorted({name for base in bases for name in vars(base) if not name.startswith("_")})


def described(module: ModuleType) -> dict[str, Any]:
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    return {
        "origins": {name: origin(value) for name, value in public.items()},
        "star": [name for name in getattr(module, "__all__", public) if name in vars(module)],
        "members": {
            name: members(value)
            for name, value in public.items()
            if inspect.isclass(value) and value.__module__ == module.__name__
        },
    }


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        modules = list(public_modules(importlib.import_module("mxnet")))
    print(json.dumps({module.__name__: described(module) for module in modules}))
