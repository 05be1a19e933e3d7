"""Finds where uniform draws fall among weights."""

import numpy as np

from remx.core.dtypes import float64
from remx.ops.primitives import direct

# In place of a position: the row is all zero or not finite; or it has a negative weight.
UNDEFINED, NEGATIVE = -1, -2


def choose(rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """For each row of weights, the positions at which its draws, from 0 to 1, fall."""
    if draws.size and rows.shape[1] < 2**31:
        found = direct.kernels().choose(rows, draws)
        if found is not None:
            return found
    bounds = rows.cumsum(1, float64)
    totals, left = bounds[:, -1:], rows.shape[1]
    # A binary search in every row at once. A position is among the `left` that begin at `chosen`.
    befores, draws = np.arange(-1, bounds.size - 1, left)[:, None], draws * totals
    chosen = np.zeros(draws.shape, np.intp)
    while half := left // 2:
        chosen += (bounds.take(chosen + (befores + half)) <= draws) * half
        left -= half
    chosen = np.where((totals > 0) & (totals < np.inf), chosen, UNDEFINED)
    return np.where(np.fmin.reduce(rows, 1, keepdims=True) < 0, NEGATIVE, chosen)
