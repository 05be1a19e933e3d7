"""The Initializer protocol: how a parameter's name and attributes choose its first values."""

import json
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet import registry
from mxnet.ndarray import NDArray

# The method for each ending of a name.
_BY_SUFFIX = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "weight_quantize": "_init_quantized_weight",
    "bias_quantize": "_init_quantized_bias",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class InitDesc(str):
    """A parameter's name, with its symbol's attributes and the initializer of the whole network."""

    attrs: dict[str, Any]
    global_init: Any

    def __new__(
        cls, name: str, attrs: dict[str, Any] | None = None, global_init: Any = None
    ) -> "InitDesc":
        desc = super().__new__(cls, name)
        desc.attrs, desc.global_init = attrs or {}, global_init
        return desc


class Initializer:
    """The base class. A subclass defines `_init_weight`, and passes its arguments up for `dumps`."""

    # Defaults for subclasses that never call this class's __init__.
    _verbose = False
    _print_func: Callable[[NDArray], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None
    ) -> "Initializer":
        """Log each array that is filled, described by `print_func` or by its root mean square."""
        self._verbose, self._print_func = verbose, print_func
        return self

    def dumps(self) -> str:
        """The JSON from which `create` makes an equal initializer."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_plain)

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill `arr` as the `__init__` attribute of `desc` says, or else as suits its name."""
        if not isinstance(desc, str):
            raise TypeError(f"an initializer takes a name and an array, but the name is {desc!r}")
        own = None
        if isinstance(desc, InitDesc):
            desc.global_init = desc.global_init or self
            own = desc.attrs.get("__init__")
        if own:
            create(own)._init_weight(desc, arr)
        else:
            getattr(self, _method_for(desc))(desc, arr)
        self._verbose_print(desc, own or type(self).__name__, arr)

    def _verbose_print(self, desc: str, init: Any, arr: NDArray) -> None:
        if self._verbose:
            describe = self._print_func or _root_mean_square
            logging.info("Initialized %s as %s: %s", desc, init, describe(arr))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_zero(self, _: str, arr: NDArray) -> None:
        arr[...] = 0

    def _init_one(self, _: str, arr: NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, _: str, arr: NDArray) -> None:
        from mxnet.ndarray import random

        arr[...] = random.randint(-127, 127, shape=arr.shape).asnumpy()

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise ValueError(f"a bilinear kernel has 4 dimensions, but {name} is {arr.shape}")
        height, width = arr.shape[2:]
        factor = (width + 1) // 2
        centre = (2 * factor - 1 - factor % 2) / (2 * factor)
        rows, columns = (1 - abs(np.arange(size) / factor - centre) for size in (height, width))
        arr[...] = np.broadcast_to(np.outer(rows, columns), arr.shape)

    def _init_loc_bias(self, _: str, arr: NDArray) -> None:
        arr[...] = np.eye(2, 3).ravel()  # the affine map that changes nothing

    def _init_default(self, name: str, _: NDArray) -> None:
        raise ValueError(
            f"cannot tell how to initialize {name}: end its name in weight, bias, gamma or beta, "
            "or give the variable its own `init`"
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Initializer):
            return NotImplemented
        return self is other or (type(self) is type(other) and self.dumps() == other.dumps())

    def __hash__(self) -> int:
        return hash(type(self))


def _method_for(name: str) -> str:
    if not isinstance(name, InitDesc):
        # Callers from before InitDesc also rely on these beginnings.
        if name.startswith("upsampling"):
            return "_init_bilinear"
        if name.startswith("stn_loc") and name.endswith(("weight", "bias")):
            return "_init_zero" if name.endswith("weight") else "_init_loc_bias"
    return next((how for end, how in _BY_SUFFIX.items() if name.endswith(end)), "_init_default")


def _plain(value: Any) -> Any:
    if isinstance(value, NDArray):
        return value.asnumpy().tolist()
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, Initializer):
        return value.dumps()
    raise TypeError(f"an initializer's argument {value!r} cannot be written as JSON")


def _root_mean_square(arr: NDArray) -> str:
    return str(np.sqrt(np.mean(arr.asnumpy().astype(np.float64) ** 2)))


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")
