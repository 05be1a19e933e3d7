"""ImageRecordIter's changes of geometry and colour."""

import dataclasses
import math
from random import Random

import numpy as np

from mxnet.image import colours
from mxnet.image.geometry import _get_interp_method
from mxnet.io.options import require
from remx.core.cache import cached_property
from remx.runtime.pictures.picture import Picture
from remx.runtime.pictures.programs import shifted_hls, warped

_CROP_ATTEMPTS = 10
_ANY_METHOD = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resizing:
    resize: int = -1
    inter_method: int = 1

    def __post_init__(self) -> None:
        _get_interp_method(self.inter_method, chance=Random())

    def _method(self, picture: Picture, width: int, height: int, chance: Random) -> int:
        return _get_interp_method(self.inter_method, (*picture.shape[:2], height, width), chance)

    def scaled(self, picture: Picture, width: int, height: int, chance: Random) -> Picture:
        return picture.resized(width, height, self._method(picture, width, height, chance))

    def presized(self, picture: Picture, chance: Random) -> Picture:
        """With its shorter side at `resize`, if that is given."""
        if self.resize <= 0:
            return picture
        height, width = (side * self.resize // min(picture.shape[:2]) for side in picture.shape[:2])
        return self.scaled(picture, width, height, chance)


def framed(picture: Picture, x: int, y: int, width: int, height: int, fill: int) -> Picture:
    """The picture at (x, y) on a larger canvas."""
    rows, columns, channels = picture.shape
    canvas = np.full((height, width, channels), min(max(fill, 0), 255), np.uint8)
    picture.render(canvas[y : y + rows, x : x + columns])
    return Picture(canvas)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmenting(Resizing):
    """In order: resize, an affine map, pad, crop to size, jitter, shifts in HLS, and PCA noise."""

    aug_seq: str = "aug_default"
    rotate: int = -1
    rotate_list: tuple[int, ...] = ()
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    max_aspect_ratio: float = 0
    min_aspect_ratio: float | None = None
    max_random_scale: float = 1
    min_random_scale: float = 1
    max_img_size: float = 1e10
    min_img_size: float = 0
    fill_value: int = 255
    pad: int = 0
    rand_crop: bool = False
    random_resized_crop: bool = False
    max_random_area: float = 1
    min_random_area: float = 1
    max_crop_size: int = -1
    min_crop_size: int = -1
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.aug_seq == "aug_default", f"there is no aug_seq {self.aug_seq!r}")
        require(min(self._ratios) >= 0 and max(self._ratios) > 0, "aspect ratios must be positive")
        require(min(self._scales + self._areas) >= 0, "scales and areas cannot be negative")
        sizes = self.min_crop_size, self.max_crop_size
        require(sizes == (-1, -1) or 0 < sizes[0] <= sizes[1], f"{sizes} is no range of crop sizes")
        clashes = self.rand_crop or sizes != (-1, -1) or self._scales != (1, 1)
        require(
            not (self.random_resized_crop and clashes),
            "random_resized_crop does not go with rand_crop, crop sizes or random scales",
        )

    _scales = property(lambda self: (self.min_random_scale, self.max_random_scale))
    _areas = property(lambda self: (self.min_random_area, self.max_random_area))

    @cached_property
    def _ratios(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @cached_property
    def _warps(self) -> bool:
        return bool(
            max(self.rotate, self.max_rotate_angle, self.max_shear_ratio, self.min_img_size) > 0
            or self.rotate_list
            or self._scales != (1, 1)
            or (self._ratios != (1, 1) and not self.random_resized_crop)
            or self.max_img_size != 1e10
        )

    @cached_property
    def changes_colours(self) -> bool:
        jitter = self.brightness, self.contrast, self.saturation, self.pca_noise
        return max(*jitter, self.random_h, self.random_s, self.random_l) > 0

    @cached_property
    def only_crops(self) -> bool:
        """Whether `apply` only pads and crops, for an image that has `room`."""
        rescales = self.random_resized_crop or self.max_crop_size > 0
        draws_method = self.resize > 0 and self.inter_method == _ANY_METHOD
        return not (self._warps or self.changes_colours or rescales or draws_method)

    def room(self, size: tuple[int, int], width: int, height: int) -> tuple[int, int] | None:
        """What a crop leaves of the padded image, across and down. None if it needs resizing."""
        rows, columns = size
        across, down = (spare + 2 * max(self.pad, 0) for spare in (columns - width, rows - height))
        keeps_size = self.resize <= 0 or self.resize == min(rows, columns)
        return (across, down) if keeps_size and min(across, down) >= 0 else None

    def apply(self, picture: Picture, width: int, height: int, chance: Random) -> Picture:
        picture = self.presized(picture, chance)
        if self._warps:
            picture = self._warped(picture, width, height, chance)
        if self.pad > 0:
            rows, columns = (side + 2 * self.pad for side in picture.shape[:2])
            picture = framed(picture, self.pad, self.pad, columns, rows, self.fill_value)
        picture = self._cropped(picture, width, height, chance)
        return self._recoloured(picture, chance) if self.changes_colours else picture

    def _warped(self, picture: Picture, width: int, height: int, chance: Random) -> Picture:
        degrees = chance.randint(-self.max_rotate_angle, self.max_rotate_angle)
        if self.rotate_list or self.rotate > 0:
            degrees = chance.choice(self.rotate_list or (self.rotate,))
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        shear = chance.uniform(-self.max_shear_ratio, self.max_shear_ratio)
        scale = max(chance.uniform(*self._scales), 1e-6)
        ratio = 1 if self.random_resized_crop else max(chance.uniform(*self._ratios), 1e-6)
        stretch = np.array([[1, shear * ratio], [0, ratio]]) * (2 * scale / (1 + ratio))
        backward = np.linalg.inv(stretch @ [[cos, sin], [-sin, cos]])
        old = np.array(picture.shape[1::-1])
        new = (old * scale).clip(max(self.min_img_size, 1), self.max_img_size)
        columns, rows = map(int, new)
        matrix = np.column_stack([backward, (old - backward @ new) / 2])
        method = self._method(picture, columns, rows, chance)
        crops_plainly = self.pad <= 0 and self.max_crop_size <= 0 and not self.random_resized_crop
        if crops_plainly and width <= columns and height <= rows:  # so only the crop is computed
            corner = corner_of(columns - width, rows - height, chance if self.rand_crop else None)
            matrix[:, 2] += backward @ corner
            columns, rows = width, height
        return warped(picture, matrix, columns, rows, method, min(max(self.fill_value, 0), 255))

    def _cropped(self, picture: Picture, width: int, height: int, chance: Random) -> Picture:
        rows, columns, _ = picture.shape
        if self.random_resized_crop and (self._areas, self._ratios) != ((1, 1), (1, 1)):
            for _ in range(_CROP_ATTEMPTS):
                area = chance.uniform(*self._areas) * rows * columns
                ratio = max(chance.uniform(*self._ratios), 1e-6) ** chance.choice((1, -1))
                across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
                if 0 < across <= columns and 0 < down <= rows:
                    region = _region(picture, across, down, chance)
                    return self.scaled(region, width, height, chance)
        placing = chance if self.rand_crop else None
        if self.max_crop_size > 0:
            size = f"{columns} by {rows} pixels"
            require(self.max_crop_size <= min(rows, columns), f"max_crop_size exceeds its {size}")
            side = chance.randint(self.min_crop_size, self.max_crop_size)
            return self.scaled(_region(picture, side, side, placing), width, height, chance)
        if rows < height:
            picture = self.scaled(picture, columns * height // rows, height, chance)
            rows, columns, _ = picture.shape
        if columns < width:
            picture = self.scaled(picture, width, rows * width // columns, chance)
        return _region(picture, width, height, placing)

    def _recoloured(self, picture: Picture, chance: Random) -> Picture:
        for name in chance.sample(("brightness", "contrast", "saturation"), 3):
            if (spread := getattr(self, name)) > 0:
                factor = 1 + chance.uniform(-spread, spread)
                if name == "contrast":
                    picture = Picture(picture.render())
                    matrix = colours.contrast(factor, picture.pixels())
                else:
                    matrix = getattr(colours, name)(factor)
                picture = Picture(picture.render(colours=matrix))
        if any(limits := (self.random_h, self.random_l, self.random_s)):
            # Small shifts are likelier than large ones.
            shares = [(chance.uniform(-1, 1) + 4 * chance.uniform(-1, 1)) / 5 for _ in limits]
            picture = shifted_hls(picture, *(x * share for x, share in zip(limits, shares)))
        if self.pca_noise > 0:
            strengths = [chance.gauss(0, self.pca_noise) for _ in range(3)]
            picture = Picture(picture.render(colours=colours.lighting(strengths)))
        return picture


def corner_of(across: int, down: int, chance: Random | None) -> tuple[int, int]:
    """Of a region with this much room to spare: a random one or, without `chance`, the central."""
    if chance is None:
        return across // 2, down // 2
    # What randrange draws, without its costly checks.
    while (x := chance.getrandbits((across + 1).bit_length())) > across:
        pass
    while (y := chance.getrandbits((down + 1).bit_length())) > down:
        pass
    return x, y


def _region(picture: Picture, width: int, height: int, chance: Random | None) -> Picture:
    x, y = corner_of(picture.shape[1] - width, picture.shape[0] - height, chance)
    return picture.cropped(x, y, width, height)
