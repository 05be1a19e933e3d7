"""Convolution from row-major data to a row-major result, in vectors along the width.

It suits first layers with too few filters to fill a vector, or whose result is wanted row-major,
and filters over pictures. Each group counts as an image of its own.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.formulas import Formulas
from remx.backends.llvm.language.lanes import thinned
from remx.backends.llvm.language.values import WIDTH, Int, Pointer
from remx.backends.llvm.products.rows import window_table
from remx.backends.llvm.products.tiles import LINE_FLOATS, TileShape, span
from remx.backends.target import target
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.core.types import Shape
from remx.graph.ir import Graph
from remx.ops.primitives.windows import Windows

# A cache line for each, so that no two threads write to one.
_TAG_BYTES = 64
_PADDING, _EMPTY = -1, -2
_FEW_TERMS = 32


class _Form(NamedTuple):
    # Its rows are filters.
    tile: TileShape
    taps: int
    stride: int
    dilation: int
    has_bias: bool
    flipped: bool
    dtype: DType


def fits(windows: Windows, groups: int, data: Slot, result: Slot) -> bool:
    shape, filters = data.type.shape, result.type.shape[1]
    depth = shape[1] // groups * math.prod(windows.kernel)
    # So few terms take less time than converting the data and the result would.
    is_shallow = depth <= _FEW_TERMS and filters > groups
    return (
        data.strides == row_major(shape)
        and (
            (filters <= WIDTH // 2 and shape[1] <= 16)
            or (result.strides == row_major(result.type.shape) and (shape[1] <= 4 or is_shallow))
        )
        and typical(windows.counts[-1]) >= 2 * WIDTH
        and windows.strides[-1] <= 4
        and windows.kernel[-1] <= 11
        and depth <= LONGEST_SUM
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
    weights = ceil_div(filters, tile.rows) * tile.rows * channels * taps * form.taps
    own = channels * taps * form.stride * phase + ceil_div(weights, LINE_FLOATS) * LINE_FLOATS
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
        own_size=own,
        shift=lines.strides[-1] if lines.strides else 0,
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
        scratch=threads * (data.dtype.itemsize * own + taps * _TAG_BYTES),
    )


class _Writer(Writer):
    def __init__(self, form: _Form, tail: Graph | None, arguments: Arguments) -> None:
        k = Builder([form.dtype] * (3 + form.has_bias), arguments)
        super().__init__(k, k.arguments)
        self.form, self.tail = form, tail
        self.formulas = None if tail is None else Formulas(k, k.arguments.formulas, tail)
        self.line_count = self.channels * self.taps
        self.line_size = form.stride * self.phase
        # [channel][slot][column modulo the stride][column over the stride], with its padding.
        self.lines = k.scratch + k.thread * self.own_size
        # One group's, as [tile][channel][tap][tap along the width][the tile's filters].
        self.weights = self.lines + self.line_count * self.line_size
        # For each slot, where in the data its lines came from.
        tags = k.scratch + k.threads * self.own_size
        self.tags = tags.plus_bytes(k.thread * self.taps * _TAG_BYTES)

    def write(self) -> Builder:
        k, tile = self.k, self.form.tile
        for slot in k.range(0, self.taps):
            self.tags.store_word(slot, k.integer(_EMPTY))
        staged_group = k.variable(k.integer(_EMPTY))
        for image, row in k.positions([self.batch, self.rows], *k.share(self.batch * self.rows)):
            # The slots turn with the rows, so that lines which the next row shares stay in theirs.
            turn = row * self.shift % self.taps
            for tap, slot in self._slots(turn):
                offset = (self.table + row * self.taps + tap).load_int32()
                tag = (offset < 0).choose(_PADDING, image * self.channels * self.plane + offset)
                with k.when(~tag.equals(self.tags.load_word(slot, Int))):
                    self.tags.store_word(slot, tag)
                    for channel in k.range(0, self.channels):
                        source = k.operands[0] + (tag + channel * self.plane - self.left)
                        width = (offset < 0).choose(0, self.width)
                        self._stage(source, width, self._line(channel, slot))
            group = image % self.groups
            with k.when(~group.equals(staged_group.value)):
                staged_group.value = group
                self._stage_weights(group)
            for first in k.range(0, self.filters, tile.rows):
                for column in k.range(0, self.count, tile.columns):
                    self._tile(image, group, row, turn, first, column)
        return k

    def _slots(self, turn: Int) -> Iterator[tuple[Int, Int]]:
        """Each tap, and the slot that has its lines."""
        for tap in self.k.range(0, self.taps):
            yield tap, turn + tap - (turn + tap >= self.taps).choose(self.taps, 0)

    def _line(self, channel: Int, slot: Int) -> Pointer:
        return self.lines + (channel * self.taps + slot) * self.line_size

    def _stage(self, source: Pointer, width: Int, line: Pointer) -> None:
        k, stride, end = self.k, self.form.stride, self.left + width
        for column in k.range(0, self.phase, WIDTH):
            starts = [column * stride + i * WIDTH for i in range(stride)]
            for start in starts:
                (source + self.shift * self.width + start).prefetch(level=2)
            for is_inside in k.either((starts[0] >= self.left) & (starts[-1] + WIDTH <= end)):
                vectors = [
                    (source + s).load(
                        None
                        if is_inside
                        else k.first_lanes(end - s) & ~k.first_lanes(self.left - s)
                    )
                    for s in starts
                ]
                for phase in range(stride):
                    (line + phase * self.phase + column).store(thinned(vectors, phase))

    def _stage_weights(self, group: Int) -> None:
        k, rows, taps = self.k, self.form.tile.rows, self.taps * self.form.taps
        source = k.operands[1] + group * self.filters * self.channels * taps
        cell = k.variable(self.weights)
        for first in k.range(0, self.filters, rows):
            for channel, tap, row in k.cells([(0, self.channels), (0, taps), (0, rows)]):
                number = (first + row).min(self.filters - 1)
                if self.form.flipped:
                    place = (channel * self.filters + number + 1) * taps - 1 - tap
                else:
                    place = (number * self.channels + channel) * taps + tap
                cell.value.store_first((source + place).broadcast())
                cell.value += 1

    def _tile(self, image: Int, group: Int, row: Int, turn: Int, first: Int, column: Int) -> None:
        k, form = self.k, self.form
        filters = [(first + r).min(self.filters - 1) for r in range(form.tile.rows)]
        starts = [
            (k.operands[2] + group * self.filters + f).broadcast() if form.has_bias else k.vector(0)
            for f in filters
        ]
        weights = k.variable(self.weights + first * self.line_count * form.taps)
        sums = [[k.variable(start) for _ in range(form.tile.vectors)] for start in starts]
        targets = [
            k.operands[-1] + ((image * self.filters + f) * self.rows + row) * self.count
            for f in filters
        ]
        for start, cell in itertools.product(targets, range(0, form.tile.columns, LINE_FLOATS)):
            (start + column + form.tile.columns + cell).prefetch(level=2)
        for channel in k.range(0, self.channels):
            for _, slot in self._slots(turn):
                self._accumulate(sums, self._line(channel, slot) + column, weights.value)
                weights.value += form.taps * form.tile.rows
        for start, totals in zip(targets, sums):
            for v, total in enumerate(totals):
                value = total.value
                if self.tail is not None and self.formulas is not None:
                    value = self.formulas.evaluator([value].__getitem__, {})(self.tail.outputs[0])
                place = column + v * WIDTH
                (start + place).store(value, k.first_lanes(self.count - place))

    def _accumulate(self, sums: Sequence[Sequence[Any]], line: Pointer, weights: Pointer) -> None:
        form = self.form
        for tap in range(form.taps):
            shift, phase = divmod(tap * form.dilation, form.stride)
            cells = line + phase * self.phase + shift
            values = [(cells + v * WIDTH).load() for v in range(form.tile.vectors)]
            for row, totals in enumerate(sums):
                weight = (weights + (tap * form.tile.rows + row)).broadcast()
                for total, value in zip(totals, values):
                    total.value = value.multiply_add(weight, total.value)
