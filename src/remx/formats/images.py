"""Between image files and arrays of (height, width, channels), with OpenCV's conventions."""

import io
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from remx.core.errors import MXNetError
from remx.formats import jpeg

# How to decode: the values of OpenCV's flags.
UNCHANGED, GREY, COLOR = -1, 0, 1

# Raster formats only: Pillow would hand some others to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_FAILURES = (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError)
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


def turn_of(exif: bytes) -> tuple[bool, int, int] | None:
    tags = Image.Exif()
    try:
        tags.load(exif)
        return _TURNS.get(tags.get(_ORIENTATION, 1))
    except (TypeError, *_FAILURES):  # broken tags do not spoil the picture
        return None


def _decode_any(data: bytes, flag: int) -> tuple[np.ndarray, bytes]:
    picture: Any
    with Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
        picture.load()
        exif = picture.info.get("exif", b"")
        if picture.mode.startswith("I"):  # 16 bits, which convert() would clip and not scale
            if flag == UNCHANGED:
                return np.atleast_3d(np.array(picture, np.uint16)), exif
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        mode = "RGB" if flag else "L"
        if flag == UNCHANGED and picture.mode in ("1", "L"):
            mode = "L"
        elif flag == UNCHANGED and ("A" in picture.mode or "transparency" in picture.info):
            mode = "RGBA"
        elif picture.mode == "P" and "transparency" in picture.info:
            picture = picture.convert("RGBA")
        converted = picture if picture.mode == mode else picture.convert(mode)
        return np.atleast_3d(np.array(converted)), exif


def decode_later(
    data: bytes, flag: int = COLOR, what: str = "", upright: bool = True
) -> tuple[np.ndarray, Callable[[int], None] | None]:
    """As `decode`. If a function is given too, it must be asked for the number of rows to fill."""

    def failure(error: Exception) -> MXNetError:
        why = "the format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        return MXNetError(f"cannot read an image from {what or f'these {len(data)} bytes'}: {why}")

    def load(rows: int) -> None:
        try:
            decoding.load(rows)
        except _FAILURES as error:
            raise failure(error) from error

    try:
        frame = jpeg.frame_of(data)
        if frame is None:
            pixels, exif = _decode_any(data, flag)
        else:
            grey = flag == GREY or (flag == UNCHANGED and frame.components == 1)
            decoding = jpeg.Decoding(data, frame, grey)
            pixels, exif = decoding.pixels, frame.exif
    except _FAILURES as error:
        raise failure(error) from error
    turn = turn_of(exif) if exif and upright and flag != UNCHANGED else None
    if turn is None:
        return pixels, load if frame else None
    if frame:
        load(frame.height)
    transposed, down, across = turn
    return (pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across].copy(), None


def decode(data: bytes, flag: int = COLOR, what: str = "", upright: bool = True) -> np.ndarray:
    """RGB or grey; with UNCHANGED, whichever the file has, with its alpha and as it is stored.

    There may be gaps between the pixels, which `compact` closes. `what` names the data in errors.
    """
    pixels, load = decode_later(data, flag, what, upright)
    if load:
        load(len(pixels))
    return pixels


def compact(pixels: np.ndarray, bgr: bool = False) -> np.ndarray:
    """What `decode` gave, row-major, with red and blue exchanged if `bgr`."""
    height, width, channels = pixels.shape
    if channels == 3 and pixels.strides[1] == 4:
        # NumPy is slow at runs of three bytes. Words are not, and each covers the last one's gap.
        words = np.frombuffer(pixels.base, "<u4")  # type: ignore[arg-type]
        memory = np.empty(pixels.size + 1, np.uint8)
        np.ndarray(words.shape, "<u4", memory, strides=(3,))[:] = (
            words.byteswap() >> 8 if bgr else words
        )
        return memory[:-1].reshape(height, width, 3)
    return np.ascontiguousarray(_red_for_blue(pixels) if bgr else pixels)


def _red_for_blue(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.shape[2] < 3 else pixels[:, :, [2, 1, 0, 3][: pixels.shape[2]]]


def encode(pixels: np.ndarray, extension: str, quality: int, bgr: bool = False) -> bytes:
    """An image file. `quality` is from 1 to 100 for JPEG, and for PNG a compression from 0 to 9."""
    format_ = Image.registered_extensions().get(extension.lower())
    if format_ not in _FORMATS:
        raise MXNetError(f"cannot write images as {extension!r}; use '.jpg' or '.png'")
    if (
        pixels.ndim not in (2, 3)
        or pixels.shape[2:] not in ((), (1,), (3,), (4,))
        or not pixels.size
    ):
        raise MXNetError(f"an image is (height, width) with 1, 3 or 4 channels, not {pixels.shape}")
    pixels = _red_for_blue(np.atleast_3d(pixels)) if bgr else np.atleast_3d(pixels)
    is_grey = pixels.shape[2] == 1
    if pixels.dtype == np.uint16 and format_ == "PNG":
        if not is_grey:
            raise MXNetError("only grey images can be written with 16 bits")
    elif pixels.dtype != np.uint8:
        pixels = np.rint(pixels.astype(np.float64)).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(
        pixels[:, :, 0] if is_grey else pixels[:, :, : 3 + (format_ != "JPEG")]
    )
    options: dict[str, Any] = {
        "JPEG": {"quality": min(max(quality, 0), 100)},
        "PNG": {"compress_level": min(max(quality, 0), 9)},
        "WEBP": {"quality": min(max(quality, 0), 100)},
    }
    stream = io.BytesIO()
    picture.save(stream, format_, **options.get(format_, {}))
    return stream.getvalue()
