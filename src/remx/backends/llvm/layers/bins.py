"""The maxima of rectangles of channels-last maps, or where they lie."""

from collections.abc import Sequence
from typing import Any

from remx.backends.interface import DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, dot
from remx.backends.llvm.language.lanes import beats
from remx.backends.llvm.language.values import Int, Pointer
from remx.backends.llvm.layers.channels import block_for, channel_blocks, pixel_strides
from remx.core.dtypes import DType, int32, int64
from remx.core.layout import row_major
from remx.ops.detection.bins import BIN_FIELDS, BinMaxima


def maxima(op: BinMaxima, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    data, bins, result = (slot.type for slot in (*inputs, *outputs))
    if result.dtype == int64:
        raise DeclinedError("the positions need more than 32 bits")
    source, target = pixel_strides(inputs[0]), pixel_strides(outputs[0])
    arguments = Arguments(
        shape=data.shape,
        bins=bins.shape[:3],
        source_steps=(source[0], *source[2:]),
        target_steps=(target[0], *target[2:]),
    )
    form = data.dtype, op.positions is not None, *block_for(data.shape[1])
    code = jit.compiled(("bins", form), lambda: _write(arguments, *form))
    threads, layouts = jit.threads_for(4 * result.size), [source, row_major(bins.shape)]
    return jit.kernel("bins:maxima", code, layouts, [target], threads, arguments)


def _write(arguments: Arguments, dtype: DType, locates: bool, block: int, ragged: bool) -> Builder:
    k = Builder([dtype, int64, int32 if locates else dtype], arguments)
    given, (data, bins, result) = k.read(k.arguments), k.operands
    (images, channels, height, width), (regions, down, across) = given.shape, given.bins
    for region, y, x in k.positions(given.bins, *k.share(regions * down * across)):
        row = ((region * down + y) * across + x) * BIN_FIELDS
        image, top, rows, left, columns = (bins.load_word(row + i, Int) for i in range(BIN_FIELDS))
        target, area = result + dot([region, y, x], given.target_steps), height * width
        for lanes in channel_blocks(k, channels, block, ragged):
            best: list[Any] = [k.variable(k.vector(-float("inf"))) for _ in lanes]
            cells = [k.variable((top * width + left).in_all_lanes()) for _ in lanes]
            for i, j in k.cells([(top, top + rows), (left, left + columns)]):
                pixel = data + dot([image, i, j], given.source_steps)
                for own, cell, (channel, mask) in zip(best, cells, lanes):
                    value = (pixel + channel).load(mask)
                    wins = beats(value, own.value)
                    own.value = wins.choose(value, own.value)
                    cell.value = wins.choose((i * width + j).in_all_lanes(), cell.value)
            has_cells = rows * columns > 0
            for own, cell, (channel, mask) in zip(best, cells, lanes):
                if locates:
                    planes = k.lane_numbers() + (image * channels + channel).in_all_lanes()
                    place = planes * area.in_all_lanes() + cell.value
                    place = has_cells.choose(place, (images * channels * area).in_all_lanes())
                    Pointer.of(k, target + channel).store(place, mask)
                else:
                    (target + channel).store(has_cells.choose(own.value, 0), mask)
    return k
