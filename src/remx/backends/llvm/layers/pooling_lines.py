"""Pooling along whole lines of an image, for few channels and for large windows.

A line is the last axis with the channels of its pixels. Data that is not channels-last counts as
images of one channel. The lines under a row of windows are first combined into one, with padding
at its ends, and the windows then slide along that. Wide windows combine the totals of short runs.
Nothing is ever subtracted, so each result has only its own terms.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, ravel
from remx.backends.llvm.language.lanes import beats, greater, thinned
from remx.backends.llvm.language.values import (
    WIDTH,
    Doubles,
    Int,
    Mask,
    Pointer,
    Words,
    interleaved,
)
from remx.backends.target import target
from remx.core.dtypes import DType, float32
from remx.core.layout import Strides, dense_strides
from remx.core.sizes.symbols import computed, exact, table, typical
from remx.core.types import Shape
from remx.ops.primitives.pooling import MaxPool, MaxPoolGradient, SumPool, SumPoolGradient
from remx.ops.primitives.windows import Windows

# Up to this stride, the windows of one channel are picked out of whole vectors.
_SHUFFLED = 4
# How far past a line's end its vectors may reach.
_SLACK = 2 * _SHUFFLED * WIDTH
_KINDS = {
    MaxPool: "max",
    SumPool: "sum",
    MaxPoolGradient: "max gradient",
    SumPoolGradient: "sum gradient",
}


class _Form(NamedTuple):
    kind: str
    averages: bool
    outer_axes: int
    # A vector has windows that lie this far apart. With 0, it has one window's channels.
    spacing: int
    # How many images are taken at once, and how many vectors of each one's line.
    group: int
    block: int
    has_runs: bool
    # Its sums need float64, which the data is not.
    is_long: bool
    dtype: DType


class Way(NamedTuple):
    """How the data lies: in planes or channels-last, and with its spatial axes in some order."""

    planar: bool
    order: tuple[int, ...]

    @property
    def is_turned(self) -> bool:
        return self.order[-1] != len(self.order) - 1

    def strides(self, shape: Shape) -> Strides:
        axes = [2 + axis for axis in self.order]
        return dense_strides(shape, [0, 1, *axes] if self.planar else [0, *axes, 1])

    def images(self, shape: Shape) -> tuple[int, int]:
        """How many there are, and how many channels each has."""
        return (shape[0] * shape[1], 1) if self.planar else (shape[0], shape[1])

    def ordered(self, values: Sequence[int]) -> tuple[int, ...]:
        return tuple(values[axis] for axis in self.order)

    def windows(self, op: Any) -> Windows:
        return Windows(*map(self.ordered, op.windows))


def ways(op: Any, shape: Shape) -> list[Way]:
    """Only the last axis has runs, so a tall window is worth laying on its side. That would change
    which of equal maxima is the first."""
    kernel = typical(op.windows.kernel)
    orders, tallest = [tuple(range(len(kernel)))], kernel.index(max(kernel))
    if kernel[tallest] >= max(costs.TALL_WINDOW, kernel[-1] + 1) and not isinstance(
        op, MaxPoolGradient
    ):
        orders.append((*(axis for axis in orders[0] if axis != tallest), tallest))
    found = [Way(planar, order) for order in orders for planar in (True, False)]
    return [way for way in found if _fits(way.windows(op), shape)]


def _fits(windows: Windows, shape: Shape) -> bool:
    """An image's offsets have 32 bits, a window's sum has two levels, and a line is never cropped."""
    is_small = math.prod(shape[1:]) < 1 << 31 and windows.kernel[-1] <= LONGEST_SUM**2
    return is_small and windows.before[-1] >= 0


def _spacing(stride: int, channels: int) -> int:
    return exact(stride) if stride == 1 or (channels == 1 and stride <= _SHUFFLED) else 0


def _run_length(kernel: int, line: int, results: int) -> int:
    """Runs take a pass over `line` vectors for each of their cells, and shorten the windows."""
    run = max(math.isqrt(kernel * results // line), ceil_div(kernel, LONGEST_SUM))
    is_quicker = (run + 3) * line + (kernel // run + kernel % run) * results < kernel * results
    return run if is_quicker or kernel > LONGEST_SUM else 1


def _vectors(windows: Windows, channels: int, spreads: bool) -> tuple[int, int]:
    """How many a line has, and how many vectors of windows slide along it."""
    *_, (size, count, kernel, stride, _, _) = zip(*windows)
    if spreads:
        return ceil_div((size + kernel) * channels, WIDTH), ceil_div(size * channels, WIDTH)
    line, spacing = (
        ceil_div((count * stride + kernel) * channels, WIDTH),
        _spacing(stride, channels),
    )
    return line, ceil_div(count * channels, WIDTH) * spacing or count * ceil_div(channels, WIDTH)


def _grouping(images: int, width: int) -> tuple[int, int]:
    """Four vectors hide each other's latency. Short lines take them from several images."""
    images, width = typical((images, width))
    if width > 16 * WIDTH:
        return 1, 4
    return (4, 1) if images >= 16 else (1, 1 if width <= 2 * WIDTH else 2)


def cycles(op: Any, shape: Shape, way: Way) -> float:
    windows, spreads = typical(way.windows(op)), isinstance(op, SumPoolGradient)
    images, channels = way.images(typical(shape))
    (line, results), kernel = _vectors(windows, channels, spreads), windows.kernel[-1]
    run = _run_length(kernel, line, results)
    terms = (kernel // run + kernel % run + 3) * results + (run + 3) * line * (run > 1)
    stacked = math.prod(windows.kernel[:-1])
    if spreads:
        overlaps = map(ceil_div, windows.kernel, windows.strides)
        stacked = math.prod(map(min, overlaps, windows.counts[:-1]))
        line = _vectors(windows, channels, False)[1]
    terms += (stacked + 3) * line
    if isinstance(op, MaxPoolGradient):
        terms = 3 * terms + 2 * windows.counts[-1] * channels
    group, block = _grouping(images, windows.sizes[-1] * channels)
    if 4 * group * windows.sizes[-1] * channels > target().l1 // 2:
        terms = terms * 4 // 3
    rows = images * math.prod((windows.sizes if spreads else windows.counts)[:-1])
    return rows * (terms * (1.5 - group * block / 8) + 60 / group + 20 * spreads)


def _shares(windows: Windows, margins: Shape, dtype: str, axis: int, repeats: int) -> np.ndarray:
    """The reciprocal of each window's extent along an axis."""
    along = Windows(*(values[axis : axis + 1] for values in windows))
    shares = (1 / along.cells_inside(margins[axis : axis + 1])).astype(dtype)
    return np.repeat(shares, repeats)


def pool(op: Any, shape: Shape, dtype: DType, way: Way) -> Kernel:
    """Also takes the gradients. `shape` is that of the data that is pooled."""
    windows, margins = way.windows(op), getattr(op, "averaged_margins", None)
    (images, channels), margins = way.images(shape), margins and way.ordered(margins)
    spreads, routes = isinstance(op, SumPoolGradient), isinstance(op, MaxPoolGradient)
    kind = _KINDS[type(op)]
    *outer, (size, count, kernel, stride, *_) = zip(*windows)
    spacing, vectors = _spacing(stride, channels), computed(_vectors, windows, channels, spreads)
    run = computed(_run_length, kernel, *vectors)
    spans = windows.kernel if routes else windows.kernel[:-1]
    is_long = kind != "max" and dtype == float32 and math.prod(spans) > LONGEST_SUM
    group, block = _grouping(images, size * channels)
    averages = margins is not None
    form = _Form(kind, averages, len(outer), spacing, group, block, run > 1, is_long, dtype)
    length = ceil_div((size + count * stride + 2 * kernel) * channels + _SLACK, WIDTH) * WIDTH
    own = length * (1 + form.has_runs) * (1 + routes) + length * routes
    own += 2 * math.prod(windows.sizes) * channels if routes and is_long else 0
    repeats = [1] * len(outer) + [channels] if averages else []
    arguments = Arguments(
        images=images,
        channels=channels,
        sizes=windows.sizes,
        counts=windows.counts,
        kernel=windows.kernel,
        strides=windows.strides,
        before=windows.before,
        run=run,
        length=length,
        own_scratch=own,
        shares=[table(_shares, windows, margins, dtype.name, *axis) for axis in enumerate(repeats)],
    )
    data, maps = map(way.strides, (shape, shape[:2] + op.windows.counts))
    *inputs, output = (maps, data, data) if routes else (maps, data) if spreads else (data, maps)
    threads = jit.threads_for(math.prod(shape))
    code = jit.compiled(("pool lines", form), lambda: _LineWriter(form, arguments).write())
    kind = "turned " * way.is_turned + (kind.replace("sum", "average") if averages else kind)
    scratch = dtype.itemsize * threads * group * own
    return jit.kernel(
        f"pooling:{kind} by lines", code, inputs, [output], threads, arguments, scratch=scratch
    )


# A vector of numbers. For the gradient of the maximum, a second has the offsets that they came from.
_Term = tuple[Any, ...]


def windows_over(words: Writer, cell: Sequence[Int]) -> list[tuple[Int, Int]]:
    """Along each axis, where the windows that hold a cell start and stop."""
    axes = zip(cell, words.before, words.kernel, words.strides, words.counts)
    return [
        ((i + pad - kernel + stride).max(0) // stride, ((i + pad) // stride + 1).min(count))
        for i, pad, kernel, stride, count in axes
    ]


def window_bounds(words: Writer, window: Sequence[Int]) -> list[tuple[Int, Int]]:
    """Along each axis, where the cells of a window start and stop."""
    tops = [i * stride - pad for i, stride, pad in zip(window, words.strides, words.before)]
    return [(t.max(0), (t + n).min(end)) for t, n, end in zip(tops, words.kernel, words.sizes)]


class _Place(NamedTuple):
    """A vector in a line of one of the group's images."""

    member: int
    start: Int
    mask: Mask | None = None


class _LineWriter(Writer):
    def __init__(self, form: _Form, arguments: Arguments) -> None:
        self.form, self.routes = form, form.kind == "max gradient"
        k = Builder([form.dtype] * (2 + self.routes), arguments)
        super().__init__(k, k.arguments)
        self.shares: list[Pointer] = list(map(k.numbers, self.shares))
        self.width, self.maps_width = (x[-1] * self.channels for x in (self.sizes, self.counts))
        # For each member: the line, the totals of its runs, a row's winners, and sums in float64.
        self.line = k.scratch + k.thread * form.group * self.own_scratch
        self.runs = self.line + self.length * ((1 + self.routes) * form.has_runs)
        self.winners = self.runs + 2 * self.length
        lowest = k.vector(-math.inf if form.kind.startswith("max") else 0)
        self.nothing: _Term = (lowest, k.real.BITS.of(k, -1)) if self.routes else (lowest,)

    def write(self) -> Builder:
        k, group, spreads = self.k, self.form.group, self.form.kind == "sum gradient"
        for member in k.range(0, group):
            for start in k.range(0, self.length, WIDTH):
                self._store(self.line + member * self.own_scratch + start, self.nothing)
        # Windows overlap, so all of an image's maxima are routed by one thread.
        rows = [] if self.routes else (self.sizes if spreads else self.counts)[:-1]
        dims = [ceil_div(self.images, group), *rows]
        for number, *row in k.positions(dims, *k.share(math.prod(dims))):
            # The last group repeats the last image.
            images = [(number * group + i).min(self.images - 1) for i in range(group)]
            (self._route if self.routes else self._spread if spreads else self._pool)(images, row)
        return k

    def _at(self, line: Pointer, place: _Place) -> Pointer:
        return line + place.member * self.own_scratch + place.start

    def _data(self, image: Int, row: Sequence[Any] = ()) -> Int:
        return image * math.prod(self.sizes) * self.channels + ravel(row, self.sizes) * self.width

    def _maps(self, image: Int, row: Sequence[Int]) -> Int:
        return ravel([image, *row], [self.images, *self.counts]) * self.maps_width

    def _share(self, row: Sequence[Int]) -> Any:
        return math.prod((shares + index).broadcast() for shares, index in zip(self.shares, row))

    # --- terms ---

    def _load(self, cell: Pointer) -> _Term:
        kinds = map(type, self.nothing)
        return tuple((cell + self.length * i).load(kind=kind) for i, kind in enumerate(kinds))

    def _store(self, cell: Pointer, term: _Term) -> None:
        for number, part in enumerate(term):
            (cell + self.length * number).store(part)

    def _totals(self, count: int, wide: bool = False) -> list[list[Any]]:
        nothing = (Doubles.of(self.k, 0),) if wide else self.nothing
        return [[self.k.variable(part) for part in nothing] for _ in range(count)]

    def _combine(self, total: Sequence[Any], term: _Term, in_order: bool = False) -> None:
        old, new = total[0].value, term[0]
        total[0].value = old + new if self.form.kind.startswith("sum") else greater(old, new)
        if self.routes:  # to the first maximum, or the first NaN
            offsets, wins = total[1].value, beats(new, old)
            if not in_order:
                wins |= (term[1] < offsets) & ~beats(old, new)
            total[1].value = wins.choose(term[1], offsets)

    def _along(self, places: Sequence[_Place], stretches: Iterable[Any]) -> list[_Term]:
        """From each place, the total of some stretches: a line, a first cell, an end and a step."""
        totals = self._totals(len(places))
        for line, *cells in stretches:
            for cell in self.k.range(*(count * self.channels for count in cells)):
                for total, place in zip(totals, places):
                    self._combine(total, self._load(self._at(line, place) + cell))
        return [tuple(part.value for part in total) for total in totals]

    # --- walks ---

    def _of_members(self, vectors: Sequence[tuple[Any, ...]]) -> list[_Place]:
        return [_Place(member, *vector) for member in range(self.form.group) for vector in vectors]

    def _places(self, length: Int, block: int) -> Iterator[list[_Place]]:
        k, step = self.k, block * WIDTH
        whole = length - length % step
        for first in k.range(0, whole, step):
            yield self._of_members([(first + lane,) for lane in range(0, step, WIDTH)])
        with k.when(whole < length):
            starts = [whole + lane for lane in range(0, step, WIDTH)]
            yield self._of_members([(start, k.first_lanes(length - start)) for start in starts])

    def _windows(self) -> Iterator[tuple[list[_Place], list[_Place]]]:
        """Steps along a row of windows. It gives their vectors, and those of the line that hold
        their first cells."""
        k, spacing = self.k, self.form.spacing
        if spacing:
            for places in self._places(self.maps_width, self.form.block // spacing or 1):
                lanes = range(0, spacing * WIDTH, WIDTH)
                yield places, [_Place(m, at * spacing + i) for m, at, _ in places for i in lanes]
            return
        for start in k.range(0, self.maps_width, self.channels):
            for first, mask in k.vectors(0, self.channels, ragged=True):
                cells = self._of_members([(start * self.strides[-1] + first, mask)])
                yield self._of_members([(start + first, mask)]), cells

    def _sliding(self) -> list[Any]:
        """The stretches that make up a window. The totals of runs are made first, if it has any."""
        k, kernel = self.k, self.kernel[-1]
        if not self.form.has_runs:
            return [(self.line, 0, kernel, 1)]
        spreads, whole = self.form.kind == "sum gradient", kernel - kernel % self.run
        last = self.sizes[-1] - 1 if spreads else (self.counts[-1] - 1) * self.strides[-1]
        step = self.form.block * WIDTH
        for first in k.range(0, (last + whole - self.run + 1) * self.channels, step):
            places = self._of_members([(first + lane,) for lane in range(0, step, WIDTH)])
            for place, term in zip(places, self._along(places, [(self.line, 0, self.run, 1)])):
                self._store(self._at(self.runs, place), term)
        return [(self.runs, 0, whole, self.run), (self.line, whole, kernel, 1)]

    # --- the kernels ---

    def _pooled(self, images: Sequence[Int], row: Sequence[Int]) -> Iterator[tuple[_Place, _Term]]:
        """A row of windows, a vector at a time."""
        k, spacing = self.k, self.form.spacing or 1
        data = [k.operands[self.routes] + self._data(image) for image in images]
        bounds = window_bounds(self, row)

        def offsets(cell: Sequence[Int], place: _Place) -> tuple[Int, Words]:
            offset = place.start + ravel(cell, self.sizes) * self.width
            return offset, (k.lane_numbers() + offset.in_all_lanes()).to(k.real.BITS)

        for places in self._places(self.width, self.form.block):
            totals = self._totals(len(places), self.form.is_long and not self.routes)
            for total, place in zip(totals, places if self.routes else ()):
                total[1].value = offsets([top for top, _ in bounds], place)[1]
            for cell in k.cells(bounds):
                for total, place in zip(totals, places):
                    offset, lanes = offsets(cell, place)
                    term = (data[place.member] + offset).load(place.mask), lanes
                    self._combine(total, term, in_order=True)
            for total, place in zip(totals, places):
                found = (k.vector(total[0].value), *(part.value for part in total[1:]))
                if place.mask is not None:
                    found = tuple(map(place.mask.choose, found, self.nothing))
                self._store(self._at(self.line, place) + self.before[-1] * self.channels, found)
        stretches = self._sliding()
        for places, cells in self._windows():
            terms = self._along(cells, stretches)
            for number, place in enumerate(places):
                own = terms[number * spacing : (number + 1) * spacing]
                yield place, tuple(map(thinned, zip(*own)))

    def _pool(self, images: Sequence[Int], row: Sequence[Int]) -> None:
        targets = [self.k.operands[1] + self._maps(image, row) for image in images]
        share = self._share(row)
        for (member, start, mask), (total,) in self._pooled(images, row):
            if self.form.averages:
                total = total * ((self.shares[-1] + start).load(mask) * share)
            (targets[member] + start).store(total, mask)

    def _route(self, images: Sequence[Int], _: Any) -> None:
        k, size = self.k, math.prod(self.sizes) * self.channels
        kind, words = (Doubles, 2) if self.form.is_long else (k.real, 1)

        def members() -> Iterator[tuple[Int, Pointer, Pointer, Pointer]]:
            for image in k.range(images[0], images[-1] + 1):
                winners = self.winners + (image - images[0]) * self.own_scratch
                result = k.operands[2] + self._data(image)
                yield image, winners, winners + self.length if self.form.is_long else result, result

        for _, _, sums, _ in members():
            for start, mask in k.vectors(0, size * words, ragged=True):
                (sums + start).store(k.vector(0), mask)
        for row in k.cells([(0, count) for count in self.counts[:-1]]):
            for place, (_, offsets) in self._pooled(images, row):
                self._at(self.winners, place).store(offsets, place.mask)
            for image, winners, sums, _ in members():
                maps = k.operands[0] + self._maps(image, row)
                for window in k.range(0, self.maps_width):
                    cell = sums + (winners + window).load_int32() * words
                    cell.store_first(cell.broadcast(kind) + (maps + window).broadcast())
        for _, _, sums, result in members() if self.form.is_long else ():
            for start, mask in k.vectors(0, size, ragged=True):
                (result + start).store(k.vector((sums + 2 * start).load(mask, Doubles)), mask)

    def _spread(self, images: Sequence[Int], row: Sequence[Int]) -> None:
        k = self.k
        self._gather_shares(images, windows_over(self, row))
        stretches = self._sliding()
        targets = [k.operands[1] + self._data(image, row) for image in images]
        for places in self._places(self.width, self.form.block):
            for (member, start, mask), (total,) in zip(places, self._along(places, stretches)):
                (targets[member] + start).store(total, mask)

    def _gather_shares(self, images: Sequence[Int], bounds: Sequence[tuple[Int, Int]]) -> None:
        """Each window's share is put at its last cell, so a cell's shares follow it in the line."""
        k = self.k
        line = self.line + (self.kernel[-1] - 1 - self.before[-1]) * self.channels
        for places, cells in self._windows():
            totals = self._totals(len(places), self.form.is_long)
            for window in k.cells(bounds):
                share = self._share(window)
                for total, (member, start, mask) in zip(totals, places):
                    maps = k.operands[0] + self._maps(images[member], window)
                    self._combine(total, ((maps + start).load(mask) * share,))
            vectors = []
            for (total,), (_, start, mask) in zip(totals, places):
                value = k.vector(total.value)
                if self.form.averages:
                    value = value * (self.shares[-1] + start).load(mask)
                vectors += interleaved([value] + [k.vector(0)] * (self.form.spacing - 1))
            for cell, vector in zip(cells, vectors):
                self._at(line, cell).store(vector, cell.mask)
