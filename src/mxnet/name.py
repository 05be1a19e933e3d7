"""Automatic names for symbols."""

from typing import Any, ClassVar, TypeVar

from mxnet._scoping import Current, HasCurrent

M = TypeVar("M", bound="NameManager")


class NameManager(metaclass=HasCurrent):
    """Numbers unnamed symbols by kind. In a `with` block it names all that the thread creates."""

    _current: ClassVar[Current["NameManager"]]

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
        NameManager._current.enter(self)
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        NameManager._current.leave()


class Prefix(NameManager):
    """A NameManager that starts every operator's name, given or automatic, with `prefix`."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


NameManager._current = Current(NameManager)
