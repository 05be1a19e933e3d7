"""Between image files and arrays of (height, width, channels), with OpenCV's conventions.

JPEG and PNG are imagecodecs' work: Pillow takes three times as long over a thumbnail, and has no
16-bit colour. imagecodecs reads no PPM and only some kinds of BMP and TIFF, so the rare formats are
Pillow's. OpenCV reads them all, but refuses a JPEG that is cut short, and its wheels overwrite each
other.
"""

import functools
import io
import logging
import struct
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from remx.core.dtypes import uint8
from remx.core.errors import MXNetError
from remx.core.memory import empty
from remx.imaging import headers
from remx.imaging.headers import BASELINE, JPEG_END, JPEG_START, PNG_START, Header, Kind

try:
    import imagecodecs
except ModuleNotFoundError:
    from remx.imaging import pillow_codecs as imagecodecs  # type: ignore[no-redef]

# How to decode: the values of OpenCV's flags.
UNCHANGED, GREY, COLOR = -1, 0, 1
CHANNELS = {GREY: 1, COLOR: 3, UNCHANGED: 4}

# Raster formats only: Pillow would hand some others to outside programs.
_RARE_FORMATS = ("BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
FAILURES = (
    *(OSError, ValueError, SyntaxError, EOFError, struct.error),
    *(Image.DecompressionBombError, imagecodecs.JpegError),
    *(imagecodecs.PngError, imagecodecs.TiffError),
)
# Even a blank JPEG spends a bit on each block of 8 by 8, and deflate a byte on 1032 of a PNG's.
_JPEG_PIXELS_PER_BYTE, _PNG_PIXELS_PER_BYTE = 8 * 64, 8 * 1032
# Beyond this, new pages for each image cost more than memory from the pool does.
_POOLED_PIXELS = 1 << 16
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

# Before 2026.11 `jpeg_decode` tried a second decoder on damaged files; since, `jpeg8` is deprecated.
_decode_jpeg = getattr(imagecodecs, "jpeg8_decode", imagecodecs.jpeg_decode)

# libpng says this of every interlaced file, which it then decodes rightly.
logging.getLogger("imagecodecs").addFilter(lambda x: "Interlace handling" not in x.getMessage())


def decode(
    data: bytes,
    flag: int = COLOR,
    what: str = "",
    *,
    upright: bool = True,
    keep_depth: bool = False,
    most_pixels: int | None = None,
) -> np.ndarray:
    """RGB or grey; with UNCHANGED, whichever the file has, with its alpha and not turned upright.

    The values are bytes, or with UNCHANGED and `keep_depth` 16 bits if they are stored so.
    `what` names the data in errors.
    """
    read = _jpeg if data.startswith(JPEG_START) else _png if data.startswith(PNG_START) else _rare
    try:
        pixels, exif = read(data, flag, most_pixels)
    except FAILURES as error:
        why = "the format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        source = what or f"these {len(data)} bytes"
        raise MXNetError(f"cannot read an image from {source}: {why}") from error
    if pixels.itemsize == 2 and not (keep_depth and flag == UNCHANGED):
        pixels = (pixels >> 8).astype(np.uint8)
    pixels = with_channels(pixels[:, :, None] if pixels.ndim == 2 else pixels, flag)
    return _upright(pixels, exif) if exif and upright and flag != UNCHANGED else pixels


def plain_decoder(kind: Kind, channels: int) -> Callable[..., np.ndarray]:
    """The library's own function for a plain file. It takes the file, and an array as `out`."""
    if not kind.sampling:
        return imagecodecs.png_decode
    if kind.components == channels:
        return _decode_jpeg
    return functools.partial(_decode_jpeg, outcolorspace="GRAY" if channels == 1 else "RGB")


def room_for(length: int) -> np.ndarray:
    """Bytes to decode into. libjpeg-turbo is slow at aligned rows, which it writes past the cache."""
    return empty((length + 4,), uint8)[4:]


def _check_size(header: Header, most_pixels: int | None, room: int) -> None:
    # By default, where Pillow refuses the other formats.
    limit, (height, width, _) = most_pixels or 2 * (Image.MAX_IMAGE_PIXELS or 1 << 32), header
    if height * width > limit:
        raise ValueError(f"{width} by {height} pixels exceed the limit of {limit:,}")
    if height * width > room:
        raise ValueError(f"the file is too short to hold {width} by {height} pixels")


def _jpeg(data: bytes, flag: int, most_pixels: int | None) -> tuple[np.ndarray, bytes]:
    frame = headers.jpeg_frame(data)
    _check_size(frame.header, most_pixels, _JPEG_PIXELS_PER_BYTE * len(data))
    if frame.bits != 8:
        raise ValueError(f"a JPEG file must have 8 bits to a value, not {frame.bits}")
    is_grey = flag == GREY or (flag == UNCHANGED and frame.components == 1)
    space = "CMYK" if frame.components == 4 else "GRAY" if is_grey else "RGB"
    shape = *frame.header[:2], {"GRAY": 1, "RGB": 3, "CMYK": 4}[space]
    out = empty(shape, uint8) if shape[0] * shape[1] > _POOLED_PIXELS else None
    # Large data sets have a few files that are cut or damaged, and OpenCV gives what there is.
    try:
        pixels = _decode_jpeg(data, outcolorspace=space, out=out)
    except imagecodecs.JpegError:
        if frame.marker != BASELINE:
            raise
        data = data[: headers.jpeg_scan(data, frame).stop]
        pixels = _decode_jpeg(data, outcolorspace=space, out=out)
    if data.rfind(JPEG_END, frame.components_at) < 0:
        warnings.warn("a JPEG file ends early; any part that it lacks is blank", stacklevel=3)
    return _from_inks(pixels) if space == "CMYK" else pixels, frame.header.exif


def _from_inks(cmyk: np.ndarray) -> np.ndarray:
    """Adobe stores the inks inverted, so each is the light that it lets through."""
    black = cmyk[:, :, 3:].astype(np.uint16)
    return (black - ((255 - cmyk[:, :, :3]) * black >> 8)).astype(np.uint8)


def _png(data: bytes, flag: int, most_pixels: int | None) -> tuple[np.ndarray, bytes]:
    header, bare = headers.png_without_metadata(data)
    _check_size(header, most_pixels, _PNG_PIXELS_PER_BYTE * len(bare))
    try:
        return imagecodecs.png_decode(bare), header.exif
    except (imagecodecs.PngError, UnicodeDecodeError):  # its own message is often garbled
        raise ValueError("the PNG file is damaged or ends early") from None


def _rare(data: bytes, flag: int, most_pixels: int | None) -> tuple[np.ndarray, bytes]:
    picture: Any
    with Image.open(io.BytesIO(data), formats=_RARE_FORMATS) as picture:
        _check_size(Header(picture.height, picture.width, b""), most_pixels, 1 << 64)
        picture.load()
        exif = picture.info.get("exif", b"")
        if picture.mode.startswith("I"):  # 16 bits, which convert() would clip and not scale
            return np.array(picture, np.uint16), exif
        has_alpha = "A" in picture.getbands() or "transparency" in picture.info
        mode = "L" if picture.mode in ("1", "L") else "RGBA" if has_alpha else "RGB"
        return np.array(picture.convert(mode)), exif


def with_channels(pixels: np.ndarray, flag: int) -> np.ndarray:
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
    except (KeyError, TypeError, *FAILURES):  # broken tags do not spoil the picture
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
        return bytes(imagecodecs.png_encode(pixels, min(quality, 9), out=room))
    stream = io.BytesIO()
    options = {"quality": quality} if format_ in ("JPEG", "WEBP") else {}
    Image.fromarray(pixels).save(stream, format_, **options)
    return stream.getvalue()
