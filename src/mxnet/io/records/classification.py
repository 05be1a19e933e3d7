"""Iterators over records of images and their classes."""

import dataclasses
from random import Random
from typing import Any

import numpy as np

from mxnet.io.options import require, shared_out
from mxnet.io.records.augmenting import Augmenting, corner_of
from mxnet.io.records.batches import RecordIter
from mxnet.io.records.examples import Examples
from mxnet.io.records.normalising import Normaliser, Normalising
from mxnet.io.records.order import Reading
from remx.core.errors import MXNetError
from remx.runtime.pictures.picture import Picture
from remx.runtime.pictures.windows import Windows


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Reading(Reading):
    label_width: int = 1


class _Classifying:
    def __init__(
        self,
        reading: _Reading,
        augmenting: Augmenting,
        normalising: Normalising,
        examples: Examples,
    ) -> None:
        channels, self._height, self._width = reading.data_shape
        require(reading.label_width > 0, "label_width must be positive")
        require(channels == 3 or not augmenting.changes_colours, "colour changes need 3 channels")
        self._augmenting, self._label_width = augmenting, reading.label_width
        self._normaliser = Normaliser(normalising, reading.data_shape, examples, self._augmented)
        self.dtype = self._normaliser.dtype
        self.label_shape: tuple[int, ...] = (self._label_width,) if self._label_width > 1 else ()
        self.takes_one_call = augmenting.only_crops and not self._normaliser.jitters

    def _augmented(self, picture: Picture, _: Any, chance: Random) -> Picture:
        return self._augmenting.apply(picture, self._width, self._height, chance)

    def write(self, picture: Picture, label: Any, out: np.ndarray, chance: Random) -> Any:
        count = 1 if isinstance(label, float) else len(label)
        if count != self._label_width:
            raise MXNetError(f"it has {count} labels, but label_width is {self._label_width}")
        self._normaliser.write(self._augmented(picture, label, chance), out, chance)
        return label if self.label_shape or isinstance(label, float) else label[0]

    def write_together(
        self, pixels: np.ndarray, sizes: list[tuple[int, int]], out: np.ndarray, chances: Any
    ) -> None:
        augmenting, mirrors = self._augmenting, self._normaliser.mirrors
        rooms: Any = {size: augmenting.room(size, self._width, self._height) for size in set(sizes)}
        if not self.takes_one_call or None in rooms.values():
            self._write_each(pixels, sizes, out, chances)
            return
        table: list[int] = []
        pad, is_random = max(augmenting.pad, 0), augmenting.rand_crop
        for size, chance in zip(sizes, chances):
            across, down = rooms[size]
            x, y = corner_of(across, down, chance if is_random else None)
            table += size[0], size[1], x - pad, y - pad, mirrors(chance)
        fill = min(max(augmenting.fill_value, 0), 255)
        windows = Windows(pixels, np.array(table, np.int32).reshape(-1, 5), fill)
        self._normaliser.write_windows(windows, out)

    def _write_each(
        self, pixels: np.ndarray, sizes: list[tuple[int, int]], out: np.ndarray, chances: Any
    ) -> None:
        channels, start = out.shape[1], 0
        for size, planes, chance in zip(sizes, out, chances):
            image = np.ndarray((*size, 1 if channels == 1 else 4), np.uint8, pixels, start)
            picture = self._augmented(Picture(image[:, :, :channels]), None, chance)
            self._normaliser.write(picture, planes, chance)
            start += image.size


class ImageRecordIter(RecordIter):
    """Augmented NCHW batches of RGB from `path_imgrec`, decoded on `preprocess_threads` threads.

    It needs `data_shape` and `batch_size`. The other options are MXNet's, and are the fields of
    `Reading`, `Augmenting` and `Normalising`. A batch's `index` has the ids of its records.
    """

    _dtype: str | None = None

    def __init__(self, **options: Any) -> None:
        name = type(self).__name__
        if (dtype := options.get("dtype") or self._dtype) is not None:
            options["dtype"] = dtype if isinstance(dtype, str) else np.dtype(dtype).name
            require(self._dtype in (None, options["dtype"]), f"{name} gives only {self._dtype}")
        reading, augmenting, normalising = shared_out(
            name, options, _Reading, Augmenting, Normalising
        )
        examples = Examples(reading)
        super().__init__(
            reading, examples, _Classifying(reading, augmenting, normalising, examples)
        )


class ImageRecordUInt8Iter(ImageRecordIter):
    """ImageRecordIter with `dtype="uint8"`: grey levels as they are."""

    _dtype = "uint8"


class ImageRecordInt8Iter(ImageRecordIter):
    """ImageRecordIter with `dtype="int8"`: grey levels less the rounded mean."""

    _dtype = "int8"


ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter
