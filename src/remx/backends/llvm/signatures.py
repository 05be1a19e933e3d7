"""Names a kernel without writing it: by its key, and by all the source that could write it."""

import dataclasses
import functools
import hashlib
import os
import sys
from collections.abc import Hashable
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numpy as np

import remx
from remx.backends.llvm import disk_cache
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
    is_named = item is getattr(sys.modules.get(module), name, None) or item is registry.get(name)
    if not is_named or not all(str(home).startswith("remx.") for home in homes):
        raise _ForeignError
    return f"{module}.{name}"


def _own_source() -> str | None:
    return _source_with(len(sys.modules))


@functools.lru_cache(1)
def _source_with(modules: int) -> str | None:
    """It is looked at again after each import, which may have read a changed file."""
    return digest_of_source(remx.__path__[0], remx.IMPORTED_AT - _COARSEST_CLOCK)


def digest_of_source(package: str, unchanged_since: float) -> str | None:
    """None if there is no source, or if it may not be what was imported."""
    try:
        stamps = _stamps(package)
        if not stamps or max([max(stamp[-2:]) for stamp in stamps]) >= unchanged_since:
            return None
        # The same files need not be read again.
        key = hashlib.sha256(repr(stamps).encode()).hexdigest()
        if known := disk_cache.load(key):
            return known.decode()
        files = [(path.removeprefix(package), Path(path).read_bytes()) for path, *_ in stamps]
        if _stamps(package) != stamps:
            return None
    except OSError:
        return None
    digests = [(name, hashlib.sha256(text).digest()) for name, text in files]
    digest = hashlib.sha256(repr(digests).encode()).hexdigest()
    disk_cache.store(key, digest.encode())
    return digest


def _stamps(folder: str) -> list[tuple[Any, ...]]:
    """The path, the size, the inode and the two times of change of each source file."""
    stamps: list[tuple[Any, ...]] = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            x = entry.stat()
            stamps.append((entry.path, x.st_size, x.st_ino, x.st_mtime, x.st_ctime))
        elif entry.name != "__pycache__" and entry.is_dir():
            stamps += _stamps(entry.path)
    return stamps
