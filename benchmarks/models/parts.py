"""What the models are made of. A network is a function that applies Gluon's layers to Symbols."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mxnet as mx
from mxnet.gluon import nn

F = mx.sym
# Draws one of the sizes that it is given.
Pick = Callable[..., Any]

_CONVOLUTIONS = {1: nn.Conv1D, 2: nn.Conv2D, 3: nn.Conv3D}


class Input(NamedTuple):
    shape: tuple[int, ...]
    # If not zero, the values are integers below this.
    classes: int = 0


class Model(NamedTuple):
    """It is trained if it has a label. Its inputs are the Symbols of `data`, in their order."""

    output: Any
    inputs: Sequence[Input]
    label: Input | None = None
    # Gluon's block. Through Module, the output is itself a loss layer.
    loss: Any = None
    optimizer: str = "sgd"


def data(position: int = 0) -> Any:
    return F.var(f"data{position}", dtype="float32")


def conv(
    x: Any, filters: int, kernel: tuple[int, ...], stride: Any = 1, dilation: int = 1, **rest: Any
) -> Any:
    """Padded so that only its stride shrinks the maps."""
    padding = tuple(dilation * (length - 1) // 2 for length in kernel)
    return _CONVOLUTIONS[len(kernel)](filters, kernel, stride, padding, dilation, **rest)(x)


def normed(x: Any, *arguments: Any, then: Any = F.relu, **options: Any) -> Any:
    """A convolution, BatchNorm and an activation."""
    x = nn.BatchNorm()(conv(x, *arguments, use_bias=False, **options))
    return then(x) if then else x


def leaky(x: Any) -> Any:
    return F.LeakyReLU(x, slope=0.2)


def perceptron(x: Any, *widths: int) -> Any:
    """ReLU follows each layer but the last."""
    for width in widths[:-1]:
        x = nn.Dense(width, "relu", flatten=False)(x)
    return nn.Dense(widths[-1], flatten=False)(x)
