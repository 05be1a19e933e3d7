"""Decodes plain JPEG files straight into arrays.

`Image.open` parses in Python and `np.asarray` copies twice, both under the GIL. Here only the frame
header is read, and Pillow's decoder, which releases the GIL, writes into the array's memory.
"""

import struct
import warnings
from typing import NamedTuple

import numpy as np
from PIL import Image

_FRAMES = (0xC0, 0xC1, 0xC2)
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


def frame_of(data: bytes) -> Frame | None:
    """None for all but regular JPEG files of 8-bit grey or colour.

    The decoder trusts this size, so nothing is accepted that it could read in another way.
    """
    if data[:2] != b"\xff\xd8":
        return None
    at, size, exif = 2, None, b""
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
            return Frame(height, width, components, exif) if is_plain else None
        if marker in _FRAMES and not size:
            size = _FRAME.unpack_from(data, at + 4)
        elif marker not in _SKIPPED:
            return None
        elif marker == _EXIF and not exif and data[at + 4 : at + 10] == b"Exif\0\0":
            exif = data[at + 4 : at + 2 + length]
        at += 2 + length
    return None


def decode(data: bytes, frame: Frame, grey: bool) -> np.ndarray:
    """(height, width, channels). Colours are a view of pixels that have a fourth, unused byte."""
    mode = "L" if grey else "RGBX"
    pixels = np.empty((frame.height, frame.width, len(mode)), np.uint8)
    canvas = Image.frombuffer(mode, (frame.width, frame.height), pixels, "raw", mode, 0, 1)  # type: ignore[arg-type]
    canvas.readonly = 0
    try:
        canvas.frombytes(data, "jpeg", mode, "")
    except ValueError:
        # Large data sets have a few files that end early, and OpenCV gives what there is.
        canvas.frombytes(data + _END, "jpeg", mode, "")
        warnings.warn("a JPEG file ends early; any part that it lacks is grey", stacklevel=2)
    return pixels[:, :, :3]
