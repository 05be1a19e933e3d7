"""Blocks that prepare and augment images.

Images are (height, width, channels) up to ToTensor, and (channels, height, width) after it. A size
is (width, height), or one number for both. For `interpolation`, see `mx.image.imresize`.
"""

import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mxnet import image
from mxnet._layer_arguments import Sizes, per_axis
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn import Sequential
from mxnet.image.arrays import as_picture


class Compose(Sequential):
    """Applies transforms in order."""

    def __init__(self, transforms: Iterable[Block]) -> None:
        super().__init__()
        self.add(*transforms)

    def _empty_like(self) -> "Compose":
        return Compose([])

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        Block.hybridize(self, active, **kwargs)  # without the advice to use HybridSequential


class RandomApply(Sequential):
    """Applies a transform, or a list of them, with probability `p`."""

    def __init__(self, transforms: Block | Iterable[Block], p: float = 0.5) -> None:
        super().__init__()
        self.transforms = transforms if isinstance(transforms, Block) else Compose(transforms)
        self.p = _probability(p)

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if random.random() < self.p else x


def _probability(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"a probability must be from 0 to 1, not {value}")
    return value


class Cast(HybridBlock):
    """Converts to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.cast(x, dtype=self._dtype)


class _ImageOperator(HybridBlock):
    """One operator of the `image` namespace, with its attributes settled."""

    def __init__(self, operator: str, **attributes: Any) -> None:
        super().__init__()
        self._operator, self._attributes = operator, attributes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, **self._attributes)


class ToTensor(_ImageOperator):
    """Moves the channels first, and turns values of 0 to 255 into float32 of 0 to 1."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_ImageOperator):
    """`(x - mean) / std` after ToTensor, with a number for all channels or one for each."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        means, deviations = (tuple(np.ravel(each).tolist()) for each in (mean, std))
        super().__init__("normalize", mean=means, std=deviations)


class Resize(_ImageOperator):
    """Scales to `size`; with `keep_ratio`, one number is the length of the shorter side."""

    def __init__(self, size: Sizes, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size=size, keep_ratio=keep_ratio, interp=interpolation)
        self._size, self._keeps_ratio, self._interpolation = size, keep_ratio, interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        sides = np.ravel(self._size).tolist()
        if len(sides) not in (1, 2) or self._interpolation not in range(5) or not as_picture(x):
            return super().hybrid_forward(F, x)
        # The same result, from mx.image's quicker kernel for a single image of bytes.
        if self._keeps_ratio and len(sides) == 1:
            return image.resize_short(x, sides[0], self._interpolation)
        return image.imresize(x, sides[0], sides[-1], self._interpolation)


class CropResize(_ImageOperator):
    """Takes the region at (`x`, `y`), and scales it if a `size` is given."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Sizes | None = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__("crop", x=x, y=y, width=width, height=height)
        self._size, self._interpolation = size, 1 if interpolation is None else interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        region = super().hybrid_forward(F, x)
        if not self._size:
            return region
        return F.image.resize(region, size=self._size, interp=self._interpolation)


class CenterCrop(Block):
    """Takes the central region of `size`; from a smaller image, a region is scaled up."""

    def __init__(self, size: Sizes, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = per_axis("size", size, 2), interpolation

    def forward(self, x: Any) -> Any:
        region, _ = image.center_crop(x, self._size, self._interpolation)
        return region


class RandomResizedCrop(Block):
    """Scales to `size` a random region, of a share within `scale` and a shape within `ratio`."""

    def __init__(
        self,
        size: Sizes,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._size, self._interpolation = per_axis("size", size, 2), interpolation
        self._scale, self._ratio = scale, ratio

    def forward(self, x: Any) -> Any:
        region, _ = image.random_size_crop(
            x, self._size, self._scale, self._ratio, self._interpolation
        )
        return region


class Rotate(Block):
    """Turns float32 images after ToTensor; see `mx.image.imrotate`."""

    def __init__(
        self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._degrees, self._zoom = rotation_degrees, (zoom_in, zoom_out)

    def forward(self, x: Any) -> Any:
        return image.imrotate(x, self._degrees, *self._zoom)


class RandomRotation(Block):
    """As Rotate, by an angle within `angle_limits`, with probability `rotate_with_proba`."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        low, high = angle_limits
        if low >= high:
            raise ValueError(f"angle_limits must be in rising order, not {angle_limits}")
        self._limits, self._zoom = (low, high), (zoom_in, zoom_out)
        self._chance = _probability(rotate_with_proba)

    def forward(self, x: Any) -> Any:
        chosen = np.random.random() < self._chance
        return image.random_rotate(x, self._limits, *self._zoom) if chosen else x


class RandomFlipLeftRight(_ImageOperator):
    """Mirrors half of the images sideways."""

    def __init__(self) -> None:
        super().__init__("random_flip_left_right")


class RandomFlipTopBottom(_ImageOperator):
    """Turns half of the images upside down."""

    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")


def _around_one(spread: float) -> dict[str, float]:
    return {"min_factor": max(1 - spread, 0), "max_factor": 1 + spread}


class RandomBrightness(_ImageOperator):
    """Scales the brightness by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", **_around_one(brightness))


class RandomContrast(_ImageOperator):
    """Scales the contrast by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", **_around_one(contrast))


class RandomSaturation(_ImageOperator):
    """Scales the saturation by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", **_around_one(saturation))


class RandomHue(_ImageOperator):
    """Shifts the hue by up to `hue` of a full turn, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", **_around_one(hue))


class RandomColorJitter(_ImageOperator):
    """Changes brightness, contrast, saturation and hue at random, in a random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__(
            "random_color_jitter",
            brightness=brightness,
            contrast=contrast,
            saturation=saturation,
            hue=hue,
        )


class RandomLighting(_ImageOperator):
    """Adds AlexNet's noise along ImageNet's principal colours, with a deviation of `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha_std=alpha)
