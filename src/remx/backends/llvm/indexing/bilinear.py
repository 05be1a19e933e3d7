"""Bilinear sampling of channels-last maps at any points, and its gradients."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends.interface import DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.indexing.rows import first_integer
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, dot, lies_in
from remx.backends.llvm.language.functions import VectorMath
from remx.backends.llvm.language.lanes import lane_sums
from remx.backends.llvm.language.values import (
    WIDTH,
    DoublePointer,
    Doubles,
    Flag,
    Int,
    Pointer,
    Vector,
    Words,
    converted,
    every_lane,
)
from remx.core.dtypes import float32, int32
from remx.core.layout import row_major
from remx.core.sizes.symbols import table, typical
from remx.core.types import TensorType, broadcast_shapes
from remx.ops.primitives.masking import Masked
from remx.ops.vision.bilinear import BORDER, Interpolate, PointSlopes, Splat


def reads(inputs: Sequence[TensorType]) -> bool:
    return [type_.dtype for type_ in inputs[:5]] == [float32] * 4 + [int32]


def sample(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    maps = (outputs if isinstance(op, Splat) else inputs)[0].type
    if any(op.orders) or max(maps.shape[1:3]) > 1 << 24:
        raise DeclinedError("no kernel for higher derivatives, or for so long a side")
    space = broadcast_shapes(*[slot.type.shape for slot in inputs[1:5]]) or (1,)
    channels, points = maps.shape[3], math.prod(space)
    is_narrow = isinstance(op, Splat) and typical(channels) <= WIDTH // 2
    pitch = channels if is_narrow else ceil_div(channels, WIDTH) * WIDTH
    arguments = Arguments(
        shape=maps.shape,
        space=space,
        strides=[(0,) * (len(space) - len(slot.strides)) + slot.strides for slot in inputs[1:5]],
        pitch=pitch,
        zeros=table(np.zeros, channels + WIDTH, "float32"),
    )
    name, write = _WAYS[type(op)]
    code = jit.compiled(
        ("bilinear", name, len(space), is_narrow),
        lambda: write(_Writer(len(inputs) + len(outputs), arguments, is_narrow)),
    )
    given, made = ([row_major(slot.type.shape) for slot in slots] for slots in (inputs, outputs))
    given[1:5] = [slot.strides for slot in inputs[1:5]]
    threads = jit.threads_for(points * (channels + 32))
    scratch = 8 * math.prod(maps.shape[:3]) * pitch if isinstance(op, Splat) else 0
    return jit.kernel(f"bilinear:{name}", code, given, made, threads, arguments, scratch=scratch)


class _Point(NamedTuple):
    number: Int
    # The four cells around it, and whether each lies in its plane.
    cells: list[tuple[Int, Flag]]
    # How far it is beyond the first, down and across.
    fractions: list[Vector]
    scale: Vector

    def terms(self) -> Iterator[tuple[Int, Flag, Vector]]:
        """Each cell, whether it is a term, and its weight."""
        down, across = ((1 - x, x) for x in self.fractions)
        for (cell, inside), (a, b) in zip(self.cells, itertools.product(down, across)):
            weight = a * self.scale * b
            yield cell, inside & every_lane(weight != 0), weight


class _Writer(Writer):
    def __init__(self, operands: int, arguments: Arguments, is_narrow: bool) -> None:
        k = Builder(operands, arguments)
        super().__init__(k, k.arguments)
        self.math, self.is_narrow, self.channels = VectorMath(k), is_narrow, self.shape[3]

    def _points(self, start: Any, stop: Any) -> Iterator[_Point]:
        k, m, (planes, height, width, _) = self.k, self.math, self.shape
        number = k.variable(k.integer(start))
        for place in k.positions(self.space, start, stop):
            y, x, scale, plane = (p + dot(place, s) for p, s in zip(k.operands[1:], self.strides))
            plane, firsts, fractions = plane.load_int32(), [], []
            for coordinate, size in [(y, height), (x, width)]:
                position, end = coordinate.broadcast(), size.in_all_lanes().to(Vector)
                position = m.where(position > end, end, m.maximum(position, -BORDER))
                before = m.floor(m.where(position > -BORDER, position, -BORDER))  # also for NaN
                firsts.append(first_integer(k, converted("fptosi", before, Words)))
                fractions.append(position - before)
            cells = [
                (
                    (plane * height + row) * width + column,
                    lies_in(row, height) & lies_in(column, width) & lies_in(plane, planes),
                )
                for row, column in itertools.product(*[(x, x + 1) for x in firsts])
            ]
            yield _Point(number.value, cells, fractions, scale.broadcast())
            number.value += 1

    def _pixel(self, cell: Int, exists: Flag) -> Pointer:
        return exists.choose(self.k.operands[0] + cell * self.channels, self.zeros)

    def gather(self) -> Builder:
        k = self.k
        for point in self._points(*k.share(math.prod(self.space))):
            terms = [(self._pixel(cell, is_term), x) for cell, is_term, x in point.terms()]
            for channel, mask in k.vectors(0, self.channels, ragged=True):
                total = k.vector(0)
                for pixel, weight in terms:
                    total = (pixel + channel).load(mask).multiply_add(weight, total)
                (k.operands[-1] + point.number * self.channels + channel).store(total, mask)
        return k

    def slopes(self) -> Builder:
        k, (values, *results) = self.k, self.k.operands[5:]

        def masked(data: Vector, mask: Vector) -> Vector:
            return Masked().formula(self.math, data, mask)

        for point in self._points(*k.share(math.prod(self.space))):
            pixels = [self._pixel(*cell) for cell in point.cells]
            totals = [k.variable(k.vector(0)) for _ in pixels]
            for channel, mask in k.vectors(0, self.channels, ragged=True):
                value = (values + point.number * self.channels + channel).load(mask)
                for total, pixel in zip(totals, pixels):
                    total.value = (pixel + channel).load(mask).multiply_add(value, total.value)
            sums = lane_sums([x.choose(t.value, 0) for t, (_, x) in zip(totals, point.cells)])
            a, b, c, d = (sums.shuffle(sums, [lane] * WIDTH) for lane in range(4))
            down, across = point.fractions
            top, bottom = a + masked(b - a, across), c + masked(d - c, across)
            slopes = bottom - top, (b - a) + masked((d - c) - (b - a), down)
            found = [*(masked(x, point.scale) for x in slopes), top + masked(bottom - top, down)]
            for result, value in zip(results, found):
                (result + point.number).store_first(value)
        return k

    def scatter(self) -> Builder:
        """Each thread goes through all points, and adds to its own cells in double precision."""
        k, totals = self.k, DoublePointer.of(self.k, self.k.scratch)
        first, end = k.share(math.prod(self.shape[:3]))
        for start, mask in k.vectors(first * self.pitch, end * self.pitch, ragged=True):
            (totals + start).store(Doubles.of(k, 0), mask)
        for point in self._points(0, math.prod(self.space)):
            values = k.operands[0] + point.number * self.channels
            for cell, is_term, weight in point.terms():
                with k.when(is_term & lies_in(cell - first, end - first)):
                    self._add(totals + cell * self.pitch, values, weight.to(Doubles))
        runs = [(first, end)] if self.is_narrow else ((x, x + 1) for x in k.range(first, end))
        for start, stop in runs:
            for place, mask in k.vectors(0, (stop - start) * self.channels, ragged=True):
                sums = (totals + start * self.pitch + place).load(mask).to(Vector)
                (k.operands[-1] + start * self.channels + place).store(sums, mask)
        return k

    def _add(self, totals: Pointer, values: Pointer, weight: Doubles) -> None:
        if self.is_narrow:
            for channel in self.k.range(0, self.channels):
                value, total = (values + channel).broadcast().to(Doubles), totals + channel
                total.store_first(value * weight + total.broadcast())
            return
        for channel, mask in self.k.vectors(0, self.channels, ragged=True):
            value, total = (values + channel).load(mask).to(Doubles), totals + channel
            total.store(value.multiply_add(weight, total.load()))


_WAYS = {
    Interpolate: ("gather", _Writer.gather),
    PointSlopes: ("slopes", _Writer.slopes),
    Splat: ("scatter", _Writer.scatter),
}
