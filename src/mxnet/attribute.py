"""Attributes that are given to every symbol created in a `with` block."""

import threading
from collections.abc import Mapping
from typing import Any, ClassVar


class _Current(threading.local):
    def __init__(self) -> None:
        self.value = AttrScope()
        self.outer: list[AttrScope] = []


class _HasCurrent(type):
    _current: _Current

    @property
    def current(cls) -> "AttrScope":
        """The scope that this thread is in."""
        return cls._current.value

    @current.setter
    def current(cls, scope: "AttrScope") -> None:
        cls._current.value = scope


class AttrScope(metaclass=_HasCurrent):
    """`with AttrScope(ctx_group="a"):` marks the symbols that the thread creates. Scopes nest."""

    _current: ClassVar[_Current]

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"AttrScope: {key} must be a string, not {value!r}")
        self._own = self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """A new dict of the scope's attributes, overridden by those in `attr`."""
        return {**self._attr, **attr} if attr else dict(self._attr)

    def __enter__(self) -> "AttrScope":
        current = AttrScope._current
        self._attr = current.value.get(self._own)
        current.outer.append(current.value)
        current.value = self
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        current = AttrScope._current
        current.value = current.outer.pop()


AttrScope._current = _Current()
