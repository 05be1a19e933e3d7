"""Depthwise convolution in two dimensions and its gradients, over channels-last data.

All three are sums of the same terms, which a Stencil lists for a small block of pixels. The block's
addresses are worked out once, and then serve every vector of channels.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.narrow import computing_dtype
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Pointer
from remx.backends.llvm.products.arithmetic import plain_arithmetic
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.packing import Panels
from remx.backends.llvm.products.partial_sums import Sums, SumsWriter, parts_for
from remx.backends.llvm.products.tiles import line_length
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import may_be_ragged, typical
from remx.core.types import Shape, TensorType
from remx.ops.primitives.windows import Windows

Pixel = tuple[int, ...]


class Stencil(NamedTuple):
    # How far one block is from the next, among the results and among the sources.
    result_step: Pixel
    source_step: Pixel
    # (source, result, tap), with pixels counted from the block's corner.
    terms: tuple[tuple[Pixel, Pixel, int], ...]
    taps: int

    def results(self) -> list[Pixel]:
        return list(itertools.product(*map(range, self.result_step)))


def fits(windows: Windows, groups: int, weight: Shape) -> bool:
    one_each = weight[:2] == (groups, 1) and groups > 1
    small = max(windows.kernel) <= 7 and max(windows.strides) <= 2
    return one_each and len(windows.kernel) == 2 and small


def _stencil(windows: Windows, transposed: bool) -> Stencil:
    strides, taps = windows.strides, list(itertools.product(*map(range, windows.kernel)))
    block = (2, 4) if max(strides) == 1 and len(taps) <= 9 else (1, 4)
    if not may_be_ragged(windows.counts[1], 7) and windows.counts[1] < 28 and max(strides) == 1:
        block = (1, 7)
    cells = tuple(count * stride for count, stride in zip(block, strides))
    terms = []
    for number, tap in enumerate(taps):
        shifts = [t * d - pad for t, d, pad in zip(tap, windows.dilations, windows.before)]
        for pixel in itertools.product(*map(range, cells if transposed else block)):
            if not transposed:
                terms.append(
                    (tuple(p * s + n for p, s, n in zip(pixel, strides, shifts)), pixel, number)
                )
            elif not any((p - n) % s for p, s, n in zip(pixel, strides, shifts)):
                source = tuple((p - n) // s for p, s, n in zip(pixel, strides, shifts))
                terms.append((source, pixel, number))
    result_step, source_step = (cells, block) if transposed else (block, cells)
    return Stencil(result_step, source_step, tuple(sorted(terms)), len(taps))


class _Image(Writer):
    """Gives pixels' addresses, or that of zeros for those outside."""

    def __init__(self, k: Builder, words: Arguments, start: Pointer) -> None:
        super().__init__(k, words)
        self.start = start

    @staticmethod
    def arguments(slot: Slot) -> Arguments:
        _, channels, height, width = slot.type.shape
        zeros, stride = np.zeros(channels, slot.type.dtype), matrix_layout(slot, 1)[1]
        return Arguments(zeros=zeros, height=height, width=width, stride=stride)

    def holds(self, corner: Sequence[Int], pixel: Pixel) -> Flag:
        y, x = corner[0] + pixel[0], corner[1] + pixel[1]
        return ((y >= 0) & (y < self.height)) & ((x >= 0) & (x < self.width))

    def pixels(self, image: Int, corner: Sequence[Int], wanted: Any) -> dict[Pixel, Pointer]:
        found = {}
        for pixel in sorted(set(wanted)):
            y, x = corner[0] + pixel[0], corner[1] + pixel[1]
            line = self.start + (image * self.height + y) * self.width * self.stride
            found[pixel] = self.holds(corner, pixel).choose(line + x * self.stride, self.zeros)
        return found

    def prefetch(self, image: Int, corner: Sequence[Int], step: Pixel, channel: Int) -> None:
        pixel, cells = _ahead(self.k, (image, self.height, self.width), corner, step, channel)
        for cell in cells[:: self.k.scratch.BYTES // self.start.BYTES]:
            (self.start + pixel * self.stride + cell).prefetch(level=2)


def _ahead(
    k: Builder, image: Sequence[Int], corner: Sequence[Int], step: Pixel, channel: Int
) -> tuple[Int, list[Int]]:
    """A pixel, and lines from it on, such that a row of blocks asks for a later row's in order.

    The processor cannot foresee the many short runs that a block reads.
    """
    (number, height, width), area = image, math.prod(step)
    pixel = (number * height + corner[0] + step[0] + 2) * width + corner[1] * step[0]
    return pixel, [channel * area + cell for cell in range(0, area * WIDTH, line_length(k))]


def _is_far(*types: TensorType) -> bool:
    """Whether the operands are too large to be in a near cache already."""
    return sum(typical(type_.nbytes) for type_ in types) > costs.resident_bytes()


def _blocks(
    k: Builder, stencil: Stencil, dims: Sequence[Int], share: Any
) -> Iterator[tuple[Any, ...]]:
    """Each block's image, and its corners among the results and the sources."""
    batch, down, across = dims[0], *map(ceil_div, dims[1:], stencil.result_step)
    for image, row in k.positions([batch, down], *share(batch * down)):
        for column in k.range(0, across):
            yield image, *([row * step[0], column * step[1]] for step in stencil[:2])


def convolve(
    op: Any, transposed: bool, data: Slot, weight: Slot, result: Shape, epilogue: Epilogue
) -> Kernel:
    stencil, ragged = _stencil(op.windows, transposed), result[1] % WIDTH > 0
    arguments = Arguments(epilogue=epilogue.arguments, data=_Image.arguments(data), result=result)
    weights = Panels(weight.type.shape, 0, 1, WIDTH, arithmetic=plain_arithmetic(data.type.dtype))
    form = stencil, ragged, _is_far(data.type, data.type._replace(shape=result))
    return jit.kernel(
        "convolution:depthwise",
        jit.compiled(
            ("depthwise", form, epilogue.form), lambda: _write(*form, epilogue, arguments)
        ),
        [matrix_layout(data, 1)[0], weights, *epilogue.layouts],
        [epilogue.output_layout],
        jit.threads_for(2 * stencil.taps * math.prod(result)),
        arguments,
        overwrites=epilogue.overwrites,
    )


def _write(
    stencil: Stencil, ragged: bool, is_far: bool, epilogue: Epilogue, arguments: Arguments
) -> Builder:
    k = Builder(epilogue.form.dtypes, arguments)
    finisher, source = EpilogueWriter(k, epilogue), _Image(k, k.arguments.data, k.operands[0])
    batch, channels, height, width = k.read(k.arguments.result)
    for image, (top, left), corner in _blocks(k, stencil, [batch, height, width], k.share):
        pixels = source.pixels(image, corner, (term[0] for term in stencil.terms))
        first = (image * height + top) * width + left
        rows: dict[Pixel, tuple[Flag, Int]] = {
            (y, x): ((top + y < height) & (left + x < width), first + y * width + x)
            for y, x in stencil.results()
        }
        for channel in k.range(0, channels, WIDTH):
            mask = k.first_lanes(channels - channel) if ragged else None
            weights = k.operands[1] + channel * stencil.taps
            if is_far:
                source.prefetch(image, corner, stencil.source_step, channel)
                place = (image, height, width), (top, left), stencil.result_step
                finisher.prefetch(*_ahead(k, *place, channel))
            sums = dict.fromkeys(stencil.results(), k.vector(0))
            for pixel, result, tap in stencil.terms:
                value = (pixels[pixel] + channel).load(mask)
                sums[result] = value.multiply_add((weights + tap * WIDTH).load(), sums[result])
            finisher.finish_rows([(*rows[p], [(channel, mask, x)]) for p, x in sums.items()])
    return k


def weight_gradient(windows: Windows, maps: Slot, data: Slot, weight: Shape) -> Kernel:
    stencil, threads = _stencil(windows, transposed=False), jit.threads_for(2 * data.type.size)
    parts = parts_for(maps.type.size // weight[0] // math.prod(stencil.result_step), threads)
    sums = Sums(parts, weight[0], WIDTH, stencil.taps, np.arange(stencil.taps))
    arguments = Arguments(
        sums=sums.arguments(),
        maps=_Image.arguments(maps),
        data=_Image.arguments(data),
        batch=maps.type.shape[0],
    )
    dtype = computing_dtype(data.type.dtype)
    form = stencil, (maps.type.dtype, data.type.dtype, dtype), _is_far(maps.type, data.type)
    return jit.kernel(
        "convolution:depthwise weight gradient",
        jit.compiled(("depthwise gradient", form), lambda: _write_gradient(*form, arguments)),
        [matrix_layout(maps, 1)[0], matrix_layout(data, 1)[0]],
        [row_major(weight)],
        threads,
        arguments,
        scratch=dtype.itemsize * sums.size,
    )


def _write_gradient(
    stencil: Stencil, dtypes: Sequence[DType], is_far: bool, arguments: Arguments
) -> Builder:
    k = Builder(dtypes, arguments)
    sums, maps = SumsWriter(k, WIDTH), _Image(k, k.arguments.maps, k.operands[0])
    data = _Image(k, k.arguments.data, k.operands[1])
    dims = [k.read(k.arguments.batch), maps.height, maps.width]
    for part in k.range(*k.share(sums.parts)):
        sums.clear(part, (0, sums.panels))
        share = functools.partial(part_of, part=part, parts=sums.parts)
        for image, result_corner, corner in _blocks(k, stencil, dims, share):
            results = maps.pixels(image, result_corner, stencil.results())
            pixels = data.pixels(image, corner, (term[0] for term in stencil.terms))
            inside = {r: maps.holds(result_corner, r) for r in results}
            for is_whole in k.either(inside[max(inside)]):
                for channel in k.range(0, sums.filters, WIDTH):
                    mask, totals = (
                        k.first_lanes(sums.filters - channel),
                        [k.vector(0)] * stencil.taps,
                    )
                    if is_far:
                        maps.prefetch(image, result_corner, stencil.result_step, channel)
                        data.prefetch(image, corner, stencil.source_step, channel)
                    for pixel, result, tap in stencil.terms:
                        ends = pixels[pixel], results[result]
                        value, factor = ((end + channel).load(mask) for end in ends)
                        # A result beyond the edge is no term, even of a NaN.
                        value = value if is_whole else inside[result].choose(value, 0)
                        totals[tap] = value.multiply_add(factor, totals[tap])
                    for tap, total in enumerate(totals):
                        cell = sums.at(part, channel // WIDTH, tap)
                        cell.store(cell.load() + total)
    sums.collect()
    return k
