"""MobileNet (Howard et al., arXiv:1704.04861) and MobileNetV2 (Sandler et al., arXiv:1801.04381)."""

from collections.abc import Iterator
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.vision._parts import (
    Classifier,
    chain,
    conv,
    norm_relu,
    variant,
    with_weights,
)

# A stage's channels, its number of units, and the stride of the first.
_V1_STAGES = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2))
_V2_STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))


def _units(
    stages: tuple[tuple[int, int, int], ...], multiplier: float
) -> Iterator[tuple[int, int, int]]:
    """The input channels, output channels and stride of each unit after the stem."""
    before = 32
    for width, count, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            yield int(before * multiplier), int(width * multiplier), stride
            before = width


class RELU6(HybridBlock):
    """Clips to the range from 0 to 6."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, a_min=0, a_max=6, name="relu6")


def _clipped(convolution: nn.Conv2D) -> list[HybridBlock]:
    return [convolution, nn.BatchNorm(), RELU6()]


class LinearBottleneck(HybridBlock):
    """Widens `t` times, filters each channel, and projects; adds the input if the shape is kept."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = (stride, in_channels) == (1, channels)
        wide = in_channels * t
        with self.name_scope():
            inner = [*_clipped(conv(wide, 1)), *_clipped(conv(wide, 3, stride, groups=wide))]
            self.out = chain([*inner, conv(channels, 1), nn.BatchNorm()], prefix=None)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """Depthwise separable convolutions, with all widths scaled by `multiplier`."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            convolutions = [conv(int(32 * multiplier), 3, 2)]
            for before, width, stride in _units(_V1_STAGES, multiplier):
                convolutions += [conv(before, 3, stride, groups=before), conv(width, 1)]
            trunk = [layer for each in convolutions for layer in (each, *norm_relu())]
            self.features = chain([*trunk, nn.GlobalAvgPool2D(), nn.Flatten()])
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """Inverted residual units, with their widths scaled by `multiplier`."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def features() -> Iterator[HybridBlock]:
            yield from _clipped(conv(int(32 * multiplier), 3, 2))
            for index, (before, width, stride) in enumerate(_units(_V2_STAGES, multiplier)):
                yield LinearBottleneck(before, width, 6 if index else 1, stride)
            yield from _clipped(conv(int(1280 * max(multiplier, 1)), 1))
            yield nn.GlobalAvgPool2D()

        def output() -> Iterator[HybridBlock]:
            yield conv(classes, 1, prefix="pred_")
            yield nn.Flatten()

        with self.name_scope():
            self.features = chain(features(), "features_")
            self.output = chain(output(), "output_")


def get_mobilenet(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: str | None = None,
    **kwargs: Any,
) -> MobileNet:
    """MobileNet; weights are published for the multipliers 0.25, 0.5, 0.75 and 1."""
    name = f"mobilenet{float(multiplier)}"
    return with_weights(MobileNet(multiplier, **kwargs), name, pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: str | None = None,
    **kwargs: Any,
) -> MobileNetV2:
    """MobileNetV2; weights are published for the multipliers 0.25, 0.5, 0.75 and 1."""
    name = f"mobilenetv2_{float(multiplier)}"
    return with_weights(MobileNetV2(multiplier, **kwargs), name, pretrained, ctx, root)


mobilenet1_0 = variant("mobilenet1_0", get_mobilenet, 1.0)
mobilenet0_75 = variant("mobilenet0_75", get_mobilenet, 0.75)
mobilenet0_5 = variant("mobilenet0_5", get_mobilenet, 0.5)
mobilenet0_25 = variant("mobilenet0_25", get_mobilenet, 0.25)
mobilenet_v2_1_0 = variant("mobilenet_v2_1_0", get_mobilenet_v2, 1.0)
mobilenet_v2_0_75 = variant("mobilenet_v2_0_75", get_mobilenet_v2, 0.75)
mobilenet_v2_0_5 = variant("mobilenet_v2_0_5", get_mobilenet_v2, 0.5)
mobilenet_v2_0_25 = variant("mobilenet_v2_0_25", get_mobilenet_v2, 0.25)
