"""Checks and spellings that the layers' constructors share."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

from remx.core.errors import SettingError

# One size for all spatial axes, or one for each.
Sizes = int | Sequence[int]


def per_axis(what: str, sizes: Any, rank: int) -> tuple[int, ...]:
    """`sizes` as a tuple of `rank` Python integers."""
    given: tuple[Any, ...] = (sizes,) * rank if isinstance(sizes, Real) else tuple(sizes)
    if len(given) != rank or any(size != int(size) for size in given):
        raise SettingError(f"{what} must be an integer or {rank} of them, not {sizes!r}")
    return tuple(int(size) for size in given)


def checked_layout(layout: str, rank: int) -> str:
    """`layout`, if it names `rank` spatial axes with the channels before or after them."""
    spatial = "DHW"[-rank:]
    if layout not in (f"NC{spatial}", f"N{spatial}C"):
        raise SettingError(f"layout must be 'NC{spatial}' or 'N{spatial}C', not {layout!r}")
    return layout


def describe(layer: object, *parts: object, **settings: object) -> str:
    """`Layer(part, ..., key=value, ...)`."""
    words: Iterable[object] = (*parts, *(f"{key}={value}" for key, value in settings.items()))
    return f"{type(layer).__name__}({', '.join(map(str, words))})"
