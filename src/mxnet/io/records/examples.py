"""Reads and decodes image records, singly or many at a time."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mxnet.io.options import require
from mxnet.io.records.order import Reading, RecordOrder
from remx.core.errors import MXNetError
from remx.formats.recordio_header import unpack, unpack_alike
from remx.formats.recordio_list import read_list
from remx.imaging.changes import Thumbnails
from remx.imaging.picture import Picture

_SAMPLE = 8
# Of an image that is decoded together with others.
_MOST_PIXELS = 1 << 16


class Example(NamedTuple):
    key: int
    label: Any
    picture: Picture


class Examples:
    """The ids, labels and images of records."""

    def __init__(self, reading: Reading) -> None:
        from remx.imaging import codecs

        self.order, self._channels = RecordOrder(reading), reading.data_shape[0]
        self._decode, self._decode_all = codecs.decode, codecs.decode_all
        self._flag = {count: flag for flag, count in codecs.CHANNELS.items()}[self._channels]
        self._list, self._labels = reading.path_imglist, None
        if self._list:
            if not os.path.isfile(self._list):
                raise MXNetError(f"there is no file {self._list}")
            self._labels = {x.id: np.array(x.labels, np.float32) for x in read_list(self._list)}
        # The length of the longest among the first few.
        sample = itertools.islice(self.order.places(0), _SAMPLE)
        located = map(self.order.locate, sample)
        self.usual_bytes = max(len(reader.payload(offset)) for reader, offset in located)

    @contextlib.contextmanager
    def blaming(self, place: int) -> Iterator[None]:
        """Puts the record's file and offset in any error."""
        try:
            yield
        except MXNetError as error:
            reader, offset = self.order.locate(place)
            raise reader.fault(offset, error) from None

    def record(self, place: int) -> tuple[int, Any, bytes]:
        """The id, the label and the image file."""
        reader, offset = self.order.locate(place)
        payload = reader.payload(offset)
        with self.blaming(place):
            (_, label, key, _), content = unpack(payload)
            if self._labels is not None:
                require(key in self._labels, f"its id, {key}, is not in {self._list}")
                label = self._labels[key]
        return key, label, content

    def example(self, place: int) -> Example:
        key, label, content = self.record(place)
        with self.blaming(place):
            picture = Picture(self._decode(content, self._flag))
            if picture.shape[2] != self._channels:
                raise MXNetError(f"the image has {picture.shape[2]} channels, not {self._channels}")
        return Example(key, label, picture)

    def together(self, places: list[int], label_width: int) -> tuple[Any, Any, Thumbnails] | None:
        """The ids, labels and decoded images of small, regular records, or else None."""
        unpacked = unpack_alike(self.order.payloads(places, self.usual_bytes * 3 // 2))
        if unpacked is None:
            return None
        ids, labels, contents = unpacked
        if self._labels is not None:
            listed = [self._labels.get(key, ()) for key in ids.tolist()]
            if set(map(len, listed)) != {label_width}:
                return None
            labels = np.array(listed)
        if labels.shape[1] != label_width:
            return None
        images = self._decode_all(contents, self._flag, "a record", most_pixels=_MOST_PIXELS)
        if self._channels == 4 and any(image.shape[2] != 4 for image in images):
            return None
        return ids, labels, Thumbnails(images)
