"""Finds a package's modules by name, so that adding one touches no list."""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

NUMPY_MODULES = {
    **dict.fromkeys(("np", "numpy"), "numpy"),
    **dict.fromkeys(("npx", "numpy_extension"), "numpy_extension"),
}


def submodule(parent: str, name: str) -> Any:
    """One that programs which do not use it never load, such as `F.contrib` or `F.np`."""
    return importlib.import_module(f"{parent}.{NUMPY_MODULES.get(name, name)}")


def public_names(module: ModuleType) -> list[str]:
    """What a module without an `__all__` offers, apart from the modules within it."""
    return [
        name
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__name__", "") != f"{module.__name__}.{name}"
    ]


def load_on_use(
    package: dict[str, Any], **aliases: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package, given by its `globals()`.

    An alias stands for a module of the package, or for a "module.member".
    """

    def names() -> list[str]:
        found = pkgutil.iter_modules(package["__path__"])
        return [module.name for module in found if not module.name.startswith("_")]

    def find(name: str) -> Any:
        if name == "__all__":
            return names()
        name, _, member = aliases.get(name, name).partition(".")
        if name not in names():
            raise AttributeError(f"remx does not have {package['__name__']}.{name}")
        module = importlib.import_module(f"{package['__name__']}.{name}")
        return package.setdefault(member, getattr(module, member)) if member else module

    return find, lambda: sorted({*package, *package.get("__all__", ()), *names()})


def include_topics(module: dict[str, Any]) -> None:
    """Gives `x.contrib`, by its `globals()`, the public names of every `x.contrib_<topic>`."""
    parent, _, own = module["__name__"].rpartition(".")
    for sibling in pkgutil.iter_modules(importlib.import_module(parent).__path__):
        if sibling.name.startswith(f"{own}_"):
            topic = importlib.import_module(f"{parent}.{sibling.name}")
            module.update({name: getattr(topic, name) for name in topic.__all__})
            module.setdefault("__all__", []).extend(topic.__all__)
