"""Finds the compressed pixels of plain PNG files, which a kernel can then decode."""

import struct
import zlib
from typing import NamedTuple

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_IMAGE, _CHUNK = struct.Struct(">IIBB3s"), struct.Struct(">I4s")
# By colour type: grey, RGB and RGBA.
_CHANNELS = {0: 1, 2: 3, 6: 4}
# Chunks that change no pixel as Pillow or OpenCV decodes it.
_HARMLESS = frozenset({b"IHDR", b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD", b"sBIT"})
_END = b"\0\0\0\0IEND\xaeB`\x82"


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    # All the bytes before the pixels, so that files which start with them share the header.
    prefix: bytes


def header_of(data: bytes) -> Header | None:
    """None for all but regular files of 8-bit grey or colour that are not interlaced."""
    if not data.startswith(_START):
        return None
    at = 8
    while at + 12 <= len(data):
        length, kind = _CHUNK.unpack_from(data, at)
        if kind == b"IDAT":
            width, height, bits, colour, methods = _IMAGE.unpack_from(data, len(_START))
            is_plain = width * height and bits == 8 and colour in _CHANNELS and not any(methods)
            return Header(height, width, _CHANNELS[colour], data[:at]) if is_plain else None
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


def stream_of(data: bytes, header: Header) -> bytes | None:
    """The zlib stream of filtered rows. None unless the file has nothing else after its header."""
    at, last, parts = len(header.prefix), len(data) - len(_END), []
    while at < last:
        length, kind = _CHUNK.unpack_from(data, at)
        if kind != b"IDAT":
            return None
        parts.append(data[at + 8 : at + 8 + length])
        at += length + 12
    return b"".join(parts) if data[at:] == _END else None
