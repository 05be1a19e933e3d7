"""Attributes that are given to every symbol created in a `with` block."""

from collections.abc import Mapping
from typing import Any, ClassVar

from mxnet._scoping import Current, HasCurrent


class AttrScope(metaclass=HasCurrent):
    """`with AttrScope(ctx_group="a"):` marks the symbols that the thread creates. Scopes nest."""

    _current: ClassVar[Current["AttrScope"]]

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"AttrScope: {key} must be a string, not {value!r}")
        self._own = self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """A new dict of the scope's attributes, overridden by those in `attr`."""
        return {**self._attr, **attr} if attr else dict(self._attr)

    def __enter__(self) -> "AttrScope":
        self._attr = AttrScope._current.value.get(self._own)
        AttrScope._current.enter(self)
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        AttrScope._current.leave()


AttrScope._current = Current(AttrScope)
