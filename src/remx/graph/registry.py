"""The operators by name. The rarer families are imported when a name is first missed."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from typing import TypeVar

from remx.core import forking
from remx.core.collector import loading_modules

T = TypeVar("T")


class Registry(Mapping[str, T]):
    def __init__(self) -> None:
        self._defined: dict[str, T] = {}
        # The packages whose modules define more.
        self.postponed: list[str] = []

    def define(self, name: str, definition: T) -> None:
        if name in self._defined:
            raise TypeError(f"the operator {name} is defined twice")
        self._defined[name] = definition

    def _complete(self) -> dict[str, T]:
        if self.postponed:
            # A child would wait forever for a module that another thread was importing.
            with forking.loading, loading_modules():
                import_modules_of(self.postponed)
                self.postponed = []
        return self._defined

    def __getitem__(self, name: str) -> T:
        return self._defined.get(name) or self._complete()[name]

    def __iter__(self) -> Iterator[str]:
        # Sorted, or the order would depend on what the program has imported.
        return iter(sorted(self._complete()))

    def __len__(self) -> int:
        return len(self._complete())


def import_modules_of(packages: list[str]) -> None:
    for package in packages:
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")
