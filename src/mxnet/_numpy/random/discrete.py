"""Random integers, choices and orders."""

from typing import Any

import numpy as np

from mxnet._numpy.dispatch import NUMBERS, call, is_symbolic, is_tensor
from mxnet.random import seed

__all__ = ["choice", "multinomial", "randint", "seed", "shuffle"]


def randint(
    low: int,
    high: int | None = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Any:
    """Integers from `low` up to but excluding `high`, or from 0 below `low`; by default int64."""
    low, high = (0, low) if high is None else (low, high)
    options = {"shape": () if size is None else size, "dtype": "int64" if dtype is None else dtype}
    return call("_npi_random_randint", low=low, high=high, ctx=ctx, out=out, **options)


def choice(
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Any:
    """Elements of the vector a, or integers below the number a, drawn with the weights p."""
    weights = () if p is None else (p,)
    options = {"size": size, "replace": replace, "weighted": p is not None, "ctx": ctx}
    if isinstance(a, NUMBERS):
        return call("_npi_choice", *weights, a=a, out=out, **options)
    return call("take", a, call("_npi_choice", a, *weights, a=None, **options), out=out)


def multinomial(n: int, pvals: Any, size: Any = None, **kwargs: Any) -> Any:
    """How often each outcome occurs in n trials with these probabilities, `size` times over.

    The last outcome takes whatever probability the others leave. It also takes `ctx` and `out`.
    """
    if is_tensor(pvals):
        return call("_npi_multinomial", pvals, n=n, pvals=None, size=size, **kwargs)
    if np.ndim(pvals) != 1:
        raise ValueError("pvals must be a flat sequence of probabilities")
    return call("_npi_multinomial", n=n, pvals=tuple(map(float, pvals)), size=size, **kwargs)


def shuffle(x: Any) -> Any:
    """Puts an array's slices along the first axis in a random order, in place.

    A symbol cannot change, so the shuffled one is returned.
    """
    if not is_tensor(x):
        raise TypeError(f"shuffle needs an mx.np array, not {type(x).__name__}")
    shuffled = call("_shuffle", x, out=x)
    return shuffled if is_symbolic(x) else None
