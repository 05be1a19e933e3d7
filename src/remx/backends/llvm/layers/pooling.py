"""Pooling over channels-last data. Unlike oneDNN's, the maximum keeps NaN."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, dot, part_of
from remx.backends.llvm.language.lanes import beats, greater
from remx.backends.llvm.language.values import WIDTH, Doubles, Flag, Int, Vector
from remx.backends.llvm.layers import pooling_lines, pooling_planes
from remx.backends.llvm.layers.channels import block_for, channel_blocks, pixel_strides
from remx.backends.llvm.layers.pooling_lines import windows_over
from remx.core.dtypes import DType, float32, float64
from remx.core.layout import Strides, channels_last, row_major
from remx.core.sizes.symbols import typical
from remx.core.types import TensorType
from remx.ops.primitives.pooling import MaxPool, MaxPoolGradient, SumPool, SumPoolGradient
from remx.ops.primitives.windows import Windows

# The time for a cell of a window, in the unit of `pooling_lines.cycles`.
_WEIGHTS = {SumPool: 0.6, SumPoolGradient: 1.5, MaxPool: 1, MaxPoolGradient: 3.2}


def _arguments(op: Any, shape: tuple[int, ...], *layouts: Strides) -> Arguments:
    windows: Windows = op.windows
    return Arguments(
        batch=shape[0],
        channels=shape[1],
        sizes=windows.sizes,
        counts=windows.counts,
        kernel=windows.kernel,
        strides=windows.strides,
        before=windows.before,
        margins=getattr(op, "averaged_margins", None) or (0,) * len(windows.kernel),
        steps=[(strides[0], *strides[2:]) for strides in layouts],
    )


def _takes(windows: Windows) -> bool:
    """Every window must hold a cell, and its cells are counted in 32 bits."""
    return math.prod(windows.kernel) < 1 << 31 and all(
        max(ends) < size for size, *ends in zip(windows.kernel, windows.before, windows.after)
    )


def _quicker_kernel(op: Any, data: TensorType, operands: Sequence[Slot]) -> Kernel | None:
    """One that works along lines or across planes, if that pays, conversions included."""
    windows, cells, (shape, dtype, _) = op.windows, math.prod(op.windows.kernel), data
    if dtype not in (float32, float64) or not (ways := pooling_lines.ways(op, shape)):
        return None
    # Pixel by pixel, a cell's gradient would be added up in float32.
    takes_pixels = not isinstance(op, MaxPoolGradient) or cells <= LONGEST_SUM
    (batch, channels), slots = typical((shape[:2], tuple(operands)))

    def converting(layout: Callable[[Slot], Strides], slowing: float = 2) -> float:
        moved = [slot.type.size for slot in slots if layout(slot) != slot.strides]
        each = slowing * costs.TRANSPOSING_CYCLES * ceil_div(channels, WIDTH) * WIDTH / channels
        return sum(size * each + costs.STEP_CYCLES for size in moved)

    # Upright, a tall window reads its lines again and again.
    stack = typical(math.prod(windows.kernel[:-1]) * shape[-1]) * channels * dtype.itemsize
    upright = costs.rereading(stack) if ways[-1].is_turned else 1

    def along(way: pooling_lines.Way) -> float:
        # Turning an image moves each of its lines as vectors, however short it is.
        slowing = 1 + WIDTH / min(typical(shape[-1]), WIDTH) if way.is_turned else 2
        conversions = converting(lambda slot: way.strides(slot.type.shape), slowing)
        return (
            pooling_lines.cycles(op, shape, way) * (1 if way.is_turned else upright) + conversions
        )

    best = min(ways, key=along)
    # A narrow block of channels waits for each step of its chain of operations.
    each = (0.3 + 3 / block_for(channels)[0]) * _WEIGHTS[type(op)]
    count, vectors = typical(math.prod(windows.counts)), ceil_div(channels, WIDTH)
    visits = 2 * typical(math.prod(windows.sizes)) if isinstance(op, SumPoolGradient) else count
    pixels = batch * (count * typical(cells) * vectors * each + visits * (2 * vectors + 15))
    pixels = pixels * upright + converting(pixel_strides) if takes_pixels else math.inf
    planes = pooling_planes.cycles(op, data) + converting(lambda slot: row_major(slot.type.shape))
    if planes < min(pixels, along(best)):
        return pooling_planes.pool(op, data, operands)
    return None if pixels < along(best) else pooling_lines.pool(op, shape, dtype, best)


class _Pooler(Writer):
    def __init__(self, dtype: DType, arguments: Arguments) -> None:
        k = Builder([dtype] * len(arguments.steps), arguments)
        super().__init__(k, k.arguments)

    def bounds(self, window: Sequence[Int], margins: Sequence[Any]) -> list[tuple[Int, Int]]:
        starts = [i * stride - pad for i, stride, pad in zip(window, self.strides, self.before)]
        return [
            (start.max(0 - margin), (start + kernel).min(size + margin))
            for start, kernel, size, margin in zip(starts, self.kernel, self.sizes, margins)
        ]

    def share(self, window: Sequence[Int]) -> Vector:
        counted = math.prod(stop - start for start, stop in self.bounds(window, self.margins))
        return 1 / self.k.vector(self.k.integer(counted).in_all_lanes())

    def at(self, operand: int, image: Int, position: Sequence[Int]) -> Any:
        return self.k.operands[operand] + dot([image, *position], self.steps[operand])


def _write_pool(
    arguments: Arguments,
    dtype: DType,
    kind: str,
    spreads: bool,
    long: bool,
    block: int,
    ragged: bool,
) -> Builder:
    """If it `spreads`, each cell takes its shares of the windows that hold it."""
    p = _Pooler(dtype, arguments)
    k, dims, sums = (
        p.k,
        [p.batch, *(p.sizes if spreads else p.counts)],
        Doubles if long else p.k.real,
    )
    for image, *place in k.positions(dims, *k.share(math.prod(dims))):
        bounds = windows_over(p, place) if spreads else p.bounds(place, [0] * len(place))
        factor = p.share(place) if kind == "average" and not spreads else 1
        for lanes in channel_blocks(k, p.channels, block, ragged):
            totals = [k.variable(sums.of(k, -math.inf if kind == "max" else 0)) for _ in lanes]
            for cell in k.cells(bounds):
                share = p.share(cell) if kind == "average" and spreads else 1
                for total, (channel, mask) in zip(totals, lanes):
                    old, new = total.value, (p.at(0, image, cell) + channel).load(mask)
                    total.value = greater(old, new) if kind == "max" else old + new * share
            for total, (channel, mask) in zip(totals, lanes):
                (p.at(1, image, place) + channel).store(k.vector(total.value * factor), mask)
    return k


def pool(op: MaxPool | SumPool, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    """Also takes the gradient of a sum or an average."""
    if not _takes(op.windows):
        raise DeclinedError("a window lies wholly in the padding")
    spreads = isinstance(op, SumPoolGradient)
    data = (outputs if spreads else inputs)[0].type
    if kernel := _quicker_kernel(op, data, [*inputs, *outputs]):
        return kernel
    kind = "max" if isinstance(op, MaxPool) else "sum" if op.averaged_margins is None else "average"
    layouts = pixel_strides(inputs[0]), pixel_strides(outputs[0])
    long = kind != "max" and math.prod(op.windows.kernel) > LONGEST_SUM
    form = data.dtype, kind, spreads, long, *block_for(data.shape[1])
    threads, arguments = jit.threads_for(data.size), _arguments(op, data.shape, *layouts)
    code = jit.compiled(("pool", len(data.shape), form), lambda: _write_pool(arguments, *form))
    name = f"pooling:{kind} gradient" if spreads else f"pooling:{kind}"
    return jit.kernel(name, code, layouts[:1], layouts[1:], threads, arguments)


def _write_maximum_gradient(
    arguments: Arguments, rank: int, dtype: DType, abut: bool, block: int, ragged: bool
) -> Builder:
    p = _Pooler(dtype, arguments)
    k = p.k
    if abut:
        # Each cell is written once. Windows of no gradient take those that are left at the ends.
        dims = [p.batch, *map(ceil_div, map(operator.add, p.sizes, p.before), p.strides)]
        for image, *window in k.positions(dims, *k.share(math.prod(dims))):
            exists = functools.reduce(operator.and_, map(operator.lt, window, p.counts))
            bounds = p.bounds(window, [0] * rank)
            for lanes in channel_blocks(k, p.channels, block, ragged):
                _route_to_maximum(p, image, window, bounds, lanes, exists)
        return k
    # Windows overlap, so threads divide the images, and if those are few the channels.
    parts = ceil_div(k.threads, p.batch.max(1))
    for image, part in k.positions([p.batch, parts], *k.share(p.batch * parts)):
        blocks = part_of(ceil_div(p.channels, block * WIDTH), part, parts)
        first, stop = ((number * (block * WIDTH)).min(p.channels) for number in blocks)
        cleared = k.variable(k.integer(0))
        for window in k.positions(p.counts, 0, math.prod(p.counts)):
            bounds = p.bounds(window, [0] * rank)
            # Cleared just ahead of the windows, so that the sums are made in cache.
            is_last = window[0].equals(p.counts[0] - 1)
            reached = is_last.choose(p.sizes[0], bounds[0][1])
            _clear(p, image, cleared, reached, (first, stop), ragged)
            for lanes in channel_blocks(k, stop, block, ragged, first):
                _route_to_maximum(p, image, window, bounds, lanes)
    return k


def _clear(
    p: _Pooler, image: Int, cleared: Any, stop: Int, channels: tuple[Int, Int], ragged: bool
) -> None:
    k = p.k
    for cell in k.cells([(cleared.value, stop), *((0, size) for size in p.sizes[1:])]):
        for channel, mask in k.vectors(*channels, ragged):
            (p.at(2, image, cell) + channel).store(k.vector(0), mask)
    cleared.value = stop.max(cleared.value)


def _route_to_maximum(
    p: _Pooler, image: Int, window: Any, bounds: Any, lanes: Any, exists: Flag | None = None
) -> None:
    """Adds to the cells; or, if told whether the window `exists`, overwrites them."""
    k = p.k
    best = [k.variable(k.vector(-math.inf)) for _ in lanes]
    winners = [k.variable(k.vector(0)) for _ in lanes]
    number = k.variable(k.vector(0))
    for cell in k.cells(bounds):
        for top, winner, (channel, mask) in zip(best, winners, lanes):
            old, new = top.value, (p.at(1, image, cell) + channel).load(mask)
            wins = beats(new, old)
            top.value, winner.value = wins.choose(new, old), wins.choose(number.value, winner.value)
        number.value += 1
    maps = p.at(0, image, window if exists is None else [exists.choose(i, 0) for i in window])
    gradients = [(maps + channel).load(mask) for channel, mask in lanes]
    gradients = gradients if exists is None else [exists.choose(x, 0) for x in gradients]
    number.value = 0
    for cell in k.cells(bounds):
        for gradient, winner, (channel, mask) in zip(gradients, winners, lanes):
            target = p.at(2, image, cell) + channel
            share = (winner.value == number.value).choose(gradient, 0)
            target.store(target.load(mask) + share if exists is None else share, mask)
        number.value += 1


def maximum_gradient(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    if not _takes(op.windows) or math.prod(op.windows.kernel) > 1 << 24:
        raise DeclinedError("a window lies wholly in the padding, or is too large")
    shape = inputs[1].type.shape
    if kernel := _quicker_kernel(op, inputs[1].type, [*inputs, *outputs]):
        return kernel
    layouts = [*map(pixel_strides, inputs), channels_last(shape)]
    abut = op.windows.kernel == op.windows.strides
    form = (len(shape) - 2, inputs[0].type.dtype, abut, *block_for(shape[1]))
    threads, arguments = jit.threads_for(inputs[1].type.size), _arguments(op, shape, *layouts)
    code = jit.compiled(("max gradient", form), lambda: _write_maximum_gradient(arguments, *form))
    return jit.kernel("pooling:max gradient", code, layouts[:2], layouts[2:], threads, arguments)
