"""Dense, embedding and wrapping layers; the containers and the norms are offered here too."""

from collections.abc import Callable
from typing import Any

from mxnet import ndarray, symbol
from mxnet._layer_arguments import describe
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn._affine import AffineLayer
from mxnet.gluon.nn.activations import Activation as Activation
from mxnet.gluon.nn.containers import HybridSequential, Sequential
from mxnet.gluon.nn.norm_layers import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm
from remx.core.errors import SettingError

__all__ = [
    "BatchNorm",
    "BatchNormReLU",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "HybridLambda",
    "HybridSequential",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "Sequential",
]


class Dense(AffineLayer):
    """`activation(x @ weight.T + bias)`, with a weight of (units, in_units).

    With `flatten`, all axes but the first are merged; without, the last axis is mapped. An
    `in_units` of 0 is taken from the first input.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        bias = ((units,), bias_initializer) if use_bias else None
        self._declare(((units, in_units), weight_initializer), bias, activation, dtype=dtype)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        inputs = (x, weight) if bias is None else (x, weight, bias)
        settings = {"num_hidden": self._units, "flatten": self._flatten, "no_bias": bias is None}
        return self._activated(F.FullyConnected(*inputs, name="fwd", **settings))

    def __repr__(self) -> str:
        return describe(self, self._widths(), self.act or "linear")


class Dropout(HybridBlock):
    """In training, zeroes a share `rate` of the elements and scales the rest up to compensate.

    Along `axes`, elements are kept or dropped together.
    """

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if self._rate == 0:
            return F.identity(x)
        return F.Dropout(x, p=self._rate, axes=self._axes, cudnn_off=False, name="fwd")

    def __repr__(self) -> str:
        return describe(self, f"p = {self._rate}", axes=self._axes)


class _Lookup(Block):
    """A block around the Embedding operator, whose attributes are `_kwargs`."""

    _kwargs: dict[str, Any]

    def cast(self, dtype: Any) -> None:
        self._kwargs["dtype"] = dtype
        super().cast(dtype)

    def __repr__(self) -> str:
        rows, width = self._kwargs["input_dim"], self._kwargs["output_dim"]
        return describe(self, f"{rows} -> {width}", self._kwargs["dtype"])


class Embedding(_Lookup, HybridBlock):
    """Replaces each index by that row of a learnt (input_dim, output_dim) table."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs: dict[str, Any] = {"input_dim": input_dim, "output_dim": output_dim}
        self._kwargs.update(dtype=dtype, sparse_grad=sparse_grad)
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            dtype=dtype,
            init=weight_initializer,
            grad_stype="row_sparse" if sparse_grad else "default",
            allow_deferred_init=True,
        )

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)


class Flatten(HybridBlock):
    """Merges all axes but the first."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__


def _function_name(function: Any, *namespaces: Any) -> str:
    """The name of a callable, or of an operator that all of `namespaces` have."""
    if callable(function):
        return getattr(function, "__name__", type(function).__name__)
    if not isinstance(function, str):
        raise ValueError(f"expected a function or an operator's name, not {function!r}")
    for namespace in namespaces:
        if not hasattr(namespace, function):
            raise SettingError(f"{namespace.__name__} has no function {function!r}")
    return function


class Lambda(Block):
    """A block made of `function(*inputs)`, or of the `mx.nd` function of that name."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(function, ndarray)
        self._function = function

    def forward(self, *args: Any) -> Any:
        if isinstance(self._function, str):
            return getattr(ndarray, self._function)(*args)
        return self._function(*args)

    def __repr__(self) -> str:
        return describe(self, self._func_name)


class HybridLambda(HybridBlock):
    """A hybrid block made of `function(F, *inputs)`, or of the operator of that name."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(function, ndarray, symbol)
        self._function = function

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(self._function, str):
            return getattr(F, self._function)(x, *args)
        return self._function(F, x, *args)

    def __repr__(self) -> str:
        return describe(self, self._func_name)
