"""Changes to the colours of HWC images, grey or RGB. The images of a batch get the same change.

These formulas also serve the iterators and augmenters, as the matrices of `remx.imaging.colours`.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import is_floating
from remx.core.errors import MXNetError
from remx.core.memory import row_major_copy
from remx.core.types import UNKNOWN, Shape
from remx.graph.attributes import Floats
from remx.graph.emitter import Emitter, Operand
from remx.ops.common_rules import AlwaysRandom, SelfAdjoint
from remx.ops.primitives.resampling import precision_for, saturated
from remx.ops.random.sampling import generator
from remx.ops.vision.images import image_shape

# The luma weights of ITU-R BT.601.
LUMA = (0.299, 0.587, 0.114)
# The principal components of ImageNet's colours (Krizhevsky et al., 2012), a column each.
EIGENVALUES = (55.46, 4.794, 1.148)
EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.814), (-0.5836, -0.6948, 0.4203))

Change = Callable[[np.ndarray, Any], np.ndarray]


def grey(image: np.ndarray) -> np.ndarray:
    if image.shape[-1] == 1:
        return image
    red, green, blue = (image[..., i, None] * weight for i, weight in enumerate(LUMA))
    return red + green + blue


def mean_grey(image: np.ndarray) -> np.ndarray:
    """For each image, with three axes of length one."""
    *batch, height, width, channels = image.shape
    # Long rows are quick to add, and more so in narrow numbers; runs of three are not.
    exact = np.min_scalar_type(255 * height) if image.dtype == np.uint8 else np.float64
    columns = image.reshape(*batch, height, width * channels).sum(-2, exact)
    sums = np.einsum("...xc->...c", columns.reshape(*batch, width, channels).astype(np.float64))
    return grey(sums)[..., None, None] / (height * width)


def brighten(image: np.ndarray, factor: Any) -> np.ndarray:
    return image * factor


def stretch_contrast(image: np.ndarray, factor: Any, mean: np.ndarray | None = None) -> np.ndarray:
    mean = mean_grey(image) if mean is None else mean
    return image * factor + (mean * (1 - factor)).astype(image.dtype)


def saturate(image: np.ndarray, factor: Any) -> np.ndarray:
    return image if image.shape[-1] == 1 else image * factor + grey(image) * (1 - factor)


def lighting_shift(
    alpha: Any, values: Any = EIGENVALUES, vectors: Any = EIGENVECTORS
) -> np.ndarray:
    """What is added to red, green and blue, for each row of three amounts."""
    return ((np.asarray(alpha) * values)[..., None, :] * np.asarray(vectors)).sum(-1)


def _turn_hue(image: np.ndarray, turns: float) -> np.ndarray:
    if image.shape[-1] == 1:
        return image
    red, green, blue = (image[..., i] for i in range(3))
    top = np.maximum(np.maximum(red, green), blue)
    chroma = top - np.minimum(np.minimum(red, green), blue)
    # The hue in sixths of a turn, times the chroma.
    beyond_red = np.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = np.where(top == red, green - blue, beyond_red) / np.where(chroma == 0, 1, chroma)
    phases = [hue + (6 * turns + offset) for offset in (5, 3, 1)]
    phases = [p - np.floor(p / 6) * 6 for p in phases]  # `%` takes ten times as long
    planes = np.stack([top - chroma * np.minimum(p, 4 - p).clip(0, 1) for p in phases])
    return np.moveaxis(planes, 0, -1)


def _light(image: np.ndarray, alpha: Any) -> np.ndarray:
    return image if image.shape[-1] == 1 else image + lighting_shift(alpha).astype(image.dtype)


def _changed(image: np.ndarray, change: Change, amount: Any) -> np.ndarray:
    # To treat the channels differently, NumPy needs a plane for each, or its loops are short.
    order: Any = "K" if change in (brighten, stretch_contrast) else "C"
    planes = np.moveaxis(image, -1, 0).astype(precision_for(image.dtype), order, copy=False)
    values = change(np.moveaxis(planes, 0, -1), amount)
    if change is _turn_hue and not is_floating(image.dtype):
        values = np.rint(values)  # truncating would darken a channel that has not changed
    values = saturated(values, image.dtype).astype(image.dtype, copy=False)
    return values if values.flags.c_contiguous else row_major_copy(values)


class _ColorChange(AlwaysRandom):
    def shapes(self, data: Shape) -> Shape:
        if image_shape(data)[-1] not in (1, 3, UNKNOWN):
            raise MXNetError(f"an image must have 1 or 3 channels, not {data[-1]}")
        return data


class _RandomFactor(_ColorChange):
    change: ClassVar[Any]
    min_factor: float
    max_factor: float

    def check(self) -> None:
        if self.min_factor > self.max_factor:
            raise MXNetError("min_factor cannot exceed max_factor")

    def compute(self, data: np.ndarray, seed: np.ndarray) -> np.ndarray:
        return _changed(
            data, self.change, generator(seed).uniform(self.min_factor, self.max_factor)
        )


class RandomBrightness(SelfAdjoint, _RandomFactor):
    """Multiplies the image by a random factor."""

    names = ("_image_random_brightness",)
    change = staticmethod(brighten)


class RandomContrast(_RandomFactor):
    """Scales the distance from the image's mean grey by a random factor."""

    names = ("_image_random_contrast",)
    change = staticmethod(stretch_contrast)


class RandomSaturation(_RandomFactor):
    """Scales each pixel's distance from its own grey by a random factor."""

    names = ("_image_random_saturation",)
    change = staticmethod(saturate)


class RandomHue(_RandomFactor):
    """Rotates the hue by a random fraction of a turn."""

    names = ("_image_random_hue",)
    change = staticmethod(_turn_hue)


class RandomColorJitter(_ColorChange):
    """Changes brightness, contrast, saturation and hue by up to these amounts, in a random order."""

    names = ("_image_random_color_jitter",)
    brightness: float
    contrast: float
    saturation: float
    hue: float

    def check(self) -> None:
        if min(self.brightness, self.contrast, self.saturation, self.hue) < 0:
            raise MXNetError("an amount cannot be negative")

    def compute(self, data: np.ndarray, seed: np.ndarray) -> np.ndarray:
        rng = generator(seed)
        steps: list[tuple[Change, float, float]] = [
            (brighten, 1, self.brightness),
            (stretch_contrast, 1, self.contrast),
            (saturate, 1, self.saturation),
            (_turn_hue, 0, self.hue),
        ]
        for index in rng.permutation(len(steps)):
            change, neutral, amount = steps[index]
            if amount:
                data = _changed(data, change, neutral + rng.uniform(-amount, amount))
        return data


class _Lighting(_ColorChange):
    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Operand:
        return grad


class AdjustLighting(_Lighting):
    """Adds `alpha` times the three principal components of ImageNet's colours."""

    names = ("_image_adjust_lighting",)
    alpha: Floats

    def check(self) -> None:
        if len(self.alpha) != 3:
            raise MXNetError("alpha must hold 3 values")

    def is_random(self) -> bool:
        return False

    def compute(self, data: np.ndarray) -> np.ndarray:
        return _changed(data, _light, self.alpha)


class RandomLighting(_Lighting):
    """Adds normally distributed amounts of the principal components of ImageNet's colours."""

    names = ("_image_random_lighting",)
    alpha_std: float = 0.05

    def check(self) -> None:
        if self.alpha_std < 0:
            raise MXNetError("alpha_std cannot be negative")

    def compute(self, data: np.ndarray, seed: np.ndarray) -> np.ndarray:
        return _changed(data, _light, generator(seed).normal(0, self.alpha_std, 3))
