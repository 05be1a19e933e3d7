"""Initializers that draw no random numbers."""

import json
from typing import Any

import numpy as np

from mxnet.initializer.base import Initializer, alias, register
from mxnet.ndarray import NDArray


@register
@alias("zeros")
class Zero(Initializer):
    """All zeros."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, _: str, arr: NDArray) -> None:
        arr[...] = 0


@register
@alias("ones")
class One(Initializer):
    """All ones."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, _: str, arr: NDArray) -> None:
        arr[...] = 1


@register
class Constant(Initializer):
    """A given number, or an array that broadcasts to the parameter's shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, _: str, arr: NDArray) -> None:
        arr[...] = self.value

    def dumps(self) -> str:
        """The JSON from which `create` makes an equal initializer, with arrays as lists."""
        # As in MXNet, _kwargs holds only JSON's types from here on.
        self._kwargs = json.loads(super().dumps())[1]
        return super().dumps()


@register
class Bilinear(Initializer):
    """The kernel with which a transposed convolution interpolates."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear


@register
class LSTMBias(Initializer):
    """Zeros, except for `forget_bias` in the second of an LSTM's four gates."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        values, gate = np.zeros(arr.shape), arr.shape[0] // 4
        values[gate : 2 * gate] = self.forget_bias
        arr[...] = values
