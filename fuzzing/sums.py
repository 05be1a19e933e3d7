"""The error of a sum of products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzing.bounds import Bounded, is_doubtful, settled


def finite_part(values: Any) -> Any:
    """The magnitudes, with 0 for NaN and infinity."""
    size = abs(values)
    return size if size.max(initial=0) < np.inf else np.where(size < np.inf, size, 0)


def product(function: Callable[..., Any], a: Bounded, b: Bounded, share: float) -> Bounded:
    """`function` is linear in each operand. It may lose `share` of the sum of its terms' magnitudes."""
    left, right, value = finite_part(a.value), finite_part(b.value), function(a.value, b.value)
    error = function(share * left + a.error, right + b.error)
    is_known = error < share * a.precision.largest
    if not b.is_exact:
        error = error + function(left, b.errors)
    if np.isinf(value).any():
        is_known &= function(np.isinf(a.value) * 1.0, is_doubtful(b) * 1.0) == 0
        is_known &= function(is_doubtful(a) * 1.0, np.isinf(b.value) * 1.0) == 0
    return settled(value, np.where(is_known, error, np.nan), a.precision)
