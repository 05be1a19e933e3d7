"""Decodes many small image files at once, to the same pixels as `images.decode` gives."""

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from remx.backends import selection
from remx.formats import images, jpeg, png

MOST_PIXELS = 1 << 16


class Decoded(NamedTuple):
    """`pixels` has the images end to end, with a byte for each grey pixel and four for any other."""

    pixels: np.ndarray
    sizes: list[tuple[int, int]]


def decode(files: list[bytes], flag: int) -> Decoded | None:
    """None if any is too large, or with UNCHANGED is not four channels of bytes."""
    if selection.llvm() and (decoded := _decode_jpegs(files, flag)):
        return decoded
    pngs = png.decode(files, flag, MOST_PIXELS)
    return Decoded(*pngs) if pngs else _decode_each(files, flag)


def _decode_jpegs(files: list[bytes], flag: int) -> Decoded | None:
    sizes = flag != images.UNCHANGED and _sizes_of_plain_jpegs(files)
    if not (sizes and (decoder := _compiled_decoder())):
        return None
    pixels = decoder.decode(files, sizes, flag == images.GREY)
    return None if pixels is None else Decoded(pixels, sizes)


@functools.cache
def _compiled_decoder() -> Any:
    """A loop around Pillow's own libjpeg, if that can be reached and gives what Pillow does."""
    sample = images.encode(np.arange(9 * 11 * 3).reshape(9, 11, 3) % 256, ".jpg", 90)
    path = getattr(Image.core, "__file__", "")
    for decoder in importlib.import_module("remx.backends.llvm.data.libjpeg").decoders(path):
        pixels = decoder.decode([sample], [(9, 11)], False)
        if (
            pixels is not None
            and (pixels.reshape(9, 11, 4)[..., :3] == images.decode(sample)).all()
        ):
            return decoder
    return None


def _sizes_of_plain_jpegs(files: list[bytes]) -> list[tuple[int, int]] | None:
    sizes, header = [], b""
    for data in files:
        if not (header and data.startswith(header)):
            try:
                frame = jpeg.frame_of(data)
            except ValueError:
                return None
            if not frame or frame.height * frame.width > MOST_PIXELS:
                return None
            if frame.exif and images.turn_of(frame.exif):
                return None
            size, header = (frame.height, frame.width), data[: frame.header_size]
        sizes.append(size)
    return sizes


def _decode_each(files: list[bytes], flag: int) -> Decoded | None:
    arrays, sizes = [], []
    for data in files:
        pixels, load = images.decode_later(data, flag)
        height, width, channels = pixels.shape
        is_usual = pixels.dtype == np.uint8 and (flag != images.UNCHANGED or channels == 4)
        if height * width > MOST_PIXELS or not is_usual:
            return None
        if load:
            load(height)
        if channels == 3:
            is_wide = pixels.strides[1] == 4
            pixels = np.asarray(pixels.base) if is_wide else pixels.take([0, 1, 2, 0], 2)
        arrays.append(pixels.tobytes())
        sizes.append((height, width))
    return Decoded(np.frombuffer(b"".join(arrays), np.uint8), sizes)
