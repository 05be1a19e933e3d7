"""Decodes plain PNG files with a kernel, which undoes their filters faster than Pillow does."""

import importlib
import struct
import zlib
from typing import NamedTuple

import numpy as np
from PIL import Image

from remx.backends import selection
from remx.formats import images

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_IMAGE, _CHUNK = struct.Struct(">IIBB3s"), struct.Struct(">I4s")
# By colour type: grey, RGB and RGBA.
_CHANNELS = {0: 1, 2: 3, 6: 4}
_ACCEPTED = {images.GREY: (1,), images.COLOR: (1, 3, 4), images.UNCHANGED: (4,)}
# Deflate cannot shrink anything further.
_MOST_PIXELS_PER_BYTE = 1032
# Chunks that change no pixel as Pillow or OpenCV decodes it.
_HARMLESS = frozenset({b"IHDR", b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD", b"sBIT"})
_END = b"\0\0\0\0IEND\xaeB`\x82"


class _Header(NamedTuple):
    height: int
    width: int
    channels: int
    # All the bytes before the pixels, so that files which start with them share the header.
    prefix: bytes


def decode(
    files: list[bytes], flag: int, most_pixels: int = 1 << 32
) -> tuple[np.ndarray, list[tuple[int, int]]] | None:
    """The pixels and sizes, as in `small_images.Decoded`. None if any file is not plain or is faulty."""
    most_pixels = min(most_pixels, Image.MAX_IMAGE_PIXELS or most_pixels)
    streams, shapes, header = [], [], None
    for data in files:
        if not (header and data.startswith(header.prefix)):
            header = _header_of(data)
        if not (header and header.channels in _ACCEPTED[flag]):
            return None
        stream = _stream_of(data, header) or b""
        if header.height * header.width > min(most_pixels, len(stream) * _MOST_PIXELS_PER_BYTE):
            return None
        streams.append(stream)
        shapes.append(header[:3])
    if not selection.llvm():
        return None
    kernel = importlib.import_module("remx.backends.llvm.data.inflating")
    pixels = kernel.decode(streams, shapes, 1 if flag == images.GREY else 4)
    return None if pixels is None else (pixels, [shape[:2] for shape in shapes])


def _header_of(data: bytes) -> _Header | None:
    """None for all but regular files of 8-bit grey or colour that are not interlaced."""
    if not data.startswith(_START):
        return None
    at = 8
    while at + 12 <= len(data):
        length, kind = _CHUNK.unpack_from(data, at)
        if kind == b"IDAT":
            width, height, bits, colour, methods = _IMAGE.unpack_from(data, len(_START))
            is_plain = width * height and bits == 8 and colour in _CHANNELS and not any(methods)
            return _Header(height, width, _CHANNELS[colour], data[:at]) if is_plain else None
        end = at + 8 + length
        checksum = zlib.crc32(data[at + 4 : end]).to_bytes(4, "big")
        if (
            kind not in _HARMLESS
            or (kind == b"IHDR") != (at == 8)
            or data[end : end + 4] != checksum
        ):
            return None
        at = end + 4
    return None


def _stream_of(data: bytes, header: _Header) -> bytes | None:
    """The zlib stream of filtered rows. None unless the file has nothing else after its header."""
    at, last, parts = len(header.prefix), len(data) - len(_END), []
    while at < last:
        length, kind = _CHUNK.unpack_from(data, at)
        if kind != b"IDAT":
            return None
        parts.append(data[at + 8 : at + 8 + length])
        at += length + 12
    return b"".join(parts) if data[at:] == _END else None
