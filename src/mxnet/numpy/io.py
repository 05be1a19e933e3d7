"""Arrays as text."""

from typing import Any

import numpy as np

from mxnet._numpy.array import array, ndarray

__all__ = ["genfromtxt", "set_printoptions"]


def genfromtxt(*args: Any, ctx: Any = None, **kwargs: Any) -> ndarray:
    """The numbers in a text file, read by `numpy.genfromtxt`: float64 unless `dtype` is given."""
    return array(np.genfromtxt(*args, **kwargs), ctx=ctx)


def set_printoptions(
    precision: int | None = None, threshold: int | None = None, **kwarg: Any
) -> None:
    """Choose how arrays are printed, NumPy's own too; see `numpy.set_printoptions`."""
    np.set_printoptions(precision, threshold, **kwarg)
