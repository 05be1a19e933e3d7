"""Names a kernel without writing it: by its key, and by all the source that could write it."""

import dataclasses
import functools
import hashlib
import os
import sys
from collections.abc import Hashable
from types import FunctionType
from typing import Any

import llvmlite
import numpy as np

import remx
from remx.backends.target import target
from remx.graph.op import Op, registry

# File systems may round a change's time down by this much.
_COARSEST_CLOCK = 2.0


class _ForeignError(Exception):
    """Part of a key may mean something else in another process."""


def signature_of(key: Hashable) -> str | None:
    """Equal in two processes only if both would write the same kernel. None if that is unknown."""
    # Caches reach a kernel only through its key and its arguments.
    source, processor = _own_source(), target()._replace(l1=0, l2=0, l3=0)
    try:
        parts = source, sys.version, np.__version__, llvmlite.__version__, processor, _spelt(key)
    except _ForeignError:
        return None
    return source and hashlib.sha256(repr(parts).encode()).hexdigest()


def _spelt(item: Any) -> Any:
    kind = type(item)
    if item is None or kind in (bool, int, float, str) or isinstance(item, np.dtype | np.generic):
        return repr(item)
    if isinstance(item, tuple):
        return [None if kind is tuple else _path_of(kind), *map(_spelt, item)]
    if isinstance(item, type | FunctionType):
        return _path_of(item)
    if isinstance(item, Op):
        return _spelt((item.key, item.scalars))
    if dataclasses.is_dataclass(item):
        return _spelt((kind, *vars(item).items()))
    raise _ForeignError


def _path_of(item: Any) -> str:
    """Only for what remx's own source defines, and gives a name that nothing else has."""
    module, name = item.__module__, item.__name__
    homes = module, getattr(getattr(item, "formula", item), "__module__", None)
    is_named = item in (getattr(sys.modules.get(module), name, None), registry.get(name))
    if not is_named or not all(str(home).startswith("remx.") for home in homes):
        raise _ForeignError
    return f"{module}.{name}"


@functools.cache
def _own_source() -> str | None:
    return digest_of_source(remx.__path__[0], remx.IMPORTED_AT - _COARSEST_CLOCK)


def digest_of_source(package: str, unchanged_since: float) -> str | None:
    """None if there is no source, or if it may not be what was imported."""
    digests = []
    try:
        for folder, below, names in os.walk(package):
            below[:] = sorted(set(below) - {"__pycache__"})
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digests.append(name + hashlib.sha256(file.read()).hexdigest())
                    status = os.fstat(file.fileno())
                if max(status.st_mtime, status.st_ctime) >= unchanged_since:
                    return None
    except OSError:
        return None
    return hashlib.sha256(repr(digests).encode()).hexdigest() if digests else None
