"""The weight gradient of a convolution whose maps are mostly zero, as they are before max pooling.

For a slice of pixels, each filter's maps that are not zero are listed. Each then scales its window,
which is read in place, a block of vectors at a time. The data must be finite.
"""

import math

import numpy as np

from remx.backends.interface import Kernel, Layout, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, dot, part_of, ravel
from remx.backends.llvm.language.lanes import lane_bits, set_bits
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Words
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.packing import offsets_of
from remx.backends.llvm.products.padding import Bordered
from remx.backends.llvm.products.partial_sums import parts_for
from remx.backends.llvm.products.tiles import LINE_FLOATS
from remx.core.layout import Strides, channels_last, row_major
from remx.core.sizes.symbols import computed, table
from remx.core.types import Shape
from remx.ops.primitives.windows import Windows

_SLICE, _WORD = 256, 64
# A list holds a window's offset and a map for each pixel. Lists start on different cache lines.
_LIST = 2 * _SLICE + LINE_FLOATS
# In multiply-adds of vectors: a term whose vector is loaded, listing a map, and a missed branch.
_TERM_COST, _LISTING_COST, _BRANCH_COST = 1.6, 30, 40


class _Vectors:
    """The vectors that cover a window, which lies in `runs` of memory. A run's last vector overlaps
    the one before, so only runs that are shorter than a vector need a mask."""

    def __init__(self, windows: Windows, channels: int) -> None:
        self.channels, is_joined = channels, windows.dilations[-1] == 1
        self.runs = windows.kernel[:-1] if is_joined else windows.kernel
        self.run = channels * (windows.kernel[-1] if is_joined else 1)
        self.starts = np.minimum(np.arange(0, self.run, WIDTH), max(self.run - WIDTH, 0))
        count = math.prod(self.runs) * len(self.starts)
        self.block = min(range(1, 10), key=lambda n: ceil_div(count, n) * (n + 4))
        self.count = ceil_div(count, self.block) * self.block

    def lanes(self) -> np.ndarray:
        """The lane that sums each element of a filter, in row-major order."""
        cells = np.arange(self.run)
        within = cells // WIDTH * WIDTH + cells - self.starts[cells // WIDTH]
        lanes = offsets_of(self.runs, row_major(self.runs))[:, None] * len(self.starts) * WIDTH
        return (lanes + within).reshape(-1, self.channels).T.astype(np.int32).ravel()


def _offsets(runs: Shape, steps: Strides, starts: tuple[int, ...], count: int) -> np.ndarray:
    return np.resize(np.add.outer(offsets_of(runs, steps), starts), count).astype(np.int32)


def fits(windows: Windows, batch: int, channels: int) -> bool:
    """Offsets in the padded data have 32 bits."""
    sizes = [size + 2 * pad for size, pad in zip(windows.sizes, windows.before)]
    return min(windows.before) >= 0 and batch * channels * math.prod(sizes) < 1 << 30


def cost(windows: Windows, weight: Shape, density: float) -> float:
    """For a pixel, in multiply-adds of vectors, if this share of the maps is not zero."""
    vectors, filters = _Vectors(windows, weight[1]), weight[0]
    blocks = vectors.count // vectors.block
    each = _TERM_COST * (2 if weight[1] % WIDTH else 1)  # a load may span two cache lines
    terms = filters * density * (vectors.count * each + 4 * blocks + _LISTING_COST)
    totals = filters * (blocks * _BRANCH_COST + 4 * vectors.count) / _SLICE
    return terms + totals + _BRANCH_COST * ceil_div(filters, _WORD)


def weight_gradient(windows: Windows, maps: Slot, data: Slot, weight: Shape) -> Kernel:
    (filters, channels), shape = map(int, weight[:2]), data.type.shape
    layout: Layout = channels_last(shape)
    if windows.is_padded:
        after = tuple(computed(max, cells, 0) for cells in windows.after)
        layout = bordered = Bordered(shape, windows.before, after, data.type.dtype)
        shape = shape[:2] + bordered.sizes
    image, *steps = (math.prod(shape[axis:]) * channels for axis in range(2, len(shape) + 1))
    vectors, pixels = _Vectors(windows, channels), shape[0] * math.prod(windows.counts)
    tap_steps = tuple(step * dilation for step, dilation in zip(steps, windows.dilations))
    threads = jit.threads_for(pixels * math.prod(weight) // 64)
    parts, (maps_layout, stride) = (
        parts_for(ceil_div(pixels, _SLICE), threads),
        matrix_layout(maps, 1),
    )
    staging = filters * _LIST + ceil_div(2 * filters, LINE_FLOATS) * LINE_FLOATS
    arguments = Arguments(
        dims=(shape[0], *windows.counts),
        steps=(image, *(step * own for step, own in zip(steps, windows.strides))),
        offsets=table(_offsets, vectors.runs, tap_steps, tuple(vectors.starts), vectors.count),
        lanes=np.pad(vectors.lanes(), (0, WIDTH)),
        run=vectors.run,
        vectors=vectors.count,
        length=math.prod(weight[1:]),
        filters=filters,
        stride=stride,
        parts=parts,
        staging=staging,
    )
    form = vectors.block, vectors.run < WIDTH
    key = "pooled gradient", len(shape), form
    return jit.kernel(
        "convolution:pooled weight gradient",
        jit.compiled(key, lambda: _Writer(*form, arguments).write()),
        [maps_layout, layout],
        [row_major(weight)],
        threads,
        arguments,
        scratch=4 * (threads * staging + parts * filters * vectors.count * WIDTH),
        finite_only=[1],
    )


class _Writer(Writer):
    def __init__(self, block: int, is_short: bool, arguments: Arguments) -> None:
        k = Builder(3, arguments)
        super().__init__(k, k.arguments)
        self.block, self.mask = block, k.first_lanes(self.run) if is_short else None
        # Each filter's list, and then a word for where each list ends.
        self.lists = k.scratch + k.thread * self.staging
        self.ends = self.lists + self.filters * _LIST

    def _totals(self, part: Int, number: Int | int) -> Pointer:
        start = self.k.scratch + self.k.threads * self.staging
        return start + (part * self.filters + number) * self.vectors * WIDTH

    def write(self) -> Builder:
        k = self.k
        for part in k.range(*k.share(self.parts)):
            for cell in k.range(0, self.filters * self.vectors * WIDTH, WIDTH):
                (self._totals(part, 0) + cell).store(k.vector(0))
            start, stop = part_of(math.prod(self.dims), part, self.parts)
            for first in k.range(start, stop, _SLICE):
                self._list(first, (first + _SLICE).min(stop))
                for vector in k.range(0, self.vectors, self.block):
                    self._add_terms(part, vector)
        k.barrier()
        self._collect()
        return k

    def _list(self, first: Int, last: Int) -> None:
        k = self.k
        for number in k.range(0, self.filters):
            self.ends.store_word(number, k.integer(number * _LIST))
        for position in k.positions(self.dims, first, last):
            maps = k.operands[0] + ravel(position, self.dims) * self.stride
            offset = dot(position, self.steps).in_all_lanes()
            for start in k.range(0, self.filters, _WORD):
                lanes = [start + lane for lane in range(0, _WORD, WIDTH)]
                masks = [(maps + i).load(k.first_lanes(self.filters - i)) != 0 for i in lanes]
                for bit in set_bits(k, lane_bits(masks)):
                    end = self.ends.load_word(start + bit, Int)
                    (self.lists + end).store_first(offset)
                    (self.lists + end + 1).store_first((maps + start + bit).broadcast())
                    self.ends.store_word(start + bit, end + 2)

    def _add_terms(self, part: Int, vector: Int) -> None:
        k = self.k
        starts = [
            k.operands[1] + (self.offsets + vector + i).load_int32() for i in range(self.block)
        ]
        for number in k.range(0, self.filters):
            sums = [k.variable(k.vector(0)) for _ in starts]
            for entry in k.range(number * _LIST, self.ends.load_word(number, Int), 2):
                offset, factor = (
                    (self.lists + entry).load_int32(),
                    (self.lists + entry + 1).broadcast(),
                )
                for total, start in zip(sums, starts):
                    total.value = factor.multiply_add((start + offset).load(self.mask), total.value)
            for i, total in enumerate(sums):
                cell = self._totals(part, number) + (vector + i) * WIDTH
                cell.store(cell.load() + total.value)

    def _collect(self) -> None:
        k = self.k
        for number in k.range(*k.share(self.filters)):
            totals = self._totals(k.integer(0), number)
            for part in k.range(1, self.parts):
                for cell in k.range(0, self.vectors * WIDTH, WIDTH):
                    more = (self._totals(part, number) + cell).load()
                    (totals + cell).store((totals + cell).load() + more)
            for cell in k.range(0, self.length, WIDTH):
                mask = k.first_lanes(self.length - cell)
                vector = totals.gather((self.lanes + cell).load(kind=Words), mask)
                (k.operands[2] + number * self.length + cell).store(vector, mask)
