"""Front ends of the AdamW operators, for symbols."""

from typing import Any

from mxnet import symbol
from mxnet.symbol.core import Symbol

__all__ = ["adamw_update", "mp_adamw_update"]

_SETTINGS = ("lr", "eta", "beta1", "beta2", "epsilon", "wd", "clip_gradient", "out", "name")


def _step(operator: Any, inputs: tuple[str, ...], args: Any, kwargs: dict[str, Any]) -> Symbol:
    given = dict(zip((*inputs, "rescale_grad", *_SETTINGS), args), **kwargs)
    if not isinstance(given["rescale_grad"], Symbol):
        given["rescale_grad"] = symbol.full((1,), given["rescale_grad"])
    return operator(**given)


def adamw_update(*args: Any, **kwargs: Any) -> Symbol:
    """`nd.contrib.adamw_update` in a graph, with the same parameters."""
    return _step(symbol._internal._adamw_update, ("weight", "grad", "mean", "var"), args, kwargs)


def mp_adamw_update(*args: Any, **kwargs: Any) -> Symbol:
    """`nd.contrib.mp_adamw_update` in a graph, with the same parameters."""
    inputs = ("weight", "grad", "mean", "var", "weight32")
    return _step(symbol._internal._mp_adamw_update, inputs, args, kwargs)
