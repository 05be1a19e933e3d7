"""Runs NumPy code without floating-point warnings: NaN and infinity are ordinary results."""

import contextvars
import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# np.errstate costs more than a small operator, so each NumPy's own mechanism is used directly.
_legacy: Any = np
# Where one call more would count, `quiet_context().run(...)` does what `quietly(...)` does.
quiet_context: Callable[[], Any]
if hasattr(np, "seterrobj"):
    with np.errstate(all="ignore"):
        _IGNORE = list(_legacy.geterrobj())

    def quietly(function: Callable[..., T], *arguments: Any) -> T:
        before = _legacy.geterrobj()
        _legacy.seterrobj(_IGNORE)
        try:
            return function(*arguments)
        finally:
            _legacy.seterrobj(before)

    quiet_context = itertools.repeat(SimpleNamespace(run=quietly)).__next__

else:
    _QUIET = contextvars.Context()
    _QUIET.run(np.seterr, all="ignore")
    quiet_context = _QUIET.copy

    def quietly(function: Callable[..., T], *arguments: Any) -> T:
        return _QUIET.copy().run(function, *arguments)
