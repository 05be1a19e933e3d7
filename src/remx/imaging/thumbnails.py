"""Decodes many small images into one buffer, with as little Python for each as can be."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from remx.core.dtypes import uint8
from remx.core.errors import MXNetValueError
from remx.imaging import codecs, headers, strips
from remx.imaging.changes import Packed


def decode_many(files: list[bytes], flag: int, most_pixels: int) -> Packed:
    """As `decode` for each of many small files. With UNCHANGED, all must have four channels."""
    channels = codecs.CHANNELS[flag]
    groups, others = headers.grouped(files, channels, most_pixels)
    images = [codecs.decode(files[n], flag, most_pixels=most_pixels) for n in others]
    if any(image.shape[2] != channels for image in images):
        raise MXNetValueError(f"not every image has {channels} channels")

    sizes = np.empty((len(files), 2), np.int64)
    sizes[[n for _, rows in groups for n in rows] + others] = np.repeat(
        [(kind.width, kind.height) for kind, _ in groups] + [x.shape[1::-1] for x in images],
        [len(rows) for _, rows in groups] + [1] * len(others),
        axis=0,
    )
    # Grey is quicker to repeat for all at once.
    is_grey = not others and all(kind.components == 1 for kind, _ in groups)
    depth, depth_flag = (1, codecs.GREY) if is_grey else (channels, flag)
    starts = [0, *(sizes.prod(1) * depth).cumsum().tolist()]
    memory = codecs.room_for(starts[-1])
    for n, image in zip(others, images):
        memory[starts[n] : starts[n + 1]] = image.ravel()
    for kind, rows in groups:
        sheet = strips.decode(files, rows, kind, depth)
        if sheet is None:
            decode, shape = codecs.plain_decoder(kind, depth), (kind.height, kind.width, depth)
            for n in rows:
                out: np.ndarray = np.ndarray(shape, uint8, memory, starts[n])
                try:
                    decode(files[n], out=out)
                except codecs.FAILURES:
                    out[...] = codecs.decode(files[n], depth_flag)  # what is left, or a clear error
        elif len(rows) == len(files) and sheet.shape[2] >= channels:
            margin = sheet.shape[1] - kind.width
            return Packed(sheet.ravel(), sizes, channels, sheet.shape[2], margin)
        else:
            pixels = codecs.with_channels(sheet[:, : kind.width], depth_flag).reshape(len(rows), -1)
            places = sliding_window_view(memory, pixels.shape[1], writeable=True)
            places[[starts[n] for n in rows]] = pixels
    memory = codecs.with_channels(memory.reshape(1, -1, depth), flag).ravel()
    return Packed(memory, sizes, channels, channels)
