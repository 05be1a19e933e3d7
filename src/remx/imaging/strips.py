"""Decodes JPEG thumbnails of one kind in one call, as the strips of a TIFF file.

A call for each takes the GIL back, and sets up a decoder. From libjpeg-turbo 3.2 on that asks the
processor for its features, which in a virtual machine takes longer than the decoding.
TIFF's Technical Note 2 lets each strip be a whole JPEG file.
"""

import math
import struct

import numpy as np
from packaging.version import Version

from remx.imaging import codecs
from remx.imaging.codecs import imagecodecs
from remx.imaging.headers import JPEG_START, Kind

_HAS_TIFF = hasattr(imagecodecs, "tiff_decode")  # or Pillow stands in for it
# Older releases set up a decoder quickly, and give strips as RGBA, by way of a copy. With them
# only thumbnails gain, and only if no others have to be put among them.
_IS_RECENT = _HAS_TIFF and Version(imagecodecs.__version__) >= Version("2026.11")
_FEWEST, _MOST_PIXELS = 4, 1 << (16 if _IS_RECENT else 12)
# They decode into a buffer of their own, whose rows a spare pixel keeps from being aligned.
_MARGIN = 0 if _IS_RECENT else 1
# A strip that lacks a Huffman table would use the last strip's. So each starts with tables that fail
# when they are used, since they have three codes of one bit.
_NO_TABLES = b"".join(bytes([slot, 3, *[0] * 18]) for slot in (0, 1, 2, 3, 16, 17, 18, 19))
_STRIP_START = JPEG_START + struct.pack(">2sH", b"\xff\xc4", 2 + len(_NO_TABLES)) + _NO_TABLES
_SHORT, _LONG, _JPEG, _BLACK_IS_ZERO, _YCBCR = 3, 4, 7, 1, 6
_START = struct.Struct("<4sI")


def decode(files: list[bytes], rows: list[int], kind: Kind, channels: int) -> np.ndarray | None:
    """The files at `rows`, from top to bottom, or None if they are better decoded singly.

    The pixels are grey, RGB or RGBA, and a row may have a spare one, depending on the library.
    """
    count, pixels = len(rows), kind.height * kind.width
    if count < (_FEWEST if _IS_RECENT else max(len(files), _FEWEST)) or pixels > _MOST_PIXELS:
        return None
    # TIFF does not give a colour file's luma.
    if not _HAS_TIFF or not kind.sampling or kind.components > channels:
        return None
    kind = kind._replace(width=kind.width + _MARGIN)
    tiff = _tiff_of([_STRIP_START + files[n][len(JPEG_START) :] for n in rows], kind)
    shape = count * kind.height, kind.width, kind.components if _IS_RECENT else 4
    sheet = codecs.room_for(math.prod(shape)).reshape(shape)
    try:
        imagecodecs.tiff_decode(tiff, asrgb=True, out=sheet)
    except codecs.FAILURES:
        return None
    # Before 2026.11, a strip that fails is left black in silence.
    return sheet if sheet[:, :, 0].reshape(count, -1)[:, ::17].any(1).all() else None


def _tiff_of(files: list[bytes], kind: Kind) -> bytes:
    """The images from top to bottom."""
    count, (height, width, components, sampling) = len(files), kind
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
