"""Iterators' options, which arrive as Python values or as the strings that MXNet accepts."""

import dataclasses
import difflib
import operator
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from remx.core.errors import MXNetError
from remx.core.notices import warn_once


def _words(value: Any) -> list[Any]:
    return re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else list(np.ravel(value))


def _integer(value: Any) -> int:
    if isinstance(value, str):
        return int(value)
    return int(value) if float(value).is_integer() else operator.index(value)


def _flag(value: Any) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]


_PARSERS: dict[Any, Callable[[Any], Any]] = {
    int: _integer,
    int | None: _integer,
    float: float,
    float | None: float,
    bool: _flag,
    str: os.fspath,
    tuple[int, ...]: lambda value: tuple(map(_integer, _words(value))),
    tuple[float, ...]: lambda value: tuple(map(float, _words(value))),
}


def parse_option(name: str, kind: Any, value: Any) -> Any:
    try:
        return _PARSERS[kind](value)
    except (KeyError, TypeError, ValueError):
        spelt = kind.__name__ if type(kind) is type else kind
        raise MXNetError(f"{name} must be of the type {spelt}, not {value!r}") from None


def shared_out(owner: str, options: Mapping[str, Any], *groups: Any) -> list[Any]:
    """An instance of each dataclass, from the options that are its fields. None is the default.

    Programs give every kind of iterator the same options, so an unknown one is no error.
    """
    known = [field.name for group in groups for field in dataclasses.fields(group)]
    for name in sorted(options.keys() - known):
        advice = "".join(f"; did you mean {x}?" for x in difflib.get_close_matches(name, known, 1))
        warn_once(f"{owner} does not take {name}, which has no effect{advice}")
    given = {k: v for k, v in options.items() if v is not None and str(v) != "None"}
    instances = []
    for group in groups:
        fields = dataclasses.fields(group)
        for field in fields:
            if field.default is dataclasses.MISSING and field.name not in given:
                raise MXNetError(f"{owner} needs {field.name}")
        kinds = {field.name: field.type for field in fields if field.name in given}
        instances.append(group(**{x: parse_option(x, kind, given[x]) for x, kind in kinds.items()}))
    return instances


def require(condition: Any, message: str) -> None:
    if not condition:
        raise MXNetError(message)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batching:
    """What all iterators over binary files take."""

    batch_size: int
    shuffle: bool = False
    seed: int = 0
    num_parts: int = 1
    part_index: int = 0
    data_name: str = "data"
    label_name: str = "softmax_label"
    # Hints, which change no value.
    prefetch_buffer: int = 4
    ctx: str = "gpu"
    device_id: int = 0
    verbose: bool = True

    def __post_init__(self) -> None:
        require(self.batch_size > 0, f"batch_size must be positive, not {self.batch_size}")
        part = f"part_index {self.part_index} among num_parts={self.num_parts}"
        require(0 <= self.part_index < self.num_parts, f"there is no {part}")
