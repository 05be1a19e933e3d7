"""Decodes plain JPEG files straight into arrays.

`Image.open` parses in Python and `np.asarray` copies twice, both under the GIL. Here only the frame
header is read, and Pillow's decoder, which releases the GIL, writes into the array's memory.
"""

import struct
import warnings
from typing import NamedTuple

import numpy as np
from PIL import Image

_PROGRESSIVE = 0xC2
_FRAMES = (0xC0, 0xC1, _PROGRESSIVE)
# Subsampled colours are blended with those of rows up to this far below.
_CONTEXT = 8
_EXIF, _SCAN = 0xE1, 0xDA
_END = b"\xff\xd9"
# Tables, the restart interval, comments and applications' data.
_SKIPPED = frozenset({0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)})
_SEGMENT, _FRAME = struct.Struct(">BBH"), struct.Struct(">BHHB")
# Even a blank image spends a bit on each block of 8 by 8 pixels.
_MOST_PIXELS_PER_BYTE = 512


class Frame(NamedTuple):
    height: int
    width: int
    components: int
    exif: bytes
    # Where the height is stored; 0 in a progressive file, which is always decoded whole.
    height_at: int
    # The bytes that all this follows from, so that files which start with them share the frame.
    header_size: int


def frame_of(data: bytes) -> Frame | None:
    """None for all but regular JPEG files of 8-bit grey or colour.

    The decoder trusts this size, so nothing is accepted that it could read in another way.
    """
    if data[:2] != b"\xff\xd8":
        return None
    at, size, exif, height_at = 2, None, b"", 0
    while at + 10 <= len(data):
        lead, marker, length = _SEGMENT.unpack_from(data, at)
        if lead != 0xFF or length < 2:
            return None
        if marker == _SCAN and size:
            bits, height, width, components = size
            if height * width > _MOST_PIXELS_PER_BYTE * len(data):
                raise ValueError(f"{len(data)} bytes cannot hold {width} by {height} pixels")
            fits = 0 < height * width <= (Image.MAX_IMAGE_PIXELS or 1 << 32)
            is_plain = fits and bits == 8 and components in (1, 3)
            return Frame(height, width, components, exif, height_at, at + 4) if is_plain else None
        if marker in _FRAMES and not size:
            size = _FRAME.unpack_from(data, at + 4)
            height_at = 0 if marker == _PROGRESSIVE else at + 5
        elif marker not in _SKIPPED:
            return None
        elif marker == _EXIF and not exif and data[at + 4 : at + 10] == b"Exif\0\0":
            exif = data[at + 4 : at + 2 + length]
        at += 2 + length
    return None


class Decoding:
    """`pixels` is (height, width, channels); colours have a fourth, unused byte between them."""

    def __init__(self, data: bytes, frame: Frame, grey: bool) -> None:
        self._data, self._frame, self._mode = data, frame, "L" if grey else "RGBX"
        self._memory = np.empty((frame.height, frame.width, len(self._mode)), np.uint8)
        self.pixels, self._loaded = self._memory[:, :, :3], 0

    def load(self, rows: int) -> None:
        """Fills at least the first `rows`, by telling the decoder that the image ends after them."""
        if rows <= self._loaded:
            return
        data, mode, (height, width, _, _, at, _) = self._data, self._mode, self._frame
        if at and rows + _CONTEXT < height:
            height, view = rows + _CONTEXT, memoryview(data)
            data = b"".join([view[:at], height.to_bytes(2, "big"), view[at + 2 :]])
        else:
            rows = height
        canvas = Image.frombuffer(mode, (width, height), self._memory, "raw", mode, 0, 1)
        canvas.readonly = 0
        try:
            canvas.frombytes(data, "jpeg", mode, "")
        except ValueError:
            # Large data sets have a few files that end early, and OpenCV gives what there is.
            canvas.frombytes(data + _END, "jpeg", mode, "")
            warnings.warn("a JPEG file ends early; any part that it lacks is grey", stacklevel=2)
        self._loaded = rows
