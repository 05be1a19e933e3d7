"""Borders for any dtype, where a Picture would serve only bytes."""

from typing import Any

import numpy as np


def bordered(
    pixels: np.ndarray, margins: tuple[tuple[int, int], ...], mode: Any, fill: Any
) -> np.ndarray:
    """As `np.pad` for rows and columns. The constant is `fill`, which may differ by channel."""
    if mode != "constant":
        return np.pad(pixels, (*margins, (0, 0)), mode)
    (top, bottom), (left, right) = margins
    height, width, channels = pixels.shape
    fill = np.array(fill, float)
    if pixels.dtype.kind in "iu":
        fill = np.rint(fill).clip(np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max)
    framed = np.empty((top + height + bottom, left + width + right, channels), pixels.dtype)
    framed[0] = fill
    framed[1:] = framed[0]
    framed[top : top + height, left : left + width] = pixels
    return framed
