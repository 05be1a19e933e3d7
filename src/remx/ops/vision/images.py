"""The geometry and the scaling of images: HWC or NHWC, and CHW or NCHW once they are tensors."""

import math
from typing import ClassVar

import numpy as np

from remx.core.dtypes import float32, is_floating
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Shape
from remx.graph.attributes import Floats, Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import AlwaysRandom, Float32Result, SelfAdjoint
from remx.ops.primitives.resampling import Resample, precision_for, saturated
from remx.ops.random.sampling import generator
from remx.ops.tensor.slicing import Reverse, Window, Windowed
from remx.ops.vision.resizing import Resizing

# By OpenCV's numbers, which `interp` uses.
_INTERPOLATIONS = ("nearest", "linear", "cubic", "area", "lanczos")
_AREA = _INTERPOLATIONS.index("area")
_HEIGHT, _WIDTH = -3, -2


def image_shape(shape: Shape) -> Shape:
    if len(shape) not in (3, 4):
        raise MXNetError(f"an image has 3 dimensions and a batch of them 4, not {len(shape)}")
    return shape


def interpolation_method(interp: int, grows: bool) -> str:
    """The name of OpenCV's method, which for "area" depends on whether either axis grows."""
    method = _INTERPOLATIONS[interp]
    return "area_pair" if method == "area" and grows else method


class ToTensor(Float32Result):
    """Turns HWC values from 0 to 255 into CHW float32 values from 0 to 1."""

    names = ("_image_to_tensor",)

    @staticmethod
    def _order(rank: int) -> tuple[int, ...]:
        return (2, 0, 1) if rank == 3 else (0, 3, 1, 2)

    def shapes(self, data: Shape) -> Shape:
        return tuple(data[axis] for axis in self._order(len(image_shape(data))))

    def compute(self, data: np.ndarray) -> np.ndarray:
        result = data.transpose(self._order(data.ndim)).astype(float32, order="C")
        result /= 255
        return result

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return data.astype(float32).transpose(self._order(data.ndim)) / 255


class Normalize(Op):
    """(data - mean) / std for CHW data, with one value for all channels or one for each."""

    names = ("_image_normalize",)
    mean: Floats = (0.0, 0.0, 0.0, 0.0)
    std: Floats = (1.0, 1.0, 1.0, 1.0)

    def shapes(self, data: Shape) -> Shape:
        channels = image_shape(data)[-3]
        for name, values in (("mean", self.mean), ("std", self.std)):
            is_one = values and values.count(values[0]) == len(values)
            if channels not in (len(values), UNKNOWN) and not is_one:
                raise MXNetError(f"{name} must hold 1 or {channels} values, not {len(values)}")
        return data

    def compute(self, data: np.ndarray) -> np.ndarray:
        precision = precision_for(data.dtype)
        mean, std = (
            np.array(values if len(set(values)) > 1 else values[:1], precision)[:, None, None]
            for values in (self.mean, self.std)
        )
        result = data.astype(precision, copy=False) - mean
        result /= std
        return saturated(result, data.dtype)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F(self.replace(mean=(0.0,)), grad)


class Resize(Resizing):
    """Resizes to `size`: (width, height), or one side for a square or, with keep_ratio, the shorter.

    `interp` is 0 for nearest, 1 for linear, 2 for cubic, 3 for area and 4 for Lanczos.
    """

    names = ("_image_resize",)
    size_attributes = ("size",)
    size: Ints = ()
    keep_ratio: bool = False
    interp: int = 1

    def check(self) -> None:
        if len(self.size) not in (1, 2) or min(self.size) < 1:
            raise MXNetError("size must be one positive number, or a width and a height")
        if not 0 <= self.interp < len(_INTERPOLATIONS):
            raise MXNetError("interp must lie between 0 and 4")

    def primitive(self, data: Shape) -> Resample:
        old = image_shape(data)[_HEIGHT:-1]
        size = (self.size[-1], self.size[0])
        if self.keep_ratio and len(self.size) == 1:
            shorter = UNKNOWN if UNKNOWN in old else max(min(old), 1)
            size = tuple(dim * self.size[0] // shorter for dim in old)
        grows = self.interp == _AREA and any(new > dim for new, dim in zip(size, old))
        method = interpolation_method(self.interp, grows)
        return Resample(axis=len(data) + _HEIGHT, size=size, method=method)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        """Floats take the kernel for feature maps, which are channels-last in memory too."""
        if not is_floating(data.dtype):
            return super().expand(F, data)
        maps = data.reshape((math.prod(data.shape[:_HEIGHT]), *data.shape[_HEIGHT:]))
        resized = F(self.primitive(data.shape).replace(axis=2), maps.transpose((0, 3, 1, 2)))
        return resized.transpose((0, 2, 3, 1)).reshape(self.shapes(data.shape))


class Crop(Windowed):
    """The rectangle of this width and height whose top left corner is at (x, y)."""

    names = ("_image_crop",)
    size_attributes = ("x", "y", "width", "height")
    x: int
    y: int
    width: int
    height: int

    def check(self) -> None:
        if min(self.x, self.y) < 0 or min(self.width, self.height) < 1:
            raise MXNetError("x and y cannot be negative, and width and height must be positive")

    def primitive(self, data: Shape) -> Window:
        *batch, height, width, channels = image_shape(data)
        if self.x + self.width > width or self.y + self.height > height:
            raise MXNetError(f"it does not fit an image {width} wide and {height} high")
        return Window(
            starts=(*[0] * len(batch), self.y, self.x, 0),
            steps=(1,) * len(data),
            shape=(*batch, self.height, self.width, channels),
        )


class FlipLeftRight(Windowed):
    """The image with left and right exchanged."""

    names = ("_image_flip_left_right",)
    axis: ClassVar[int] = _WIDTH

    def primitive(self, data: Shape) -> Window:
        return Reverse(axis=(self.axis,)).primitive(image_shape(data))


class FlipTopBottom(FlipLeftRight):
    """The image upside down."""

    names = ("_image_flip_top_bottom",)
    axis: ClassVar[int] = _HEIGHT


class RandomFlipLeftRight(AlwaysRandom, SelfAdjoint):
    """Exchanges left and right, in half of the calls."""

    names = ("_image_random_flip_left_right",)
    axis: ClassVar[int] = _WIDTH

    def shapes(self, data: Shape) -> Shape:
        return image_shape(data)

    def compute(self, data: np.ndarray, seed: np.ndarray) -> np.ndarray:
        return np.flip(data, self.axis) if generator(seed).random() < 0.5 else data


class RandomFlipTopBottom(RandomFlipLeftRight):
    """Turns the image upside down, in half of the calls."""

    names = ("_image_random_flip_top_bottom",)
    axis: ClassVar[int] = _HEIGHT
