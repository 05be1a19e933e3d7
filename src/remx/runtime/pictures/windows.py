"""Regions of many small images, written into a batch at once."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import selection
from remx.core.errors import MXNetValueError


@functools.cache
def _kernel() -> Any:
    return importlib.import_module("remx.backends.llvm.data.windows")


class Windows(NamedTuple):
    """`sources` has the images' bytes end to end, with one to a grey pixel and four to any other.

    `table` has five int32 for each image: its height and width, its window's left and top, and
    whether to mirror that. A window may reach beyond its image, where it shows `fill`.
    """

    sources: np.ndarray
    table: np.ndarray
    fill: int

    def render(self, out: np.ndarray, normalise: Sequence[Sequence[float]] = ()) -> None:
        """`out` is row-major NCHW, of bytes or float32. Only floats are normalised, as Picture's."""
        count, channels, _, _ = out.shape
        pixel_bytes = 1 if channels == 1 else 4
        needed = sum([rows * columns for rows, columns in self.table[:, :2].tolist()]) * pixel_bytes
        if (count, needed) != (len(self.table), self.sources.size) or not out.flags.c_contiguous:
            raise MXNetValueError(f"these {len(self.table)} images do not fit {out.shape}")
        mean, scale, shift = normalise or ([0] * 4, [1] * 4, [0] * 4)
        if selection.llvm():
            _kernel().render(self.sources, self.table, self.fill, (*mean, *scale, *shift), out)
            return
        self._copy(self.sources.reshape(-1, pixel_bytes)[:, :channels], out)
        if out.dtype == np.float32:
            terms = np.array([mean, scale, shift], np.float32)[:, :channels, None, None]
            out[...] = (out - terms[0]) * terms[1] + terms[2]

    def _copy(self, pixels: np.ndarray, out: np.ndarray) -> None:
        out[...] = self.fill
        for planes, (rows, columns, left, top, mirrors) in zip(out, self.table.tolist()):
            image, pixels = pixels[: rows * columns], pixels[rows * columns :]
            source = image.T.reshape(-1, rows, columns)[:, max(top, 0) :, max(left, 0) :]
            target = planes[:, :, :: -1 if mirrors else 1][:, max(-top, 0) :, max(-left, 0) :]
            shared = tuple(map(slice, map(min, source.shape, target.shape)))
            target[shared] = source[shared]
