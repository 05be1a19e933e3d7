"""Pads, crops, mirrors, normalises and transposes many images in one call, a pixel to a lane."""

import struct
from collections.abc import Sequence

import numpy as np

from remx.backends.llvm.data.pixels import ONE_THREAD
from remx.backends.llvm.jit import compiled
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import WIDTH, Expression, Mask, Pointer, Vector, Words
from remx.core.memory import address_of

_WORDS = struct.Struct(f"{4 + len(ONE_THREAD) + 4}q")
_NUMBERS = struct.Struct("12f")


class _Bytes(Expression):
    SUFFIX, TYPE = f"v{WIDTH}i8", f"<{WIDTH} x i8>"


def _load(k: Builder, address: Pointer, mask: Mask, pixel_bytes: int) -> Words:
    kind = Words if pixel_bytes == 4 else _Bytes
    name = f"llvm.masked.load.{kind.SUFFIX}.p0"
    loaded = k.call(kind, name, address, "i32 1", mask, f"{kind.TYPE} zeroinitializer")
    return loaded if kind is Words else k.emit(Words, f"zext {loaded} to {Words.TYPE}")


def _store_bytes(k: Builder, address: Pointer, levels: Words, mask: Mask | None) -> None:
    narrow = k.emit(_Bytes, f"trunc {levels} to {_Bytes.TYPE}")
    lanes = Mask.of(k, True) if mask is None else mask
    k.call(None, f"llvm.masked.store.{_Bytes.SUFFIX}.p0", narrow, address, "i32 1", lanes)


def _write(channels: int, writes_bytes: bool) -> Builder:
    k = Builder(3)
    sources, table, target = k.operands
    count, height, width, fill = k.sizes(4)
    numbers = Pointer(k, "%words").plus_bytes(_WORDS.size)
    constants = [[(numbers + 4 * n + c).broadcast() for n in range(3)] for c in range(channels)]
    pixel_bytes, filling = 1 if channels == 1 else 4, fill.in_all_lanes() * 0x01010101
    before = k.variable(k.integer(0))
    for image in k.range(0, count):
        rows, columns, left, top, mirrors = ((table + image * 5 + n).load_int32() for n in range(5))
        first = before.value
        before.value = first + rows * columns
        for is_mirrored in k.either(mirrors > 0):
            for y in k.range(0, height):
                row = top + y
                length = ((row >= 0) & (row < rows)).choose(columns, 0).in_all_lanes()
                for x, mask in k.vectors(k.integer(0), width, ragged=True):
                    column = left + (width - x - WIDTH if is_mirrored else x)
                    inside = column.in_all_lanes() + k.lane_numbers() < length  # as unsigned
                    address = sources.plus_bytes((first + row * columns + column) * pixel_bytes)
                    pixels = inside.choose(_load(k, address, inside, pixel_bytes), filling)
                    if is_mirrored:
                        pixels = pixels.shuffle(pixels, reversed(range(WIDTH)))
                    for channel, (mean, scale, shift) in enumerate(constants):
                        levels = pixels >> 8 * channel & 255
                        place = ((image * channels + channel) * height + y) * width + x
                        if writes_bytes:
                            _store_bytes(k, target.plus_bytes(place), levels, mask)
                        else:
                            (target + place).store((levels.to(Vector) - mean) * scale + shift, mask)
    return k


def render(
    sources: np.ndarray, table: np.ndarray, fill: int, numbers: Sequence[float], target: np.ndarray
) -> None:
    """See `remx.runtime.pictures.windows`. The GIL is released."""
    count, channels, height, width = target.shape
    variant = channels, target.itemsize == 1
    code = compiled(("windows", variant), lambda: _write(*variant))
    addresses = address_of(sources), address_of(table), address_of(target), 0
    words = _WORDS.pack(*addresses, *ONE_THREAD, count, height, width, fill)
    code.function(words + _NUMBERS.pack(*numbers))
