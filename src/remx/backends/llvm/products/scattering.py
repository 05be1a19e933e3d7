"""A transposed convolution as a matrix product, whose results are then added where they belong.

It suits large kernels over small maps, and few filters: every tap of every filter is a column of the
product. The sums gather in planes that have room for all of every window, and are then cropped.
The data is only ever broadcast, so it may be row-major; and so may the result, like the planes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of, ravel
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Vector, transposed
from remx.backends.llvm.products.arranged import Arranged
from remx.backends.llvm.products.arrangements import AcrossFilters
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.packing import offsets_of
from remx.backends.llvm.products.regional import Problem
from remx.backends.llvm.products.tiles import Readahead, Tile, TileShape, divided, tile_shape
from remx.backends.target import target
from remx.core.layout import row_major
from remx.core.sizes.symbols import computed, table, typical
from remx.core.types import Shape
from remx.ops.primitives.windows import Windows

# The products of so many pixels and columns are made, and then added. A tile's width divides the
# columns, but the last tile may reach past the rows.
_ROWS, _COLUMNS = 48, 384
_STAGING = (_ROWS + 8) * _COLUMNS
# In multiply-adds of vectors: adding to a vector of the planes, and waiting for the last pixel's.
_ADDING_COST, _WAITING_COST = 8, 30


class Layouts(NamedTuple):
    """Whether the data is read, and the result written, row-major rather than channels-last."""

    in_place: bool
    in_planes: bool


class _Form(NamedTuple):
    layouts: Layouts
    tile: TileShape
    rank: int


def _extents(windows: Windows) -> Shape:
    """Of a plane. A line has a vector to spare, so that whole ones can be added anywhere."""
    ends = zip(windows.before, windows.sizes, windows.after)
    *lines, width = (before + size + computed(max, after, 0) for before, size, after in ends)
    return *lines, width + WIDTH


def _product(problem: Problem) -> tuple[AcrossFilters, int, int]:
    """The arrangement, the rows and each group's columns."""
    rows = problem.data.type.size // problem.data.type.shape[1]
    columns = problem.groups.filters * math.prod(problem.windows.kernel)
    return AcrossFilters(tile_shape(_ROWS, columns, problem.dtype)), rows, columns


def _adjacent_taps(windows: Windows) -> int:
    return windows.kernel[-1] if windows.dilations[-1] == 1 else 1


def layouts_for(problem: Problem, epilogue: Epilogue, result: Slot) -> Layouts:
    def is_row_major(slot: Slot) -> bool:
        return slot.strides[1] != 1 and slot.strides == row_major(slot.type.shape)

    # Row-major data fills the first-level cache sooner, and each panel reads it again.
    way, _, columns = _product(problem)
    in_place = typical(columns) <= 2 * way.columns and is_row_major(problem.data)
    return Layouts(in_place, epilogue.body is None and is_row_major(result))


def cost(problem: Problem, layouts: Layouts) -> float:
    """For a pixel of the result, in multiply-adds of vectors, less the conversions that it saves."""
    windows, groups = problem.windows, problem.groups
    terms = math.prod(
        computed(min, ceil_div(x.kernel * math.gcd(x.stride, x.dilation), x.stride), x.sources)
        for x in problem.axes
    )
    if max(terms, groups.channels) > LONGEST_SUM or min(windows.before) < 0:
        return math.inf
    (way, rows, columns), windows = typical((_product(problem), windows))
    batch, pixels = typical((problem.data.type.shape[0], problem.pixels))
    filters, run = groups.number * groups.filters, _adjacent_taps(windows)
    planes = batch * filters * math.prod(_extents(windows))
    if planes > min(
        max(2 * pixels * filters, costs.streamed_bytes() // problem.dtype.itemsize), 1 << 27
    ):
        return math.inf
    product = way.cost(groups._replace(filters=columns), 1, groups.channels)
    adding = groups.number * (columns // run * ceil_div(run, WIDTH) * _ADDING_COST + _WAITING_COST)
    cropping = (
        ceil_div(filters, WIDTH)
        * _ADDING_COST
        * (1 + ceil_div(windows.sizes[-1], WIDTH) * WIDTH / windows.sizes[-1])
    )
    transposing = 2 * costs.TRANSPOSING_CYCLES
    if layouts.in_planes:
        cropping = filters * (_ADDING_COST / min(windows.sizes[-1], WIDTH) / 2 - transposing)
    if layouts.in_place and typical(problem.data.type.nbytes) > target().l2:
        product -= groups.number * groups.channels * transposing
    rows = ceil_div(rows, way.shape.rows) * way.shape.rows
    return (rows * (product + adding) + planes / WIDTH * _ADDING_COST) / pixels + cropping


def convolve(problem: Problem, layouts: Layouts, epilogue: Epilogue) -> Kernel:
    windows, groups, (way, rows, columns) = problem.windows, problem.groups, _product(problem)
    batch, extents, run = problem.data.type.shape[0], _extents(windows), _adjacent_taps(windows)
    wide = groups._replace(filters=columns)
    threads = jit.threads_for(typical(rows) * math.prod(wide) // WIDTH)
    # Threads that share an image's group each add to planes of their own.
    is_even = typical(batch) % threads == 0 or typical(batch) >= 4 * threads
    size = batch * groups.number * groups.filters * math.prod(extents)
    if is_even or groups.number >= threads:
        parts = (threads, 1, 1) if is_even else (1, threads, 1)
    else:  # with many, clearing and adding up those would take longer than the products
        threads = min(threads, max(2, typical(rows) * math.prod(wide) // (8 * typical(size))))
        parts = 1, 1, threads
    # Each piece of a row of products is at most a vector, and lies within a line and a slab.
    places = np.arange(columns)
    starts = np.flatnonzero((places % run % WIDTH == 0) | (places % _COLUMNS == 0))
    arguments = Arguments(
        epilogue=epilogue.arguments,
        windows=windows,
        extents=extents,
        batch=batch,
        stride=problem.stride,
        groups=groups,
        panels=way.panels(wide)[1],
        parts=parts,
        size=size,
        starts=np.append(starts, columns).astype(np.int32),
        targets=table(_targets, groups.filters, windows.kernel, windows.dilations, extents, starts),
        slabs=np.searchsorted(starts, np.arange(0, columns + _COLUMNS, _COLUMNS)).astype(np.int32),
    )
    form = _Form(layouts, way.shape, len(extents))
    source = problem.data.strides if layouts.in_place else problem.layout
    result = row_major((batch, groups.number * groups.filters, *windows.sizes))
    key = "scattering", form, epilogue.form
    return jit.kernel(
        "convolution:scattering"
        + " in place" * layouts.in_place
        + " to planes" * layouts.in_planes,
        jit.compiled(key, lambda: _Writer(form, epilogue, arguments).write()),
        [source, Arranged(way, wide, True, (), problem.dtype), *epilogue.layouts],
        [result if layouts.in_planes else epilogue.output_layout],
        threads,
        arguments,
        scratch=problem.dtype.itemsize * (threads * _STAGING + parts[2] * size),
        overwrites=epilogue.overwrites,
    )


def _targets(
    filters: int, kernel: Shape, dilations: Shape, extents: Shape, columns: np.ndarray
) -> np.ndarray:
    """Where some columns are added, from the window's corner in the group's first plane."""
    steps = np.multiply((1, *dilations), row_major((filters, *extents)))
    return offsets_of((filters, *kernel), tuple(steps))[columns]


class _Writer(Writer):
    windows: Any

    def __init__(self, form: _Form, epilogue: Epilogue, arguments: Arguments) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        self.form, self.finisher = form, EpilogueWriter(k, epilogue)
        super().__init__(k, k.arguments)
        self.windows, self.plane = Windows(*self.windows), math.prod(self.extents)
        self.number, self.channels, self.filters = self.groups
        # [pixel][column], and [part][image][group][filter][*extents]
        self.products = k.scratch + k.thread * _STAGING
        self.planes = k.scratch + k.threads * _STAGING

    def write(self) -> Builder:
        k, pixels = self.k, math.prod(self.windows.counts)
        for task in k.positions(self.parts, *k.share(math.prod(self.parts))):
            images, groups = map(part_of, (self.batch, self.number), task, self.parts)
            rows = part_of((images[1] - images[0]) * pixels, task[2], self.parts[2])
            start, stop = (images[0] * pixels + row for row in rows)
            for group in k.range(*groups):
                planes = self.planes + task[2] * self.size + group * self.filters * self.plane
                for image in k.range(*images):
                    own = planes + image * self.number * self.filters * self.plane
                    for cell, mask in k.vectors(0, self.filters * self.plane, ragged=True):
                        (own + cell).store(k.vector(0), mask)
                for first in k.range(start, stop, _ROWS):
                    last = (first + _ROWS).min(stop)
                    for slab in k.range(
                        0, ceil_div(self.panels * self.form.tile.columns, _COLUMNS)
                    ):
                        self._multiply(group, slab, first, last)
                        self._add(planes, slab, first, last)
        k.barrier()
        if self.form.layouts.in_planes:
            self._crop_planes()
            return k
        dims = [self.batch, *self.windows.sizes[:-1], ceil_div(self.windows.sizes[-1], WIDTH)]
        for image, *line, vector in k.positions(dims, *k.share(math.prod(dims))):
            self._crop(image, [*line, vector * WIDTH])
        return k

    def _multiply(self, group: Int, slab: Int, first: Int, last: Int) -> None:
        k, shape = self.k, self.form.tile
        each, pixels = _COLUMNS // shape.columns, k.integer(math.prod(self.windows.counts))
        step = pixels if self.form.layouts.in_place else 1
        data = k.operands[0] + group * self.channels * step
        for panel in k.range(0, (self.panels - slab * each).min(each)):
            number = group * self.panels + slab * each + panel
            weights = k.operands[1] + number * self.channels * shape.columns
            for top in k.range(first, last, shape.rows):
                tile = Tile(k, *shape)
                numbers = [(top + r).min(last - 1) for r in range(shape.rows)]
                if self.form.layouts.in_place:
                    image = self.number * self.channels * pixels
                    rows = [data + i * image + at for i, at in divided(numbers, pixels)]
                    ahead = [Readahead.along(k, rows[0] + _ROWS, pixels)]
                else:
                    rows, ahead = [data + number * self.stride for number in numbers], []
                tile.accumulate(rows, weights, self.channels, step, ahead)
                products = self.products + (top - first) * _COLUMNS + panel * shape.columns
                for r, v in np.ndindex(shape):
                    (products + r * _COLUMNS + v * WIDTH).store(tile.sums[r][v].value)

    def _add(self, planes: Pointer, slab: Int, first: Int, last: Int) -> None:
        k, windows = self.k, self.windows
        products = k.variable(self.products - slab * _COLUMNS)
        pieces = [(self.slabs + slab + i).load_int32() for i in (0, 1)]
        for image, *position in k.positions([self.batch, *windows.counts], first, last):
            cells = [index * stride for index, stride in zip(position, windows.strides)]
            corner = planes + self._offset(image, 0, cells)
            for piece in k.range(*pieces):
                start, stop = ((self.starts + piece + i).load_int32() for i in (0, 1))
                cell = corner + (self.targets + piece).load_int32()
                cell.store(cell.load() + (products.value + start).load(k.first_lanes(stop - start)))
            products.value += _COLUMNS

    def _offset(self, image: Int, channel: Int | int, cells: Sequence[Int]) -> Int:
        return (image * self.number * self.filters + channel) * self.plane + ravel(
            cells, self.extents
        )

    def _total(self, start: Pointer) -> Vector:
        total = self.k.variable(start.load())
        for part in self.k.range(1, self.parts[2]):
            total.value += (start + part * self.size).load()
        return total.value

    def _crop_planes(self) -> None:
        k, (*lines, width), before = self.k, self.windows.sizes, self.windows.before
        dims = [self.batch * self.number * self.filters, *lines]
        for plane, *line in k.positions(dims, *k.share(math.prod(dims))):
            cells = [index + margin for index, margin in zip([*line, 0], before)]
            source = self.planes + self._offset(k.integer(0), plane, cells)
            target = k.operands[-1] + ravel([plane, *line], dims) * width
            for cell, mask in k.vectors(0, width, ragged=True):
                (target + cell).store(self._total(source + cell), mask)

    def _crop(self, image: Int, position: Sequence[Int]) -> None:
        """Finishes a vector of pixels."""
        k, windows, channels = self.k, self.windows, self.number * self.filters
        cells = [index + before for index, before in zip(position, windows.before)]
        row = ravel([image, *position], [self.batch, *windows.sizes])
        for column in k.range(0, channels, WIDTH):
            for lane in k.range(0, (channels - column).min(WIDTH)):
                start = self.planes + self._offset(image, column + lane, cells)
                (self.products + lane * WIDTH).store(self._total(start))
            square = [self.products + lane * WIDTH for lane in range(WIDTH)]
            for start, vector in zip(square, transposed([start.load() for start in square])):
                start.store(vector)
            mask = k.first_lanes(channels - column)
            for pixel in k.range(0, (windows.sizes[-1] - position[-1]).min(WIDTH)):
                vector = (self.products + pixel * WIDTH).load()
                self.finisher.finish(row + pixel, [(column, mask, vector)])
