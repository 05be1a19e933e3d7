"""The last step for an image record: from grey levels to the values in a batch."""

import dataclasses
import os
import warnings
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.io.options import require
from mxnet.io.records.examples import Examples
from remx.runtime.pictures.picture import Picture
from remx.runtime.pictures.windows import Windows


@dataclasses.dataclass(frozen=True, kw_only=True)
class Normalising:
    """`(value - mean) * scale / std`. A `mean_img` that does not exist is computed and saved."""

    dtype: str = "float32"
    mean_img: str = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1
    mirror: bool = False
    rand_mirror: bool = False
    max_random_contrast: float = 0
    max_random_illumination: float = 0


class Normaliser:
    def __init__(
        self,
        options: Normalising,
        shape: tuple[int, ...],
        examples: Examples,
        augment: Callable[[Picture, Any, Random], Picture],
    ) -> None:
        known = "float32", "uint8", "int8"
        require(options.dtype in known, f"dtype must be one of {known}, not {options.dtype!r}")
        self._options, self.dtype = options, np.dtype(options.dtype)
        self._mean = [getattr(options, f"mean_{channel}") for channel in "rgba"]
        self._scale = [options.scale / (getattr(options, f"std_{x}") or 1) for x in "rgba"]
        self._jitter = options.max_random_contrast, options.max_random_illumination
        self.jitters = any(self._jitter)
        self._warn_of_the_unused()
        self._mean_image = None
        if options.mean_img and self.dtype != np.uint8:
            if not os.path.exists(options.mean_img):
                mean = ndarray.array(_mean_of(examples, augment, shape))
                ndarray.save(options.mean_img, {"mean_img": mean})
            self._mean, self._mean_image = [0] * 4, _loaded(options.mean_img, shape)

    def _warn_of_the_unused(self) -> None:
        # Programs pass these whatever the dtype, and count on their having no effect.
        has_mean = any(self._mean) or self._options.mean_img
        scales = self._scale != [1] * 4 or any(self._jitter)
        for is_unused, message in (
            (self.dtype == np.uint8 and has_mean, "no mean is subtracted from uint8 images"),
            (self.dtype != np.float32 and scales, f"{self.dtype} images are not scaled"),
            (any(self._mean) and self._options.mean_img, "mean_img replaces the channels' means"),
        ):
            if is_unused:
                warnings.warn(message, stacklevel=5)

    def mirrors(self, chance: Random) -> bool:
        return self._options.mirror or (self._options.rand_mirror and chance.random() < 0.5)

    def write(self, picture: Picture, out: np.ndarray, chance: Random) -> None:
        """`out` has its channels first."""
        mirrors = self.mirrors(chance)
        picture = picture.mirrored() if mirrors else picture
        if self.dtype == np.uint8:
            picture.render(out.transpose(1, 2, 0))
            return
        scale, shift = self._scale, [0.0] * 4
        if self.jitters:
            contrast, light = (chance.uniform(-limit, limit) for limit in self._jitter)
            scale, shift = [x * (1 + contrast) for x in scale], [x * light for x in scale]
        if self.dtype == np.float32 and self._mean_image is None:
            picture.render(out.transpose(1, 2, 0), normalise=(self._mean, scale, shift))
            return
        values = np.empty(out.shape, np.float32)
        picture.render(values.transpose(1, 2, 0))
        self._finish(values, out, np.array(mirrors), scale, shift)

    def write_windows(self, windows: Windows, out: np.ndarray) -> None:
        """As `write` for each, if it never `jitters`."""
        shift = [0.0] * 4
        if self.dtype == np.uint8 or (self.dtype == np.float32 and self._mean_image is None):
            windows.render(out, (self._mean, self._scale, shift))
            return
        values = np.empty(out.shape, np.float32)
        windows.render(values)
        self._finish(values, out, windows.table[:, -1], self._scale, shift)

    def _finish(
        self, values: np.ndarray, out: np.ndarray, mirrors: np.ndarray, scale: Any, shift: Any
    ) -> None:
        """What the kernels leave out, for one image or several: a mean image, and signed bytes."""
        channels, rows, columns = out.shape[-3:]
        mean, factor, term = np.array([self._mean, scale, shift], "f4")[:, :channels, None, None]
        if self._mean_image is not None:
            mean = self._mean_image[:, :rows, :columns]
            mean = np.stack([mean, mean[:, :, ::-1]])[mirrors.astype(np.intp)]
        if self.dtype == np.int8:
            out[...] = (values - np.floor(mean + 0.5)).clip(-128, 127)
        else:
            out[...] = (values - mean) * factor + term


def _mean_of(examples: Examples, augment: Any, shape: tuple[int, ...]) -> np.ndarray:
    def add(_: int, label: Any, content: bytes) -> None:
        planes = augment(examples.picture(content), label, chance).pixels().transpose(2, 0, 1)
        total[:, : planes.shape[1], : planes.shape[2]] += planes

    total, chance, count = np.zeros(shape), Random(0), 0
    for place in examples.order.places(0):
        examples.visit(place, add)
        count += 1
    return total / count


def _loaded(path: str, shape: tuple[int, ...]) -> np.ndarray:
    saved: Any = ndarray.load(path)
    arrays = list(saved.values()) if isinstance(saved, dict) else saved
    shapes = [array.shape for array in arrays]
    require(shapes == [shape], f"{path} must hold one mean image of shape {shape}, not {shapes}")
    return arrays[0].asnumpy().astype(np.float32)
