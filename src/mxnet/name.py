"""Automatic names for symbols."""

import threading
from typing import Any, ClassVar, TypeVar

M = TypeVar("M", bound="NameManager")


class _Current(threading.local):
    def __init__(self) -> None:
        self.value = NameManager()
        self.outer: list[NameManager] = []


class _HasCurrent(type):
    _current: _Current

    @property
    def current(cls) -> "NameManager":
        """The manager that names this thread's new symbols."""
        return cls._current.value

    @current.setter
    def current(cls, manager: "NameManager") -> None:
        cls._current.value = manager


class NameManager(metaclass=_HasCurrent):
    """Numbers unnamed symbols by kind. In a `with` block it names all that the thread creates."""

    _current: ClassVar[_Current]

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, or else `hint` with its next number."""
        if name:
            return name
        number = self._counter.get(hint, 0)
        self._counter[hint] = number + 1
        return f"{hint}{number}"

    def __enter__(self: M) -> M:
        current = NameManager._current
        current.outer.append(current.value)
        current.value = self
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        current = NameManager._current
        current.value = current.outer.pop()


class Prefix(NameManager):
    """A NameManager that starts every operator's name, given or automatic, with `prefix`."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


NameManager._current = _Current()
