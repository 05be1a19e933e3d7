"""Nested lists of arrays, as a flat list and a format from which to rebuild them.

In a format, 0 is one array, -1 is None, n > 0 is a symbol with n outputs, and a list is a list.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

Format = Any
ONE, NONE = 0, -1


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Format]:
    """The leaves, None included, and their format. `inout_str` is what an error calls them."""
    leaves: list[Any] = []
    return leaves, _describe(args, leaves, inout_str)


def _describe(item: Any, leaves: list[Any], role: str) -> Format:
    if isinstance(item, (list, tuple)):
        return [_describe(part, leaves, role) for part in item]
    leaves.append(item)
    if isinstance(item, NDArray):
        return ONE
    if item is None:
        return NONE
    if isinstance(item, Symbol):
        count = len(item.list_outputs())
        return ONE if count == 1 else count
    raise ValueError(
        f"a hybridized block's {role} must be arrays, symbols, None or lists of them, "
        f"not {item!r} of type {type(item).__name__}"
    )


def _regroup(args: Iterable[Any], fmt: Format) -> Any:
    """The inverse of `_flatten`. The format alone says where None goes."""
    return _rebuild((leaf for leaf in args if leaf is not None), fmt)


def _rebuild(leaves: Iterator[Any], fmt: Format) -> Any:
    if isinstance(fmt, list):
        return [_rebuild(leaves, part) for part in fmt]
    if fmt == NONE:
        return None
    return next(leaves) if fmt == ONE else list(islice(leaves, fmt))


def count_arrays(fmt: Format) -> int:
    if isinstance(fmt, list):
        return sum(map(count_arrays, fmt))
    return 0 if fmt == NONE else max(fmt, 1)


def same_arguments(first: list[Format], second: list[Format]) -> bool:
    """Whether two argument lists have one structure, taking omitted arguments as None."""
    return first + [NONE] * len(second) == second + [NONE] * len(first)


def is_numpy(tensor: Any) -> bool:
    """Whether an array or a symbol is one of `mx.np`."""
    return tensor._placement.numpy if isinstance(tensor, NDArray) else tensor._is_numpy


def are_numpy(outputs: Iterable[Any], owner: str) -> bool:
    """The same for a block's outputs, which must agree."""
    kinds = set(map(is_numpy, tensors_in(outputs)))
    if len(kinds) > 1:
        raise TypeError(
            f"{owner} returned both mx.np and classic arrays; convert some with as_np_ndarray()"
        )
    return True in kinds


def tensors_in(items: Iterable[Any]) -> Iterator[Any]:
    """The arrays and symbols among arguments, which may also hold anything else."""
    for item in items:
        if isinstance(item, (NDArray, Symbol)):
            yield item
        elif isinstance(item, (list, tuple)):
            yield from tensors_in(item)
