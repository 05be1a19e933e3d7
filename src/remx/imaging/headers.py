"""The wrappings of image files: sizes and Exif tags, which are needed before any decoding."""

import re
import struct
from collections import defaultdict
from typing import NamedTuple

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n", b"\0\0\0\0IEND\xaeB`\x82"

# A marker that has a length after it. As in libjpeg, any other bytes are passed over.
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])(..)", re.DOTALL)
# Any marker but a restart ends the pixels.
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_MARKER, _SCAN = 0xE1, b"\xff\xda"
# The marker of the usual kind of frame, whose pixels come in one pass.
BASELINE = 0xC0
_NO_PIXELS = "the JPEG file ends before its pixels start"
_FRAME, _CHUNK, _IHDR = struct.Struct(">BHHB"), struct.Struct(">I4s"), struct.Struct(">4sIIxB")
# A whole JPEG file in YCbCr or grey, of under 256 by 256 pixels, that has its own quantization tables
# and no Exif tags. The last group is its height, width, number of components and first component.
_PLAIN_JPEG = re.compile(
    rb"""\xff\xd8 \xff\xe0\0\x10JFIF\0.{9}
    (?: \xff[\xe2-\xef\xfe]\0(?:%s) )*  # short comments
    \xff\xdb\0 (?:
        (?: \x43\0.{64} \xff\xdb\0\x43 | \x84\0.{64} ) \x01.{64}
        \xff[\xc0\xc2]\0\x11\x08 (\0[^\0]\0[^\0]\x03\x01[\x11\x21\x22]) \0\x02\x11\x01\x03\x11\x01
      | \x43\0.{64}
        \xff[\xc0\xc2]\0\x0b\x08 (\0[^\0]\0[^\0]\x01\x01\x11) \0
    ) .* \xff\xd9"""
    % b"|".join(rb"\x%02x.{%d}" % (length, length - 2) for length in range(2, 128)),
    re.DOTALL | re.VERBOSE,
)
# A PNG file of such a size, with 8 bits to a value, in which the pixels follow the header.
_PLAIN_PNG = re.compile(
    re.escape(PNG_START) + rb"\0\0\0\rIHDR(\0\0\0[^\0]\0\0\0[^\0]\x08[\0\2\6]).{7}(....)IDAT",
    re.DOTALL,
)
_PNG_COMPONENTS = {0: 1, 2: 3, 6: 4}


class Header(NamedTuple):
    height: int
    width: int
    exif: bytes


class JpegFrame(NamedTuple):
    header: Header
    bits: int
    components: int
    marker: int
    # Where the three bytes for each component start.
    components_at: int


class Kind(NamedTuple):
    height: int
    width: int
    components: int
    # A JPEG file's first sampling factors, across and down in a byte; 0 for a PNG file.
    sampling: int


def grouped(
    files: list[bytes], channels: int, most_pixels: int
) -> tuple[list[tuple[Kind, list[int]]], list[int]]:
    """The numbers of the plain files of each kind, and those of the others.

    A plain file is small, and its decoder gives `channels` with no step before or after.
    """
    by_header = defaultdict(list)
    for number, data in enumerate(files):
        if found := _PLAIN_JPEG.fullmatch(data):
            by_header[found[1] or found[2]].append(number)
            continue
        found = _PLAIN_PNG.match(data)
        # Exif tags could follow the pixels, unless only their checksum and the file's end do.
        is_plain = found and found.end() + int.from_bytes(found[2], "big") + 16 == len(data)
        by_header[found[1] if found and is_plain else b""].append(number)
    groups, others = [], by_header.pop(b"", [])
    for header, rows in by_header.items():
        if len(header) == 7:
            kind, fits = Kind(header[1], header[3], header[4], header[6]), channels != 4
        else:
            kind = Kind(header[7], header[3], _PNG_COMPONENTS[header[9]], 0)
            fits = kind.components == channels
        if fits and kind.height * kind.width <= most_pixels:
            groups.append((kind, rows))
        else:
            others += rows
    return groups, others


def jpeg_frame(data: bytes) -> JpegFrame:
    at, exif = len(JPEG_START), b""
    while found := _MARKER.search(data, at):
        marker, body = found[1][0], found.end()
        at = body + max(int.from_bytes(found[2], "big") - 2, 0)
        if marker in _FRAME_MARKERS and body + _FRAME.size <= len(data):
            bits, height, width, components = _FRAME.unpack_from(data, body)
            return JpegFrame(
                Header(height, width, exif), bits, components, marker, body + _FRAME.size
            )
        if marker == _EXIF_MARKER and not exif and data.startswith(b"Exif\0\0", body):
            exif = data[body:at]
    raise ValueError(_NO_PIXELS)


def jpeg_scan(data: bytes, frame: JpegFrame) -> range:
    """Where the first run of compressed pixels lies."""
    at = data.find(_SCAN, frame.components_at) + len(_SCAN)
    if at < frame.components_at:
        raise ValueError(_NO_PIXELS)
    start = at + int.from_bytes(data[at : at + 2], "big")
    end = _END_OF_SCAN.search(data, start)
    return range(start, end.start() if end else len(data))


def png_without_metadata(data: bytes) -> tuple[Header, bytes]:
    """The header, and the file with only the chunks that its pixels depend on.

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
    return Header(height, width, exif), b"".join([*kept, _PNG_END])
