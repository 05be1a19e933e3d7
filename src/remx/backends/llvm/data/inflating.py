"""Decodes many PNG images while the GIL is released once: zlib inflates each, and a loop undoes
the filters of its rows, with a channel in each of the first lanes.
"""

import ctypes
import functools
import struct
import zlib
from collections.abc import Callable

import numpy as np

from remx.backends.llvm.data.calls import ONE_THREAD
from remx.backends.llvm.jit import compiled
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.narrow import Bytes
from remx.backends.llvm.language.values import WIDTH, Expression, Int, Pointer, Words
from remx.core.memory import address_of


def _load(k: Builder, address: Pointer) -> Words:
    loaded = k.emit(Bytes, f"load {Bytes.TYPE}, {address}, align 1")
    return k.emit(Words, f"zext {loaded} to {Words.TYPE}")


def _store(k: Builder, address: Pointer, levels: Words) -> None:
    """It spills over the next pixels, which are still to be written."""
    narrow = k.emit(Bytes, f"trunc {levels} to {Bytes.TYPE}")
    k.lines.append(f"store {narrow}, {address}, align 1")


def _paeth(left: Words, above: Words, corner: Words) -> Words:
    to_left, to_above, to_corner = (
        left.source.call(Words, f"llvm.abs.{Words.SUFFIX}", gap, "i1 0")
        for gap in (above - corner, left - corner, left + (above - corner - corner))
    )
    other = (to_corner < to_above).choose(corner, above)
    return ((to_above < to_left) | (to_corner < to_left)).choose(other, left)


# What each filter predicts from the three neighbours.
_FILTERS: tuple[Callable[[Words, Words, Words], Words | int], ...] = (
    lambda left, above, corner: 0,
    lambda left, above, corner: left,
    lambda left, above, corner: above,
    lambda left, above, corner: (left + above) >> 1,
    _paeth,
)


def _unfilter(k: Builder, line: Pointer, row: Pointer, y: Int, *sizes: Int) -> Int:
    """Gives the number of the row's filter."""
    width, channels, pixel = sizes
    number = line.load_int32() & 255
    previous = row.plus_bytes((y > 0).choose(0 - width * pixel, 0))
    visible = (y > 0).choose(255, 0).in_all_lanes()
    is_grey = channels.in_all_lanes().equals(1)
    for known, predict in enumerate(_FILTERS):
        with k.when(number.equals(known)):
            left, corner = (k.variable(Words.of(k, 0)) for _ in range(2))
            for x in k.range(0, width):
                change = _load(k, line.plus_bytes(1 + x * channels))
                change = is_grey.choose(change.shuffle(change, [0] * WIDTH), change)
                above = _load(k, previous.plus_bytes(x * pixel)) & visible
                levels = (change + predict(left.value, above, corner.value)) & 255
                _store(k, row.plus_bytes(x * pixel), levels)
                left.value, corner.value = levels, above
    return number


def _write() -> Builder:
    k = Builder(4)
    streams, table, target, state = k.operands
    uncompress, (count, pixel) = k.pointer(), k.sizes(2)
    stream, image, faults = (k.variable(k.integer(0)) for _ in range(3))
    for number in k.range(0, count):
        length, height, width, channels = (table.load_word(4 * number + n, Int) for n in range(4))
        line_bytes = 1 + width * channels
        k.lines.append(f"store {height * line_bytes}, {state}")
        arguments = f"{k.scratch}, {state}, {streams.plus_bytes(stream.value)}, {length}"
        status = k.emit(Expression, f"call i32 {uncompress.name}({arguments})")
        is_good = k.emit(Int, f"sext i32 {status.name} to i64").equals(0)
        is_good &= state.load_word(0, Int).equals(height * line_bytes)
        faults.value = faults.value + is_good.choose(0, 1)
        for y in k.range(0, height):
            line = k.scratch.plus_bytes(y * line_bytes)
            row = target.plus_bytes(image.value + y * width * pixel)
            used = _unfilter(k, line, row, y, width, channels, pixel)
            faults.value = faults.value + (used < len(_FILTERS)).choose(0, 1)
        stream.value = stream.value + length
        image.value = image.value + height * width * pixel
    k.lines.append(f"store {faults.value}, {state}")
    return k


@functools.cache
def _uncompress() -> int | None:
    """The address of that function in Python's own zlib, if it can be reached."""
    if ctypes.sizeof(ctypes.c_ulong) != 8:  # as the kernel takes zlib's lengths to be
        return None
    try:
        library = ctypes.CDLL(getattr(zlib, "__file__", None))
        return ctypes.c_void_p.from_buffer(library["uncompress"]).value
    except (OSError, AttributeError):
        return None


def decode(streams: list[bytes], shapes: list[tuple[int, ...]], pixel: int) -> np.ndarray | None:
    """Images of (height, width, channels), end to end with `pixel` bytes to a pixel: 4, or 1 if all
    are grey. None at any fault.
    """
    if (function := _uncompress()) is None:
        return None
    table = np.empty((len(streams), 4), np.int64)
    table[:, 0] = list(map(len, streams))
    table[:, 1:] = shapes[0] if shapes.count(shapes[0]) == len(shapes) else shapes
    size = sum([height * width for height, width, _ in shapes]) * pixel
    longest = max(height * (1 + width * channels) for height, width, channels in set(shapes))
    target, scratch = np.empty(size + WIDTH, np.uint8), np.empty(longest + WIDTH, np.uint8)
    joined, state = np.frombuffer(b"".join(streams), np.uint8), np.zeros(1, np.int64)
    operands: list[np.ndarray] = [joined, table, target, state, scratch]
    words = *map(address_of, operands), *ONE_THREAD
    words += function, len(streams), pixel
    code = compiled("inflating", _write)  # which must outlive the call
    code.function(struct.pack(f"{len(words)}q", *words))
    return None if state.item() else target[:size]
