"""The switches between MXNet's legacy shape rules and NumPy's, and environment helpers."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from mxnet.context import gpu_memory_info, num_gpus
from remx.core.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.runtime.state import state

T = TypeVar("T")


def is_np_shape() -> bool:
    """Whether, in this thread, () is the shape of a scalar and 0 the size of an empty axis."""
    return state.mode.np_shape


def set_np_shape(active: bool) -> bool:
    """Turn NumPy's shape rules on or off for this thread; returns the earlier setting."""
    before = state.mode
    state.mode = before._replace(np_shape=bool(active))
    return before.np_shape


class _ShapeRules:
    def __init__(self, active: bool) -> None:
        self._active = active
        self._earlier: list[bool] = []

    def __enter__(self) -> None:
        self._earlier.append(set_np_shape(self._active))

    def __exit__(self, *_: object) -> None:
        set_np_shape(self._earlier.pop())


def np_shape(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A scope with NumPy's shape rules on or off."""
    return _ShapeRules(active)


def use_np_shape(func: Any) -> Any:
    """Decorates a function, or each method and property of a class, to run under `np_shape()`."""
    if inspect.isclass(func):
        for name in dir(func):
            member = inspect.getattr_static(func, name)
            if isinstance(member, property) and member.fget:
                setattr(func, name, member.getter(use_np_shape(member.fget)))
            elif isinstance(member, staticmethod | classmethod):
                setattr(func, name, type(member)(use_np_shape(member.__func__)))
            elif inspect.isfunction(member):
                setattr(func, name, use_np_shape(member))
        return func
    if not callable(func):
        raise MXNetTypeError(f"use_np_shape decorates a function or a class, not {func!r}")

    @functools.wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with np_shape():
            return func(*args, **kwargs)

    return scoped


def is_np_array() -> bool:
    """Whether Gluon makes `mx.np` arrays. It never does: remx does not have them."""
    return False


def _no_np_arrays() -> MXNetError:
    return MXNetError("remx does not have mx.np arrays; mx.np_shape() gives NumPy's shape rules")


class _NumpyArrayScope:
    def __init__(self, is_np_array: bool) -> None:
        self._is_np_array = is_np_array

    def __enter__(self) -> None:
        if self._is_np_array:
            raise _no_np_arrays()

    def __exit__(self, *_: object) -> None:
        return None


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A scope in which Gluon makes classic arrays. Entering one for `mx.np` arrays is an error."""
    return _NumpyArrayScope(active)


def use_np_array(func: Any) -> Any:
    """Marks code that needs `mx.np` arrays. Calling it raises, so its module can still be imported."""

    def refused(*_: Any, **__: Any) -> NoReturn:
        raise _no_np_arrays()

    if not inspect.isclass(func):
        return functools.wraps(func)(refused)
    func.__init__ = refused
    return func


use_np = use_np_array


def set_np(shape: bool = True, array: bool = True) -> None:
    """Choose NumPy's shape rules. `array` must be False."""
    if array and not shape:
        raise MXNetValueError("NumPy-style arrays need NumPy's shape rules")
    if array:
        raise _no_np_arrays()
    set_np_shape(shape)


def reset_np() -> None:
    """Go back to the legacy shape rules."""
    set_np_shape(False)


def set_module(module: str | None) -> Callable[[T], T]:
    """A decorator that makes a function or class report `module` as its home."""

    def relabel(member: T) -> T:
        member.__module__ = module or member.__module__
        return member

    return relabel


def getenv(name: str) -> str | None:
    """An environment variable's value, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or with None remove it."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """Raises MXNetError, as there is no GPU to ask."""
    return gpu_memory_info(gpu_dev_id)


get_gpu_count = num_gpus
