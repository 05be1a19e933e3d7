"""Decodes JPEG thumbnails that share their header in one call, as the strips of a TIFF file.

A call for each takes the GIL back and sets up a decoder, which together cost more than the pixels.
TIFF's Technical Note 2 lets each strip be a whole JPEG file. The same libjpeg decodes it, and since
every strip has the same tables and no marker among its pixels, none can affect another.
"""

import re
import struct
from collections.abc import Sequence

import numpy as np

from remx.core.cache import LRU
from remx.imaging.library import library

_FEWEST, _MOST_PIXELS = 4, 1 << 12
# JFIF makes three components YCbCr, as TIFF will take them.
_JFIF = b"\xff\xd8\xff\xe0\0\x10JFIF\0"
# A frame's components, of which only the first is sampled more finely; then up to the first pixels.
_COMPONENTS = re.compile(
    rb"(?:\x01([\x11\x21\x22]).\x02\x11.\x03\x11.|\x01\x11.)(?=\xff)"
    rb".*?\xff\xda\0(?:\x0c\x03.{9}|\x08\x01.{5})",
    re.DOTALL,
)
_MARKER = re.compile(rb"\xff[^\0]")
_BASELINE, _END = b"\xff\xc0", b"\xff\xd9"
_SHORT, _LONG, _JPEG, _BLACK_IS_ZERO, _YCBCR = 3, 4, 7, 1, 6
_START = struct.Struct("<4sI")

_sound_headers: LRU[bool] = LRU(256)


def decode(
    files: Sequence[bytes], rows: Sequence[int], shape: tuple[int, int, int], components_at: int
) -> dict[int, np.ndarray]:
    """Those of the files at `rows` that can share a call. All have a frame of this shape."""
    first, (height, width, components) = files[rows[0]], shape
    if len(rows) < _FEWEST or height * width > _MOST_PIXELS or not hasattr(library, "tiff_decode"):
        return {}
    found = _COMPONENTS.match(first, components_at)
    is_plain = first.startswith(_JFIF) and first.startswith(_BASELINE, components_at - 10)
    if not (found and is_plain and components == (3 if found[1] else 1)):
        return {}
    header = first[: found.end()]
    rows = [row for row in rows if _is_whole(files[row], header)]
    if len(rows) < _FEWEST or not _is_sound(files[rows[0]], header):
        return {}
    tiff = _tiff_of([files[row] for row in rows], shape, found[1][0] if found[1] else 0x11)
    return dict(zip(rows, library.tiff_decode(tiff).reshape(len(rows), *shape)))


def _is_whole(data: bytes, header: bytes) -> bool:
    marker = data.startswith(header) and _MARKER.search(data, len(header))
    return bool(marker and marker.end() == len(data) and marker[0] == _END)


def _is_sound(data: bytes, header: bytes) -> bool:
    """Only its header can make a whole file fail, and TIFF would leave such a strip black."""
    if header not in _sound_headers:
        try:
            library.jpeg8_decode(data)
        except library.JpegError:
            return False
        _sound_headers.put(header, True)
    return True


def _tiff_of(files: Sequence[bytes], shape: tuple[int, int, int], sampling: int) -> bytes:
    """The images from top to bottom."""
    count, (height, width, components) = len(files), shape
    across, down = divmod(sampling, 16)
    lengths = np.fromiter(map(len, files), "<u4", count)
    offsets_at, lengths_at = _START.size, _START.size + lengths.nbytes
    tags_at = lengths_at + lengths.nbytes
    tags = [
        (256, _LONG, 1, width),  # ImageWidth
        (257, _LONG, 1, height * count),  # ImageLength
        (258, _SHORT, 1, 8),  # BitsPerSample
        (259, _SHORT, 1, _JPEG),  # Compression
        (262, _SHORT, 1, _YCBCR if components == 3 else _BLACK_IS_ZERO),  # Photometric
        (273, _LONG, count, offsets_at),  # StripOffsets
        (277, _SHORT, 1, components),  # SamplesPerPixel
        (278, _LONG, 1, height),  # RowsPerStrip
        (279, _LONG, count, lengths_at),  # StripByteCounts
        (530, _SHORT, 2, across | down << 16),  # YCbCrSubSampling
    ]
    directory = struct.pack(f"<H{'HHII' * len(tags)}4x", len(tags), *sum(tags, ()))
    offsets = (tags_at + len(directory) + lengths.cumsum() - lengths).astype("<u4")
    start = _START.pack(b"II*\0", tags_at)
    return b"".join([start, offsets.tobytes(), lengths.tobytes(), directory, *files])
