"""The object of a class that each thread is using, which `with` blocks replace for a while."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Current(threading.local, Generic[T]):
    """Each thread starts with a `default()` of its own."""

    def __init__(self, default: Callable[[], T]) -> None:
        self.value = default()
        self._outer: list[T] = []

    def enter(self, value: T) -> None:
        self._outer.append(self.value)
        self.value = value

    def leave(self) -> None:
        self.value = self._outer.pop()


class HasCurrent(type):
    """The metaclass of a class that keeps a Current in `_current`."""

    _current: Current[Any]

    @property
    def current(cls) -> Any:
        """The one that this thread is using."""
        return cls._current.value

    @current.setter
    def current(cls, value: Any) -> None:
        cls._current.value = value
