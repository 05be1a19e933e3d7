"""Convolution from row-major data to a row-major result, in vectors along the width.

It suits first layers with too few filters to fill a vector, or whose result is wanted row-major,
and filters over pictures. Each group counts as an image of its own.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.formulas import Formulas
from remx.backends.llvm.language.values import WIDTH, Int, Pointer
from remx.backends.llvm.products.rows import window_table
from remx.backends.llvm.products.tiles import TileShape, span
from remx.backends.target import target
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.core.types import Shape
from remx.graph.ir import Graph
from remx.ops.primitives.windows import Windows


class _Form(NamedTuple):
    # Its rows are filters.
    tile: TileShape
    taps: int
    stride: int
    dilation: int
    has_bias: bool
    flipped: bool
    dtype: DType


def fits(windows: Windows, data: Slot, result: Slot) -> bool:
    shape, filters = data.type.shape, result.type.shape[1]
    return (
        data.strides == row_major(shape)
        and shape[1] <= 16
        and (
            filters <= WIDTH // 2
            or (result.strides == row_major(result.type.shape) and shape[1] <= 4)
        )
        and typical(windows.counts[-1]) >= 2 * WIDTH
        and windows.strides[-1] <= 2
        and windows.kernel[-1] <= 11
        and shape[1] * math.prod(windows.kernel) <= LONGEST_SUM
    )


def _tile(filters: int, width: int, dtype: DType) -> TileShape:
    options = [
        TileShape(rows, vectors)
        for vectors in range(1, 6)
        for rows in range(1, 10)
        if (rows * vectors + vectors) * span(dtype) < target().registers
    ]

    def cost(s: TileShape) -> float:
        # Loads are unaligned, and count twice.
        step = max(s.rows * s.vectors, s.rows + 2 * s.vectors, 8) + 0.5
        return ceil_div(filters, s.rows) * ceil_div(width, s.columns) * step

    return min(options, key=cost)


def convolve(
    op: Any, flipped: bool, tail: Graph | None, inputs: Sequence[Slot], result: Shape
) -> Kernel:
    """`tail` is an epilogue that takes only the result."""
    windows, data = op.windows.reversed() if flipped else op.windows, inputs[0].type
    channels, filters = data.shape[1] // op.groups, result[1] // op.groups
    # Without the last axis, it locates the lines that each row of windows reads.
    lines = Windows(*(values[:-1] for values in windows))
    table, rows, taps = window_table(lines, windows.sizes[-1])
    tile = _tile(filters, typical(result[-1]), data.dtype)
    form = _Form(
        tile,
        windows.kernel[-1],
        windows.strides[-1],
        windows.dilations[-1],
        len(inputs) > 2,
        flipped,
        data.dtype,
    )
    reach = ceil_div(result[-1], tile.columns) * tile.columns + form.taps * form.dilation
    phase = ceil_div(reach, WIDTH) * WIDTH
    threads = jit.threads_for(math.prod(result) * taps // 4)
    arguments = Arguments(
        table=table,
        rows=rows,
        taps=taps,
        batch=data.shape[0] * op.groups,
        groups=op.groups,
        channels=channels,
        plane=math.prod(data.shape[2:]),
        width=data.shape[-1],
        left=windows.before[-1],
        filters=filters,
        count=result[-1],
        phase=phase,
        formulas=Formulas.arguments(tail),
    )
    key = "planar", form, tail and tail.wiring
    return jit.kernel(
        "convolution:planar",
        jit.compiled(key, lambda: _Writer(form, tail, arguments).write()),
        [row_major(slot.type.shape) for slot in inputs],
        [row_major(result)],
        threads,
        arguments,
        scratch=data.dtype.itemsize * threads * channels * taps * form.stride * phase,
    )


class _Writer(Writer):
    def __init__(self, form: _Form, tail: Graph | None, arguments: Arguments) -> None:
        k = Builder([form.dtype] * (3 + form.has_bias), arguments)
        super().__init__(k, k.arguments)
        self.form, self.tail = form, tail
        self.formulas = None if tail is None else Formulas(k, k.arguments.formulas, tail)
        self.line_count = self.channels * self.taps
        # [channel][tap][column modulo the stride][column over the stride], with its padding.
        self.lines = k.scratch + k.thread * self.line_count * form.stride * self.phase

    def write(self) -> Builder:
        k, tile = self.k, self.form.tile
        for image, row in k.positions([self.batch, self.rows], *k.share(self.batch * self.rows)):
            for channel, tap in k.positions([self.channels, self.taps], 0, self.line_count):
                offset = (self.table + row * self.taps + tap).load_int32()
                source = k.operands[0] + (image * self.channels + channel) * self.plane + offset
                line = self.lines + (channel * self.taps + tap) * self.form.stride * self.phase
                self._stage(source - self.left, (offset < 0).choose(0, self.width), line)
            group = image % self.groups
            for first in k.range(0, self.filters, tile.rows):
                for column in k.range(0, self.count, tile.columns):
                    self._tile(image, group, row, first, column)
        return k

    def _stage(self, source: Pointer, width: Int, line: Pointer) -> None:
        k, stride = self.k, self.form.stride
        for column in k.range(0, self.phase, WIDTH):
            starts = [column * stride + i * WIDTH for i in range(stride)]
            masks = [
                k.first_lanes(self.left + width - s) & ~k.first_lanes(self.left - s) for s in starts
            ]
            vectors = [(source + start).load(mask) for start, mask in zip(starts, masks)]
            for phase in range(stride):
                picked = vectors[0].shuffle(vectors[-1], range(phase, stride * WIDTH, stride))
                (line + phase * self.phase + column).store(picked)

    def _weight_line(self, line: Int) -> Int:
        """Where the first filter has its weights for a staged line."""
        if not self.form.flipped:
            return line
        return (line // self.taps * self.filters + 1) * self.taps - 1 - line % self.taps

    def _tile(self, image: Int, group: Int, row: Int, first: Int, column: Int) -> None:
        k, form = self.k, self.form
        filters = [(first + r).min(self.filters - 1) for r in range(form.tile.rows)]
        starts = [
            (k.operands[2] + group * self.filters + f).broadcast() if form.has_bias else k.vector(0)
            for f in filters
        ]
        weights = k.operands[1] + group * self.filters * self.line_count * form.taps
        offsets = [
            f * (self.taps if form.flipped else self.line_count) * form.taps for f in filters
        ]
        sums = [[k.variable(start) for _ in range(form.tile.vectors)] for start in starts]
        for line in k.range(0, self.line_count):
            own = weights + self._weight_line(line) * form.taps
            for tap in range(form.taps):
                shift, phase = divmod(tap * form.dilation, form.stride)
                cells = self.lines + (line * form.stride + phase) * self.phase + column + shift
                values = [(cells + v * WIDTH).load() for v in range(form.tile.vectors)]
                start = own + (form.taps - 1 - tap if form.flipped else tap)
                for offset, totals in zip(offsets, sums):
                    weight = (start + offset).broadcast()
                    for total, value in zip(totals, values):
                        total.value = value.multiply_add(weight, total.value)
        for f, totals in zip(filters, sums):
            target = k.operands[-1] + ((image * self.filters + f) * self.rows + row) * self.count
            for v, total in enumerate(totals):
                value = total.value
                if self.tail is not None and self.formulas is not None:
                    value = self.formulas.evaluator([value].__getitem__, {})(self.tail.outputs[0])
                place = column + v * WIDTH
                (target + place).store(value, k.first_lanes(self.count - place))
