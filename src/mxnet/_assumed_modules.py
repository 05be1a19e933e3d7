"""Offers the standard submodules that MXNet loads. Programs name them and import only their package.

They load on first use, since together they would treble the time of `import mxnet`.
"""

import importlib
from functools import partial
from types import ModuleType

_SUBMODULES = {
    "email": "errors header message parser utils",
    "html": "entities",
    "http": "client cookiejar cookies",
    "importlib": "abc metadata resources",
    "multiprocessing": "connection pool queues util",
    "urllib": "error parse request response",
    "xml.parsers": "expat",
}


def _submodule(package: str, name: str) -> ModuleType:
    if name not in _SUBMODULES[package].split():
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")


for _package in _SUBMODULES:
    vars(importlib.import_module(_package)).setdefault("__getattr__", partial(_submodule, _package))
