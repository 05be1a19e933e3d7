"""SqueezeNet: Iandola et al., arXiv:1602.07360."""

from typing import Any

from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.vision._parts import (
    Classifier,
    branches,
    chain,
    choose,
    conv,
    variant,
    with_weights,
)

# The first convolution's channels and kernel, then the fire modules' narrow widths by stage.
_VERSIONS = {
    "1.0": (96, 7, [(16, 16, 32), (32, 48, 48, 64), (64,)]),
    "1.1": (64, 3, [(16, 16), (32, 32), (48, 48, 64, 64)]),
}


def _conv_relu(channels: int, kernel: int) -> list[HybridBlock]:
    return [conv(channels, kernel, use_bias=True), nn.Activation("relu")]


def _fire(narrow: int) -> HybridBlock:
    squeeze = chain(_conv_relu(narrow, 1))
    return chain([squeeze, branches(chain(_conv_relu(4 * narrow, kernel)) for kernel in (1, 3))])


class SqueezeNet(Classifier):
    """Version "1.0" of the paper, or "1.1", which pools earlier and so computes less."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        channels, kernel, stages = choose("version", version, _VERSIONS)
        super().__init__(**kwargs)
        with self.name_scope():
            layers = [nn.Conv2D(channels, kernel, 2), nn.Activation("relu")]
            for widths in stages:
                layers += [nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths)]
            self.features = chain([*layers, nn.Dropout(0.5)])
            self.output = chain([*_conv_relu(classes, 1), nn.AvgPool2D(13), nn.Flatten()])


def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Any = None, root: str | None = None, **kwargs: Any
) -> SqueezeNet:
    """SqueezeNet "1.0" or "1.1"."""
    return with_weights(
        SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root
    )


squeezenet1_0 = variant("squeezenet1_0", get_squeezenet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", get_squeezenet, "1.1")
