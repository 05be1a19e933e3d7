"""Runs NumPy code without floating-point warnings: NaN and infinity are ordinary results."""

import contextvars
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# np.errstate costs more than a small operator, so each NumPy's own mechanism is used directly.
_legacy: Any = np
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

else:
    _QUIET = contextvars.Context()
    _QUIET.run(np.seterr, all="ignore")

    def quietly(function: Callable[..., T], *arguments: Any) -> T:
        return _QUIET.copy().run(function, *arguments)
