"""Lets the subclasses of a base class be created from a name, a dict or JSON text."""

import json
import warnings
from collections.abc import Callable
from typing import Any

_classes: dict[type, dict[str, type]] = {}


def get_registry(base_class: type) -> dict[str, type]:
    """A copy of the table of `base_class`'s registered subclasses, by lower-case name."""
    return dict(_classes.get(base_class, {}))


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A decorator `register(klass, name=None)`. `nickname` is what messages call such a class."""
    table = _classes.setdefault(base_class, {})

    def register(klass: type, name: str | None = None) -> type:
        """Make a class available to `create`, under its own name unless another is given."""
        if not issubclass(klass, base_class):
            raise AssertionError(f"{klass.__name__} is not a subclass of {base_class.__name__}")
        key = (name or klass.__name__).lower()
        if key in table:
            warnings.warn(f"{klass} replaces {table[key]} as the {nickname} {key!r}", stacklevel=2)
        table[key] = klass
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A function `alias(*names)` that gives a decorator registering a class under those names."""
    register = get_register_func(base_class, nickname)

    def alias(*aliases: str) -> Callable[[type], type]:
        """A decorator that registers a class under each of these names."""

        def decorate(klass: type) -> type:
            for name in aliases:
                register(klass, name)
            return klass

        return decorate

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A function that makes an instance from a description of it."""
    table = _classes.setdefault(base_class, {})

    def create(*args: Any, **kwargs: Any) -> Any:
        """An instance, given a name with arguments, a dict of both, their JSON, or the instance."""
        if not args and nickname not in kwargs:
            raise TypeError(f"say which {nickname} to create")
        wanted, *rest = args or (kwargs.pop(nickname),)
        if isinstance(wanted, str) and not wanted.startswith(("[", "{")):
            if wanted.lower() not in table:
                known = ", ".join(sorted(table))
                raise AssertionError(
                    f"no {nickname} is registered as {wanted!r}; there are {known}"
                )
            return table[wanted.lower()](*rest, **kwargs)
        if not isinstance(wanted, (base_class, dict, str)):
            raise AssertionError(f"cannot create a {nickname} from {wanted!r}")
        if rest or kwargs:
            raise AssertionError(f"{wanted!r} is a whole {nickname}, and takes no more arguments")
        if isinstance(wanted, base_class):
            return wanted
        description: Any = json.loads(wanted) if isinstance(wanted, str) else wanted
        if isinstance(description, dict):
            return create(**description)
        name, arguments = description
        return create(name, **arguments)

    return create
