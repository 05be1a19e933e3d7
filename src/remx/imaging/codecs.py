"""Between image files and arrays of (height, width, channels), with OpenCV's conventions.

Every file goes through `decode_all`, and each format has one decoder. JPEG and PNG are imagecodecs'
work: Pillow takes several times as long over a thumbnail, and has no 16-bit colour. imagecodecs reads
no PPM and only some kinds of BMP and TIFF, so the rare formats are Pillow's. OpenCV reads them all,
but its wheels overwrite each other.
"""

import io
import itertools
import logging
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from remx.core.dtypes import uint8
from remx.core.errors import MXNetError
from remx.core.memory import empty
from remx.imaging import headers, strips
from remx.imaging.headers import JPEG_END, JPEG_START, PNG_START
from remx.imaging.library import library

# How to decode: the values of OpenCV's flags.
UNCHANGED, GREY, COLOR = -1, 0, 1
CHANNELS = {GREY: 1, COLOR: 3, UNCHANGED: 4}

# Raster formats only: Pillow would hand some others to outside programs.
_RARE_FORMATS = ("BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_FAILURES = (
    *(OSError, ValueError, SyntaxError, EOFError, struct.error),
    *(Image.DecompressionBombError, library.JpegError),
)
# Even a blank JPEG spends a bit on each block of 8 by 8, and deflate a byte on 1032 of a PNG's.
_JPEG_PIXELS_PER_BYTE, _PNG_PIXELS_PER_BYTE = 8 * 64, 8 * 1032
_ORIENTATION = 0x0112
# For each Exif orientation: whether to exchange the axes, then the steps along rows and columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

# Before 2026.11, `jpeg_decode` hands damaged files to a second decoder, which writes to them.
_decode_jpeg = library.jpeg8_decode

# libpng says this of every interlaced file, which it then decodes rightly.
logging.getLogger("imagecodecs").addFilter(lambda x: "Interlace handling" not in x.getMessage())


def decode(data: bytes, flag: int = COLOR, what: str = "", **options: Any) -> np.ndarray:
    """As `decode_all`, for one file."""
    return decode_all([data], flag, what or f"these {len(data)} bytes", **options)[0]


def decode_all(
    files: Sequence[bytes],
    flag: int,
    what: str,
    *,
    upright: bool = True,
    keep_depth: bool = False,
    most_pixels: int | None = None,
) -> list[np.ndarray]:
    """RGB or grey; with UNCHANGED, whichever a file has, with its alpha and not turned upright.

    The values are bytes, or with UNCHANGED and `keep_depth` 16 bits if they are stored so.
    `what` names the data in errors.
    """
    # By default, where Pillow refuses the other formats.
    limit = most_pixels or 2 * (Image.MAX_IMAGE_PIXELS or 1 << 32)
    try:
        # Stage by stage: with little Python between decodings, threads seldom meet at the GIL.
        readers = list(_readers(files, flag, limit))
        # libjpeg-turbo is slow at aligned rows, which it writes past the cache.
        starts = list(itertools.accumulate([reader.room for reader in readers], initial=4))
        memory = empty((starts[-1],), uint8)
        shared = _in_strips(files, readers) if len(files) > 1 else {}
        images = [
            shared[row] if row in shared else reader.read(data, memory, start)
            for row, (reader, data, start) in enumerate(zip(readers, files, starts))
        ]
    except _FAILURES as error:
        why = "the format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        raise MXNetError(f"cannot read an image from {what}: {why}") from error
    for number, (reader, pixels) in enumerate(zip(readers, images)):
        if pixels.itemsize == 2 and not (keep_depth and flag == UNCHANGED):
            images[number] = pixels = (pixels >> 8).astype(np.uint8)
        if pixels.shape[2] != CHANNELS[flag]:
            images[number] = pixels = _with_channels(pixels, flag)
        if reader.exif and upright and flag != UNCHANGED:
            images[number] = _upright(pixels, reader.exif)
    return images


def _readers(files: Sequence[bytes], flag: int, limit: int) -> Iterator[Any]:
    """Most JPEG files of a data set start with the same bytes, which are then parsed once."""
    known: dict[bytes, _Jpeg] = {}
    length = 0
    for data in files:
        reader = known.get(data[:length])
        if reader and len(data) >= reader.shortest:
            yield reader
        elif data.startswith(JPEG_START):
            reader = _Jpeg(data, flag, limit)
            length = reader.header_length
            known[data[:length]] = reader
            yield reader
        else:
            yield (_Png if data.startswith(PNG_START) else _Rare)(data, limit)


def _in_strips(files: Sequence[bytes], readers: Sequence[Any]) -> dict[int, np.ndarray]:
    rows_of: dict[Any, list[int]] = defaultdict(list)
    for row, reader in enumerate(readers):
        rows_of[reader].append(row)
    images: dict[int, np.ndarray] = {}
    for reader, rows in rows_of.items():
        if isinstance(reader, _Jpeg):
            images |= reader.read_together(files, rows)
    return images


def _check_size(height: int, width: int, limit: int, most_held: int) -> None:
    if height * width > limit:
        raise ValueError(f"{width} by {height} pixels exceed the limit of {limit:,}")
    if height * width > most_held:
        raise ValueError(f"the file is too short to hold {width} by {height} pixels")


class _Jpeg:
    """Reads the files that have one header, each into `room` bytes of the memory that it is given."""

    def __init__(self, data: bytes, flag: int, limit: int) -> None:
        height, width, components, self.exif, self.header_length = headers.jpeg_frame(data)
        _check_size(height, width, limit, _JPEG_PIXELS_PER_BYTE * len(data))
        is_grey = flag == GREY or (flag == UNCHANGED and components == 1)
        depth = 4 if components == 4 else 1 if is_grey else 3
        self._shape, self.room = (height, width, depth), height * width * depth
        self.shortest = height * width / _JPEG_PIXELS_PER_BYTE
        self._space = None if depth == components else "GRAY" if is_grey else "RGB"

    def read_together(self, files: Sequence[bytes], rows: list[int]) -> dict[int, np.ndarray]:
        return {} if self._space else strips.decode(files, rows, self._shape, self.header_length)

    def read(self, data: bytes, memory: np.ndarray, start: int) -> np.ndarray:
        pixels: np.ndarray = np.ndarray(self._shape, uint8, memory, start)
        try:
            _decode_jpeg(data, outcolorspace=self._space, out=pixels)
        except library.JpegError:
            # Large data sets have a few damaged files, and OpenCV gives what there is.
            data = headers.jpeg_until_damage(data, self.header_length)
            _decode_jpeg(data, outcolorspace=self._space, out=pixels)
        if data.rfind(JPEG_END) < self.header_length:
            warnings.warn("a JPEG file ends early; any part that it lacks is blank", stacklevel=4)
        return _from_inks(pixels) if self._shape[2] == 4 else pixels


class _Png:
    room = 0

    def __init__(self, data: bytes, limit: int) -> None:
        height, width, self.exif, self._bare = headers.png_without_metadata(data)
        _check_size(height, width, limit, _PNG_PIXELS_PER_BYTE * len(self._bare))

    def read(self, *_: Any) -> np.ndarray:
        try:
            pixels = library.png_decode(self._bare)
        except (library.PngError, UnicodeDecodeError):  # its own message is often garbled
            raise ValueError("the PNG file is damaged or ends early") from None
        return pixels if pixels.ndim == 3 else pixels[:, :, None]


class _Rare:
    room, exif = 0, b""

    def __init__(self, data: bytes, limit: int) -> None:
        self._picture = Image.open(io.BytesIO(data), formats=_RARE_FORMATS)
        _check_size(self._picture.height, self._picture.width, limit, limit)

    def read(self, *_: Any) -> np.ndarray:
        with self._picture as picture:
            picture.load()
            self.exif = picture.info.get("exif", b"")
            if picture.mode.startswith("I"):  # 16 bits, which convert() would clip and not scale
                return np.atleast_3d(np.array(picture, np.uint16))
            has_alpha = "A" in picture.getbands() or "transparency" in picture.info
            mode = "L" if picture.mode in ("1", "L") else "RGBA" if has_alpha else "RGB"
            return np.atleast_3d(np.array(picture.convert(mode)))


def _from_inks(cmyk: np.ndarray) -> np.ndarray:
    """Adobe stores the inks inverted, so each is the light that it lets through."""
    black = cmyk[:, :, 3:].astype(np.uint16)
    return (black - ((255 - cmyk[:, :, :3]) * black >> 8)).astype(np.uint8)


def _with_channels(pixels: np.ndarray, flag: int) -> np.ndarray:
    """From grey or RGB, either with or without alpha."""
    has = pixels.shape[2]
    wanted = 3 if flag == COLOR else 1 if flag == GREY else 4 if has == 2 else has
    if has == wanted:
        return pixels
    if has > 2 and wanted == 1:
        return np.array(Image.fromarray(pixels).convert("L"))[:, :, None]
    return _picked(pixels, ((0, 0, 0, 1) if has <= 2 else (0, 1, 2))[:wanted])


def _picked(pixels: np.ndarray, channels: tuple[int, ...]) -> np.ndarray:
    # Plane by plane, since NumPy is slow at runs of three values.
    return np.stack([pixels[:, :, channel] for channel in channels], -1)


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """Between RGB and OpenCV's BGR."""
    return pixels if pixels.shape[2] < 3 else _picked(pixels, (2, 1, 0, 3)[: pixels.shape[2]])


def _upright(pixels: np.ndarray, exif: bytes) -> np.ndarray:
    tags = Image.Exif()
    try:
        tags.load(exif)
        transposed, down, across = _TURNS[tags[_ORIENTATION]]
    except (KeyError, TypeError, *_FAILURES):  # broken tags do not spoil the picture
        return pixels
    return (pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across].copy()


def encode(pixels: np.ndarray, extension: str, quality: int, bgr: bool = False) -> bytes:
    """An image file. `quality` is from 1 to 100 for JPEG, and for PNG a compression from 0 to 9."""
    format_ = Image.registered_extensions().get(extension.lower())
    if format_ not in ("JPEG", "PNG", *_RARE_FORMATS):
        raise MXNetError(f"cannot write images as {extension!r}; use '.jpg' or '.png'")
    if (
        pixels.ndim not in (2, 3)
        or pixels.shape[2:] not in ((), (1,), (3,), (4,))
        or not pixels.size
    ):
        raise MXNetError(f"an image is (height, width) with 1, 3 or 4 channels, not {pixels.shape}")
    if pixels.dtype != np.uint8 and (pixels.dtype, format_) != (np.uint16, "PNG"):
        pixels = np.rint(pixels.astype(np.float64)).clip(0, 255).astype(np.uint8)
    pixels = swap_red_and_blue(np.atleast_3d(pixels)) if bgr else np.atleast_3d(pixels)
    kept = 0 if pixels.shape[2] == 1 else slice(3 if format_ == "JPEG" else 4)
    pixels, quality = pixels[:, :, kept].copy(), min(max(quality, 0), 100)
    if format_ == "PNG":
        room = bytearray(3 * pixels.nbytes + 1024)  # its own estimate is too low for narrow images
        return bytes(library.png_encode(pixels, min(quality, 9), out=room))
    stream = io.BytesIO()
    options = {"quality": quality} if format_ in ("JPEG", "WEBP") else {}
    Image.fromarray(pixels).save(stream, format_, **options)
    return stream.getvalue()
