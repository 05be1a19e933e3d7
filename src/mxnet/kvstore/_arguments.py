"""Pairs a call's keys with its arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.ndarray import NDArray
from remx.core.errors import MXNetTypeError, MXNetValueError

Key = int | str
Keys = Key | Sequence[Key]
# One array, one for each context, or either of those for each of several keys.
Arrays = Any


def as_key(key: Any) -> Key:
    if not isinstance(key, int | np.integer | str):
        raise MXNetTypeError(f"a store's key is an int or a str, not {key!r}")
    return key if isinstance(key, str) else int(key)


def listed(arrays: Arrays, role: str) -> list[NDArray]:
    found = list(arrays) if isinstance(arrays, list | tuple) else [arrays]
    for array in found:
        if not isinstance(array, NDArray):
            raise MXNetTypeError(f"{role} must hold NDArrays, not {type(array).__name__}")
    if not found:
        raise MXNetValueError(f"{role} holds no array")
    return found


def by_key(keys: Keys, arrays: Arrays, role: str) -> dict[Key, list[NDArray]]:
    """Each key's arrays. A key that is repeated gets those of all its places."""
    if not isinstance(keys, list | tuple):
        return {as_key(keys): listed(arrays, role)}
    if not isinstance(arrays, list | tuple) or len(arrays) != len(keys):
        raise MXNetValueError(f"{role} must be a list with an entry for each of {len(keys)} keys")
    groups: dict[Key, list[NDArray]] = {}
    for key, entry in zip(keys, arrays):
        groups.setdefault(as_key(key), []).extend(listed(entry, role))
    return groups
