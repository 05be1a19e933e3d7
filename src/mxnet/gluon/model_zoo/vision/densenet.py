"""Densely connected networks: Huang et al., arXiv:1608.06993."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.contrib.nn import Identity
from mxnet.gluon.model_zoo.vision._parts import (
    Classifier,
    branches,
    chain,
    choose,
    conv,
    norm_relu,
    stem,
    variant,
    with_weights,
)


class DenseNet(Classifier):
    """Stages of `block_config[i]` units, each of which appends `growth_rate` channels.

    Inside a unit there are `bn_size` times as many. Between stages, the channels are halved.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)

        def unit() -> HybridBlock:
            grow = [
                *norm_relu(),
                conv(bn_size * growth_rate, 1),
                *norm_relu(),
                conv(growth_rate, 3),
            ]
            return branches([Identity(), chain([*grow, nn.Dropout(dropout)] if dropout else grow)])

        def stages(width: int) -> Iterator[HybridBlock]:
            for number, depth in enumerate(block_config, 1):
                if number > 1:
                    width //= 2
                    yield chain([*norm_relu(), conv(width, 1), nn.AvgPool2D()])
                yield chain((unit() for _ in range(depth)), f"stage{number}_")
                width += depth * growth_rate

        with self.name_scope():
            trunk = [*stem(num_init_features), *stages(num_init_features)]
            self.features = chain([*trunk, *norm_relu(), nn.AvgPool2D(7), nn.Flatten()])
            self.output = nn.Dense(classes)


densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


def get_densenet(
    num_layers: int,
    pretrained: bool = False,
    ctx: Any = None,
    root: str | None = None,
    **kwargs: Any,
) -> DenseNet:
    """DenseNet-BC with 121, 161, 169 or 201 layers."""
    net = DenseNet(*choose("num_layers", num_layers, densenet_spec), **kwargs)
    return with_weights(net, f"densenet{num_layers}", pretrained, ctx, root)


densenet121 = variant("densenet121", get_densenet, 121)
densenet161 = variant("densenet161", get_densenet, 161)
densenet169 = variant("densenet169", get_densenet, 169)
densenet201 = variant("densenet201", get_densenet, 201)
