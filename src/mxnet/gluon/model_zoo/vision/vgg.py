"""VGG: Simonyan and Zisserman, arXiv:1409.1556."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.vision._parts import (
    Classifier,
    chain,
    choose,
    conv,
    norm_relu,
    variant,
    with_weights,
)
from mxnet.initializer import Xavier
from remx.core.errors import SettingError


def _features(stages: Iterator[tuple[int, int]], batch_norm: bool) -> Iterator[HybridBlock]:
    he_normal = Xavier("gaussian", "out", 2)
    for depth, width in stages:
        for _ in range(depth):
            yield conv(width, 3, use_bias=True, weight_initializer=he_normal)
            yield from norm_relu() if batch_norm else [nn.Activation("relu")]
        yield nn.MaxPool2D()
    for _ in range(2):
        yield nn.Dense(4096, "relu", weight_initializer="normal")
        yield nn.Dropout(0.5)


class VGG(Classifier):
    """Stages of `layers[i]` 3x3 convolutions of `filters[i]` channels, then three dense layers."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(layers) != len(filters):
            raise SettingError(f"layers has {len(layers)} stages, but filters has {len(filters)}")
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features(zip(layers, filters), batch_norm))
            self.output = nn.Dense(classes, weight_initializer="normal")


_WIDTHS = [64, 128, 256, 512, 512]
vgg_spec = {
    11: ([1, 1, 2, 2, 2], _WIDTHS),
    13: ([2, 2, 2, 2, 2], _WIDTHS),
    16: ([2, 2, 3, 3, 3], _WIDTHS),
    19: ([2, 2, 4, 4, 4], _WIDTHS),
}


def get_vgg(
    num_layers: int,
    pretrained: bool = False,
    ctx: Any = None,
    root: str | None = None,
    **kwargs: Any,
) -> VGG:
    """VGG with 11, 13, 16 or 19 layers."""
    net = VGG(*choose("num_layers", num_layers, vgg_spec), **kwargs)
    name = f"vgg{num_layers}_bn" if kwargs.get("batch_norm") else f"vgg{num_layers}"
    return with_weights(net, name, pretrained, ctx, root)


vgg11 = variant("vgg11", get_vgg, 11)
vgg13 = variant("vgg13", get_vgg, 13)
vgg16 = variant("vgg16", get_vgg, 16)
vgg19 = variant("vgg19", get_vgg, 19)
vgg11_bn = variant("vgg11_bn", get_vgg, 11, batch_norm=True)
vgg13_bn = variant("vgg13_bn", get_vgg, 13, batch_norm=True)
vgg16_bn = variant("vgg16_bn", get_vgg, 16, batch_norm=True)
vgg19_bn = variant("vgg19_bn", get_vgg, 19, batch_norm=True)
