"""The wrappings of image files: sizes and Exif tags, which are needed before any decoding."""

import re
import struct

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n", b"\0\0\0\0IEND\xaeB`\x82"

# The markers that have a length after them. As in libjpeg, any other bytes are passed over.
_SEGMENTS = frozenset(range(0xFF02, 0xFFFF)) - set(range(0xFFD0, 0xFFD9))
_FRAMES = frozenset(range(0xFFC0, 0xFFD0)) - {0xFFC4, 0xFFC8, 0xFFCC}
_BASELINE, _EXIF, _SCAN = 0xFFC0, 0xFFE1, b"\xff\xda"
# Any marker but a restart ends the pixels.
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
# A marker and a length, and if it is a frame's, the bits, height, width and number of components.
_SEGMENT = struct.Struct(">HHBHHB")
_CHUNK, _IHDR = struct.Struct(">I4s"), struct.Struct(">4sIIxB")


def jpeg_frame(data: bytes) -> tuple[int, int, int, bytes, int]:
    """The height, the width, the number of components, the Exif tags, and how many bytes say so."""
    at, exif, last = 2, b"", len(data) - _SEGMENT.size
    while 0 <= at <= last:
        marker, length, bits, height, width, components = _SEGMENT.unpack_from(data, at)
        if marker in _FRAMES:
            if bits != 8:
                raise ValueError(f"a JPEG file must have 8 bits to a value, not {bits}")
            return height, width, components, exif, at + _SEGMENT.size
        if marker == _EXIF and not exif and data.startswith(b"Exif\0\0", at + 4):
            exif = data[at + 4 : at + 2 + length]
        at = at + 2 + length if marker in _SEGMENTS else data.find(0xFF, at + 1)
    raise ValueError("the JPEG file ends before its pixels start")


def jpeg_until_damage(data: bytes, header_length: int) -> bytes:
    """A file whose pixels come in one pass, up to the first marker among them. Others stay whole."""
    marker = _SEGMENT.unpack_from(data, header_length - _SEGMENT.size)[0]
    scan = data.find(_SCAN, header_length) + len(_SCAN)
    if marker != _BASELINE or scan < header_length:
        return data
    end = _END_OF_SCAN.search(data, scan + int.from_bytes(data[scan : scan + 2], "big"))
    return data[: end.start()] if end else data


def png_without_metadata(data: bytes) -> tuple[int, int, bytes, bytes]:
    """The height, the width, the Exif tags, and the file with only the chunks that its pixels need.

    libpng would inflate the others, at any cost, and print warnings about them.
    """
    first, width, height, colour_type = _IHDR.unpack_from(data, len(PNG_START) + 4)
    if first != b"IHDR":
        raise ValueError("the PNG file has no header")
    at, exif, kept = len(PNG_START), b"", [PNG_START]
    while at + _CHUNK.size < len(data):
        length, kind = _CHUNK.unpack_from(data, at)
        end = at + length + 12
        # OpenCV gives a grey image no alpha for a transparent level.
        if kind in (b"IDAT", b"IHDR", b"PLTE") or (kind == b"tRNS" and colour_type):
            kept.append(data[at:end])
        elif kind == b"eXIf":
            exif = data[at + _CHUNK.size : end - 4]
        elif kind == b"IEND":
            break
        at = end
    return height, width, exif, b"".join([*kept, _PNG_END])
