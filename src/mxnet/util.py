"""The switches between MXNet's legacy shape rules and NumPy's, and environment helpers."""

import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from mxnet.context import gpu_memory_info, num_gpus
from remx.core.errors import MXNetTypeError, MXNetValueError
from remx.runtime.state import state

T = TypeVar("T")
_ALL_THREADS = 2


def is_np_shape() -> bool:
    """Whether, in this thread, () is the shape of a scalar and 0 the size of an empty axis."""
    return state.mode.np_shape


def set_np_shape(active: int) -> bool:
    """Turn NumPy's shape rules on or off for this thread; returns the earlier setting.

    2 also turns them on for the threads that have not chosen, and 0 undoes that.
    """
    before = state.mode
    if not isinstance(active, bool):
        type(state).mode = type(state).mode._replace(np_shape=active == _ALL_THREADS)
    state.mode = before._replace(np_shape=bool(active))
    return before.np_shape


class _Arrays(threading.local):
    numpy = False


_arrays = _Arrays()


def is_np_array() -> bool:
    """Whether, in this thread, Gluon makes `mx.np` arrays: parameters, batches and states."""
    return _arrays.numpy


def _as_chosen(value: Any) -> Any:
    """A dense array or a symbol, as one of `mx.np` if this thread has chosen those."""
    is_wanted = _arrays.numpy and getattr(value, "stype", "default") == "default"
    return value.as_np_ndarray() if is_wanted else value


def _set_np_array(active: bool) -> bool:
    before, _arrays.numpy = _arrays.numpy, bool(active)
    return before


class _Scope:
    def __init__(self, switch: Callable[[bool], bool], active: bool) -> None:
        self._switch, self._active = switch, bool(active)
        self._earlier: list[bool] = []

    def __enter__(self) -> None:
        self._earlier.append(self._switch(self._active))

    def __exit__(self, *_: object) -> None:
        self._switch(self._earlier.pop())


class _NumpyArrayScope(_Scope):
    def __init__(self, is_np_array: bool) -> None:
        super().__init__(_set_np_array, is_np_array)


def np_shape(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A scope with NumPy's shape rules on or off."""
    return _Scope(set_np_shape, active)


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A scope in which Gluon makes `mx.np` arrays, or classic ones."""
    return _NumpyArrayScope(active)


def _scoped(func: Any, scope: Callable[[], contextlib.AbstractContextManager[None]]) -> Any:
    if inspect.isclass(func):
        for name in dir(func):
            member = inspect.getattr_static(func, name)
            if isinstance(member, property) and member.fget:
                setattr(func, name, member.getter(_scoped(member.fget, scope)))
            elif isinstance(member, staticmethod | classmethod):
                setattr(func, name, type(member)(_scoped(member.__func__, scope)))
            elif inspect.isfunction(member):
                setattr(func, name, _scoped(member, scope))
        return func
    if not callable(func):
        raise MXNetTypeError(f"only a function or a class can be decorated, not {func!r}")

    @functools.wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return func(*args, **kwargs)

    return scoped


def use_np_shape(func: Any) -> Any:
    """Decorates a function, or each method and property of a class, to run under `np_shape()`."""
    return _scoped(func, np_shape)


def use_np_array(func: Any) -> Any:
    """The same for `np_array()`."""
    return _scoped(func, np_array)


def use_np(func: Any) -> Any:
    """`use_np_shape` and `use_np_array` together."""
    return use_np_shape(use_np_array(func))


def set_np(shape: bool = True, array: bool = True) -> None:
    """Choose, for this thread, NumPy's shape rules and `mx.np` arrays in Gluon."""
    if array and not shape:
        raise MXNetValueError("NumPy-style arrays need NumPy's shape rules")
    _set_np_array(array)
    set_np_shape(bool(shape))


def reset_np() -> None:
    """Go back to the legacy shape rules and classic arrays."""
    set_np(shape=False, array=False)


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
    """The free and the total bytes of a pretended GPU."""
    return gpu_memory_info(gpu_dev_id)


get_gpu_count = num_gpus
