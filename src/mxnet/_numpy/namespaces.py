"""Publishes the families of functions in the modules that users import."""

import functools
from collections.abc import Callable
from typing import Any

from mxnet._numpy.dispatch import building
from mxnet._numpy.families import functions_of
from mxnet._numpy.symbol import _Symbol


def _for_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    """Even without an input to tell by, the function then adds to a graph. `name` names its node."""

    @functools.wraps(function)
    def symbolic(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        before, building.graph = building.graph, True
        try:
            result = function(*args, **kwargs)
        finally:
            building.graph = before
        first = result[0] if isinstance(result, list | tuple) and result else result
        if name is not None and isinstance(first, _Symbol) and not any(first is x for x in args):
            first._rename(name)
        return result

    return symbolic


def publish(
    module: dict[str, Any], *groups: str, symbolic: bool = False
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module, given by its `globals()`.

    The first group that has a name wins. The module's own `__all__` is extended.
    """
    own = module.pop("__all__", [])

    def names() -> set[str]:
        return {name for group in groups for name in functions_of(group)}

    def find(name: str) -> Any:
        if name == "__all__":
            return sorted({*own, *names()})
        for group in () if name.startswith("__") else groups:
            if name in functions_of(group):
                found = functions_of(group)[name]
                return module.setdefault(name, _for_symbols(found) if symbolic else found)
        raise AttributeError(f"remx does not have {module['__name__']}.{name}")

    return find, lambda: sorted({*module, *names()})
