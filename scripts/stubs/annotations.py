"""Spells annotations in the names of `kinds.pyi`, the same on every Python and NumPy."""

import collections.abc
import inspect
import types
import typing
from typing import Annotated, Any, Literal

import numpy as np

import mxnet as mx

_PLAIN: dict[Any, str] = {
    None: "None",
    type(None): "None",
    str: "str",
    mx.nd.NDArray: "NDArray",
    mx.sym.Symbol: "Symbol",
    mx.np.ndarray: "ndarray",
    mx.Context: "Context",
}
# Parameters also take NumPy's scalars, and a number in place of a tuple of one.
_ACCEPTED: dict[Any, str] = {
    bool: "Bool",
    int: "Int",
    float: "Float",
    tuple[int, ...]: "Ints",
    tuple[float, ...]: "Floats",
    tuple[int | None, ...]: "Bounds",
}
# Through `builtins`, since `mx.np` has a `bool` of its own.
_RETURNED: dict[Any, str] = {bool: "builtins.bool", int: "int", float: "float"}
_CONTAINERS = {list: "list", tuple: "tuple", collections.abc.Sequence: "Sequence"}


def spelt(annotation: Any, returned: bool = False) -> str:
    """Whatever has no spelling here is Any."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return f"Literal[{', '.join(map(literal, arguments))}]"
    if origin is Annotated:
        return spelt(arguments[0], returned)
    if origin in (typing.Union, types.UnionType):
        parts = [spelt(argument, returned) for argument in arguments]
        return "Any" if "Any" in parts else " | ".join(parts)
    if known := (_RETURNED if returned else _ACCEPTED).get(annotation) or _PLAIN.get(annotation):
        return known
    if np.dtype in (origin, annotation) and not returned:
        return "DType"
    if origin in _CONTAINERS and returned:
        parts = ["..." if x is Ellipsis else spelt(x, returned) for x in arguments]
        return f"{_CONTAINERS[origin]}[{', '.join(parts)}]"
    return "Any"


def literal(value: Any) -> str:
    """A default value, or `...` if it is not a simple one."""
    if isinstance(value, str):
        return f'"{value}"' if value.isprintable() and not {'"', "\\"} & set(value) else "..."
    if value is None or type(value) in (bool, int) or (type(value) is float and np.isfinite(value)):
        return repr(value)
    return "..."


def summary(function: Any) -> str:
    """The first paragraph of the docstring, as a string literal on one line."""
    text = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
    text = text.replace("\\", "\\\\").replace('"', "'")
    return f'"""{text}"""' if text else "..."
