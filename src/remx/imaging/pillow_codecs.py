"""The functions of imagecodecs that remx calls, for musl Linux, which has no wheel of it."""

import io
from typing import Any

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from remx.core.errors import MXNetValueError
from remx.imaging.headers import JPEG_END

JpegError = PngError = OSError
_TOO_DEEP = "a PNG file with several channels of 16 bits needs the package imagecodecs"
_DEPTH_AT = 24


def jpeg8_decode(data: bytes, outcolorspace: str | None, out: np.ndarray) -> None:
    # With an end, libjpeg leaves blank what a cut file lacks.
    with JpegImageFile(io.BytesIO(data + JPEG_END)) as picture:
        mode = "L" if outcolorspace == "GRAY" else outcolorspace or picture.mode
        picture.draft(mode, None)
        pixels = np.array(picture.convert(mode))
    out[...] = np.atleast_3d(~pixels if mode == "CMYK" else pixels)  # Pillow has inverted the inks


def png_decode(data: bytes) -> np.ndarray:
    with PngImageFile(io.BytesIO(data)) as picture:
        has_alpha = "A" in picture.mode or "transparency" in picture.info
        if data[_DEPTH_AT] == 16:
            if has_alpha or picture.mode == "RGB":
                raise MXNetValueError(_TOO_DEEP)
            return np.array(picture, np.uint16)
        colours = "L" if picture.mode in ("1", "L", "LA") else "RGB"
        return np.array(picture.convert(colours + "A" * has_alpha))


def png_encode(pixels: np.ndarray, level: int, out: Any = None) -> bytes:
    if pixels.itemsize == 2 and pixels.ndim == 3:
        raise MXNetValueError(_TOO_DEEP)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG", compress_level=level)
    return stream.getvalue()
