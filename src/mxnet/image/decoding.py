"""From image files to arrays of (height, width, channels) bytes."""

import io
import os
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.base import MXNetError
from mxnet.ndarray import NDArray

# Raster formats only: Pillow would hand some others to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")


def _decode(source: Any, what: str, flag: int, to_rgb: bool, out: NDArray | None) -> NDArray:
    from PIL import Image, ImageOps

    try:
        with Image.open(source, formats=_FORMATS) as opened:
            picture = ImageOps.exif_transpose(opened)
            if picture.mode.startswith("I"):  # 16 bits, which convert() would clip and not scale
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            pixels = np.atleast_3d(np.asarray(picture.convert("RGB" if flag else "L")))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise MXNetError(f"cannot read an image from {what}: {error}") from error
    image = ndarray.array(pixels if to_rgb else pixels[:, :, ::-1], dtype=np.uint8)
    return image if out is None else image.copyto(out)


def imread(
    filename: str | os.PathLike[str], flag: int = 1, to_rgb: bool = True, out: NDArray | None = None
) -> NDArray:
    """The image in a file, upright: RGB, BGR without `to_rgb`, or one grey channel for `flag` 0."""
    return _decode(os.fspath(filename), repr(os.fspath(filename)), flag, to_rgb, out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """As `imread`, for a file's contents: bytes, or an array of uint8."""
    contents = buf.asnumpy() if isinstance(buf, NDArray) else buf
    if not isinstance(contents, bytes | bytearray | memoryview | np.ndarray):
        raise ValueError(f"buf must be bytes or an array of them, not {type(buf).__name__}")
    data = bytes(contents)
    return _decode(io.BytesIO(data), f"these {len(data)} bytes", flag, to_rgb, out)
