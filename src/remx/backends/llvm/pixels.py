"""One pass over an image that crops, resizes, mirrors, recolours, normalises and transposes it.

For each row of the result, source rows are blended into a row of floats in whole vectors. Each
pixel then blends its neighbours in that row, with a channel in each of four lanes.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends.llvm.builder import OPENMP_FUNCTIONS, Builder
from remx.backends.llvm.jit import compiled
from remx.backends.llvm.values import WIDTH, Expression, Int, Mask, Pointer, Vector
from remx.core.memory import address_of

_MOST_UNROLLED = 4
# The bytes of a tap: an int32 position and a float32 weight.
_TAP = 8
_LIMIT = ctypes.c_int64(1)
# The words about threads, for a kernel that stays on its caller's.
ONE_THREAD = (1, ctypes.addressof(_LIMIT), *[0] * len(OPENMP_FUNCTIONS))
_WORDS = struct.Struct(f"{3 + len(ONE_THREAD) + 15}q")


class Variant(NamedTuple):
    reads_bytes: bool
    writes_bytes: bool
    channels: int
    # 0 where there are too many to unroll.
    row_taps: int
    column_taps: int
    recolours: bool
    normalises: bool


class _Pixel(Vector):
    SUFFIX, TYPE = "v4f32", "<4 x float>"

    def lane(self, number: int) -> "_Pixel":
        picks = f"<4 x i32> splat (i32 {number})"
        return self.source.emit(_Pixel, f"shufflevector {self}, {self}, {picks}")

    def grey_level(self) -> "_Pixel":
        value = self + 0.5
        for test, limit in (("ogt", 0), ("olt", 255)):
            bound = self.of(self.source, limit)
            within = self.source.emit(Expression, f"fcmp {test} {value}, {bound.name}")
            value = self.source.emit(_Pixel, f"select <4 x i1> {within.name}, {value}, {bound}")
        return value.intrinsic("floor")


class _Bytes(Expression):
    SUFFIX, TYPE = f"v{WIDTH}i8", f"<{WIDTH} x i8>"


def _load_bytes(k: Builder, address: Pointer, mask: Mask | None) -> Vector:
    if mask is None:
        loaded = k.emit(_Bytes, f"load {_Bytes.TYPE}, {address}, align 1")
    else:
        name = f"llvm.masked.load.{_Bytes.SUFFIX}.p0"
        loaded = k.call(_Bytes, name, address, "i32 1", mask, f"{_Bytes.TYPE} zeroinitializer")
    return k.emit(Vector, f"uitofp {loaded} to {Vector.TYPE}")


def _blend(k: Builder, taps: Pointer, count: int | Int, load: Callable[[Int], Any]) -> Any:
    def term(number: Any) -> Any:
        tap = taps.plus_bytes(number * _TAP)
        value = load(tap.load_int32())
        if isinstance(count, int) and count == 1:
            return value
        weight = (tap + 1).broadcast()
        if isinstance(value, _Pixel):
            weight = k.emit(_Pixel, f"shufflevector {weight}, {weight}, <4 x i32> zeroinitializer")
        return value * weight

    if isinstance(count, int):
        return sum(map(term, range(1, count)), term(0))
    total = k.variable(term(0))
    for number in k.range(1, count):
        total.value = total.value + term(number)
    return total.value


def _store(k: Builder, variant: Variant, pixel: _Pixel, target: Pointer, stride: Int) -> None:
    kind, lanes = "float", str(pixel)
    if variant.writes_bytes:
        words = k.emit(Expression, f"fptosi {pixel} to <4 x i32>").name
        narrow = k.emit(Expression, f"trunc <4 x i32> {words} to <4 x i8>").name
        kind, lanes = "i8", f"<4 x i8> {narrow}"
    for channel in range(variant.channels):
        value = k.emit(Expression, f"extractelement {lanes}, i32 {channel}")
        k.lines.append(f"store {kind} {value.name}, {target.plus_bytes(stride * channel)}, align 1")


def _write(variant: Variant) -> Builder:
    k = Builder(2)
    source, target = k.operands
    rows, columns = k.pointer(), k.pointer()
    height, row_step, row_count, width, column_step, column_count = k.sizes(6)
    first, span, source_row, source_pixel = k.sizes(4)
    target_row, target_pixel, target_channel = k.sizes(3)
    numbers = Pointer(k, "%words").plus_bytes(_WORDS.size)
    used = 5 * variant.recolours + 3 * variant.normalises
    constants = [(numbers + 4 * number).load(kind=_Pixel) for number in range(used)]
    is_blended = (variant.row_taps, variant.column_taps) != (1, 1)
    for y in k.range(0, height):
        for x, mask in k.vectors(k.integer(0), span, ragged=True):

            def from_source(row: Int, x: Int = x, mask: Mask | None = mask) -> Vector:
                start = source.plus_bytes(row * source_row)
                if variant.reads_bytes:
                    return _load_bytes(k, start.plus_bytes(first + x), mask)
                return (start + first + x).load(mask)

            taps = rows.plus_bytes(y * row_step)
            (k.scratch + x).store(_blend(k, taps, variant.row_taps or row_count, from_source))
        line = k.scratch - first
        for x in k.range(0, width):
            pixel = _blend(
                k,
                columns.plus_bytes(x * column_step),
                variant.column_taps or column_count,
                lambda column, line=line: (line + column * source_pixel).load(kind=_Pixel),  # type: ignore[misc]
            )
            if is_blended and variant.reads_bytes:
                pixel = pixel.grey_level()
            if variant.recolours:
                terms = (pixel.lane(c) * constants[c] for c in range(variant.channels))
                pixel = sum(terms, constants[4])
            if variant.normalises:
                mean, scale, shift = constants[-3:]
                pixel = (pixel - mean) * scale + shift
            if variant.writes_bytes and (used or not variant.reads_bytes):
                pixel = pixel.grey_level()
            place = target.plus_bytes(y * target_row + x * target_pixel)
            _store(k, variant, pixel, place, target_channel)
    return k


def render(
    source: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    target: np.ndarray,
    recolouring: Sequence[float],
    normalising: Sequence[float],
) -> None:
    """See `remx.runtime.pictures`, which checks the arguments. The GIL is released."""
    (height, row_taps, _), (width, column_taps, _) = rows.shape, columns.shape
    itemsize, channels = source.itemsize, source.shape[2]
    variant = (
        itemsize == 1,
        target.itemsize == 1,
        channels,
        row_taps if row_taps <= _MOST_UNROLLED else 0,
        column_taps if column_taps <= _MOST_UNROLLED else 0,
        bool(recolouring),
        bool(normalising),
    )
    code = compiled(("pixels", variant), lambda: _write(Variant(*variant)))
    source_row, source_pixel, _ = source.strides
    source_pixel //= itemsize
    left, right = (0, -1) if columns.strides[0] > 0 else (-1, 0)
    first = columns.item(left, 0, 0) * source_pixel
    span = columns.item(right, -1, 0) * source_pixel + channels - first
    # Zeros, because unused lanes would be slow if they held denormal numbers.
    scratch = np.zeros(span + WIDTH + 4, np.float32)
    words = _WORDS.pack(
        *(address_of(source), address_of(target), address_of(scratch), *ONE_THREAD),
        *(address_of(rows), address_of(columns)),
        *(height, rows.strides[0], row_taps, width, columns.strides[0], column_taps),
        *(first, span, source_row, source_pixel, *target.strides),
    )
    count = len(recolouring) + len(normalising)
    code.function(words + struct.pack(f"{count}f", *recolouring, *normalising))
