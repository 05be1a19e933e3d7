"""Winograd convolution and its data gradient, for 3x3, 5x5, Nx3x3 and lines of 2 to 7 taps.

A strided or a longer filter is first split into its phases.

Each thread takes a block of image tiles from the input transform, through one product for each
point of the transformed square, to the output transform, while the block is in its cache.
Tiles that the guard refuses are convolved directly. Codes need no guard.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Mask, Pointer, Vector, Words
from remx.backends.llvm.products.arithmetic import FLOAT32, INT16, Arithmetic
from remx.backends.llvm.products.epilogue import Epilogue, EpilogueWriter
from remx.backends.llvm.products.packing import Panels, plain_places
from remx.backends.llvm.products.phases import Phases
from remx.backends.llvm.products.squares import (
    Squares,
    is_line,
    load_channels,
    tile_grid,
    transformed,
)
from remx.backends.llvm.products.stacking import Stack, stack_operand
from remx.backends.llvm.products.tiles import (
    LINE_FLOATS,
    Readahead,
    Tile,
    TileShape,
    heights,
    thread_grid,
    tile_shape,
)
from remx.backends.llvm.products.winograd_codes import CodeTransforms, load_pairs
from remx.backends.llvm.products.winograd_guard import is_even
from remx.backends.llvm.products.winograd_transforms import (
    LINE_TAPS,
    both_ways,
    load_square,
    transforms_for,
)
from remx.core.dtypes import is_floating
from remx.core.sizes.symbols import computed, table, typical
from remx.core.types import Shape
from remx.ops.primitives.windows import Windows

# How many outputs of a refused tile are summed at once.
_DIRECT_ROWS = 4


def fits_squares(windows: Windows) -> bool:
    kernel, pads = windows.kernel, zip(windows.before[-2:], windows.dilations[-2:])
    has_transforms = kernel == (5, 5) or (kernel[-2:] == (3, 3) and kernel[0] <= 5)
    if not has_transforms or max(windows.strides[-2:]) > 1 or len(kernel) > 3:
        return False
    return all(pad % step == 0 and pad < kernel[-1] * step for pad, step in pads)


def as_lines(windows: Windows) -> Windows | None:
    """For taps along any one axis: the same windows over an image, along its lines.

    The axes before that one become the image's lines, and those after it a dilation.
    """
    taps = math.prod(windows.kernel)
    if taps not in LINE_TAPS or taps not in windows.kernel or max(windows.strides) > 1:
        return None
    axis = windows.kernel.index(taps)
    size, count, _, _, step, pad = (values[axis] for values in windows)
    ends = windows.sizes, windows.counts
    others = [(*lengths[:axis], *lengths[axis + 1 :]) for lengths in ends]
    if pad % step or sum(map(abs, windows.before)) != abs(pad) or others[0] != others[1]:
        return None
    lines, inner = math.prod(others[0][:axis]), math.prod(others[0][axis:])
    across = size * inner, count * inner, taps, 1, step * inner, pad * inner
    return Windows(*zip((lines, lines, 1, 1, 1, 0), across))


def _points(windows: Windows, size: int) -> int:
    return (size + windows.kernel[-1] - 1) ** (1 if is_line(windows) else 2)


def time_shares(
    result: Shape,
    windows: Windows,
    channels: int,
    is_weight: bool,
    direct: float,
    speed: float = 1,
) -> dict[int, float]:
    """For each side of an output tile, the time as a share of direct convolution's.

    It is an estimate and not a timing, so that every run gives the same numbers. `direct` is
    the multiplications of direct convolution for each tap: it may skip padding, or be narrow.
    `speed` is that of Winograd's own products, beside float32's.
    """
    read, filters = costs.READ_COST, result[1]
    pairs, packing = channels * filters, 0 if is_weight else read * max(WIDTH // 8, 1)
    rank = 1 if is_line(windows) else 2
    pixels = math.prod(result) // filters
    threads = jit.threads_for(pixels * pairs)

    def idling(rows: int) -> float:
        """A small image has too few tiles for many threads."""
        tile = tile_shape(rows, filters)
        return max(1, threads / (ceil_div(rows, tile.rows) * ceil_div(filters, tile.columns)))

    taps = math.prod(windows.kernel[-2:])
    whole, times = pairs * taps * (max(pixels, read) + packing) * direct * idling(pixels), {}
    for size in (4,) if rank == 1 or windows.kernel[-1] > 3 else (2, 4):
        points, tiles = _points(windows, size), math.prod(tile_grid(result, windows, size))
        transforms = tiles * (max(channels, 16) + max(filters, 16)) * costs.TRANSFORM_COST
        products = pairs * (max(tiles, read) + packing) / speed
        times[size] = 1.1 * points * (products + transforms) * idling(tiles)
        times[size] *= costs.memory_surcharge(is_weight * 4 * points * pairs / speed)
    return {size: time / whole for size, time in times.items() if whole > 0}


def _padded_plane(elements: int) -> int:
    """Planes a whole number of pages apart would compete for the same few cache lines."""
    return (elements + 31) // 32 * 32 + 16


class _Form(NamedTuple):
    size: int
    tile: TileShape
    ragged_channels: bool
    ragged_filters: bool
    lines: int
    dilated: bool
    is_line: bool
    # Along each axis.
    taps: int
    arithmetic: Arithmetic
    # Whether they are transposed, and whether ragged.
    phases: tuple[bool, bool] | None


def convolve(
    size: int,
    data: Slot,
    weight: Slot,
    result: Shape,
    windows: Windows,
    flipped: bool,
    epilogue: Epilogue,
    phases: Phases | None = None,
) -> Kernel:
    """If `flipped`, windows of stride 1 are the reversed ones."""
    stack = Stack(windows if phases else as_lines(windows) or windows, data, flipped, phases)
    apart, places, sheets = 1, None, None
    if phases and phases.transposed:
        apart, places = phases.apart, table(Phases.places, phases, windows.before)
        sheets = Squares.arguments((*result[:2], *(1, *result[2:])[-2:]), 0, (0, 0), phases.strides)
    windows, result = stack.windows, result[:2] + stack.windows.counts
    dilations, channels = windows.dilations, stack.shape[1]
    points = _points(windows, size)
    filters, grid = result[1], tile_grid(result, windows, size)
    tiles, threads = grid[0] * grid[1] * grid[2], jit.threads_for(data.type.size * filters)
    tile = tile_shape(tiles, filters)
    arithmetic = FLOAT32 if is_floating(data.type.dtype) else INT16
    words = channels // arithmetic.per_word
    axes, flips = (int(flipped), 1 - flipped), flipped and places is None
    weights = Panels(weight.type.shape, *axes, tile.columns, flips, size, arithmetic, phases=phases)
    block, teams = costs.winograd_block_tiles(weights.nbytes // apart), math.gcd(threads, apart)
    threads //= teams
    by_rows, preparing = typical(tiles) >= threads * block // 2, costs.TRANSFORM_COST / tile.columns
    row_parts, panel_parts = thread_grid(
        threads, tiles, weights.count, by_rows, tile.rows, preparing
    )
    threads = teams * row_parts * panel_parts
    own = ceil_div(tiles, row_parts)
    blocks = computed(max, 1, round(own / block))
    row_tiles = ceil_div(ceil_div(own, tile.rows), blocks)
    lines = Readahead.lines_for(tile, row_tiles)
    form = _Form(
        size,
        tile,
        words % WIDTH > 0,
        filters % tile.columns > 0,
        lines,
        max(dilations[-2:]) > 1,
        is_line(windows),
        windows.kernel[-1],
        arithmetic,
        phases and (phases.transposed, phases.is_ragged),
    )
    spaced = ceil_div(words, WIDTH) * WIDTH
    planes = [_padded_plane(row_tiles * tile.rows * length) for length in (spaced, tile.columns)]
    staging = points * sum(planes) + _padded_plane(2 * row_tiles * tile.rows)
    arguments = Arguments(
        epilogue=epilogue.arguments,
        stack=stack.arguments,
        squares=Squares.arguments(stack.shape, stack.stride, windows.before, dilations),
        results=sheets or Squares.arguments(result, 0, (0, 0), dilations),
        grid=grid,
        channels=channels,
        spaced=spaced,
        filters=filters,
        panels=weights.count,
        row_parts=row_parts,
        panel_parts=panel_parts,
        blocks=blocks,
        data_plane=planes[0],
        product_plane=planes[1],
        staging=staging,
        flipped=int(flipped),
        phases=phases and (phases.taps(), phases.stacked, apart, places),
    )
    key = "winograd", form, stack.planes, phases and len(phases.sides), epilogue.form
    return jit.kernel(
        f"convolution:winograd{size}" + " by phases" * bool(phases),
        jit.compiled(key, lambda: _Writer(form, epilogue, arguments).write()),
        [stack.layout, weights, *epilogue.layouts],
        [epilogue.output_layout],
        threads,
        arguments,
        scratch=4 * (stack.size + threads * staging),
        overwrites=epilogue.overwrites,
    )


class _Writer(Writer):
    def __init__(self, form: _Form, epilogue: Epilogue, arguments: Arguments) -> None:
        k = Builder(epilogue.form.dtypes, arguments)
        stack_operand(k, 0)
        self.form, rank = form, 1 if form.is_line else 2
        self.is_exact = form.arithmetic == INT16
        self.side, self.codes = form.size + form.taps - 1, CodeTransforms(form.size)
        self.transforms = self.codes if self.is_exact else transforms_for(form.size, form.taps)
        self.points, self.taps = self.side**rank, 0 if self.is_exact else form.taps**rank
        self.tap_places = plain_places(form.size, (form.taps,) * rank)[: self.taps]
        self.finisher = EpilogueWriter(k, epilogue)
        self.squares = Squares(
            k, k.arguments.squares, k.operands[0], form.size, self.side, form.is_line
        )
        self.results = Squares(
            k, k.arguments.results, k.operands[-1], form.size, form.size, form.is_line
        )
        super().__init__(k, k.arguments)
        self.words = self.channels // form.arithmetic.per_word
        phases: Any = self.phases or (None, 1, 1, None)
        self.phase_taps, self.stacked, self.apart, self.places = phases
        is_transposed, self.is_ragged = form.phases or (False, False)
        self.sure_taps = form.taps - (is_transposed and self.is_ragged)
        # A transposed phase, and its sheet of each result.
        self.phase = self.sheet = k.integer(0)
        # [point][tile][channel] and [point][tile][filter of one panel]
        self.data = k.scratch + k.thread * self.staging
        self.products = self.data + self.points * self.data_plane
        # The numbers of a block's tiles: first those that were transformed, then the refused ones.
        self.numbers = self.products + self.points * self.product_plane

    def write(self) -> Builder:
        k, rows = self.k, self.form.tile.rows
        parts, tiles = [self.row_parts, self.panel_parts], math.prod(self.grid)
        parts = parts if self.places is None else [self.apart, *parts]
        for *phase, row_part, panel_part in k.positions(parts, *k.share(math.prod(parts))):
            if phase:
                self.phase = phase[0]
                place = (self.places.load_word(3 * self.phase + i, Int) for i in range(3))
                self.sheet, self.squares.top, self.squares.left = place
            panels = part_of(self.panels, panel_part, self.panel_parts)
            start, stop = part_of(tiles, row_part, self.row_parts)
            for block in k.range(0, self.blocks):
                own = part_of(ceil_div(stop - start, rows), block, self.blocks)
                first, last = ((start + bound * rows).min(stop) for bound in own)
                with k.when((first < last) & (panels[0] < panels[1])):
                    even = self._transform_data(first, last)
                    for panel in k.range(*panels):
                        with k.when(even > 0):
                            self._multiply(panel, panels, even)
                            self._transform_results(panel, even)
                        if not self.is_exact:
                            self._convolve_directly(panel, even, last - first)
        return k

    def _weights(self, panel: Int, tap: Any) -> Pointer:
        count = max([self.points - 1, *self.tap_places]) + 1
        taps = (self.phase * self.panels + panel) * count + tap
        return self.k.operands[1] + taps * self.words * self.form.tile.columns

    def _transform_data(self, first: Int, last: Int) -> Int:
        """Gives the number of tiles that the guard accepts."""
        k, size, ragged = self.k, self.form.size, self.form.ragged_channels
        load = load_pairs if self.is_exact else load_channels
        even = k.variable(k.integer(0))
        scales = self._weights((self.apart - self.phase) * self.panels, 0)
        for number in k.range(first, last):
            image, down, across = self.squares.tile(number, self.grid)
            pixels, place = self.squares.pixels(image, down, across), even.value
            for word in k.range(0, self.words, WIDTH):
                mask = k.first_lanes(self.words - word) if ragged else None
                target = self.data + place * self.spaced + word
                if not self.form.is_line and not self.is_exact:
                    self.squares.prefetch(pixels, word)
                vectors = transformed(k, load(pixels, word, mask), self.transforms.data)
                for point, vector in enumerate(vectors):
                    (target + point * self.data_plane).store(vector)
            height, width = self.results.sides(self._sheet(image))
            wanted = height - down * self.results.rows, width - across * size
            accepted = Flag.of(k, True)
            if not self.is_exact:
                accepted = is_even(
                    k, pixels, scales, self.channels, ragged, wanted, size, self.sure_taps
                )
            self.numbers.store_word(accepted.choose(place, last - 1 - number + place), number)
            even.value = place + accepted
        return even.value

    def _sheet(self, image: Int) -> Int:
        """Of the results."""
        return image * self.apart + self.sheet

    def _listed(self, place: Int) -> Sequence[Int]:
        return self.squares.tile(self.numbers.load_word(place, Int), self.grid)

    def _multiply(self, panel: Int, panels: tuple[Int, Int], count: Int) -> None:
        k, shape = self.k, self.form.tile
        tiles = ceil_div(count, shape.rows)
        least, spare = count // tiles, count % tiles
        next_panel = self._weights((panel + 1 < panels[1]).choose(panel + 1, panels[0]), 0)
        ask = self._asking_ahead(panel, panels, count) if self.form.is_line else None
        for point in k.range(0, self.points):
            if ask is not None:
                ask(point)
            following = (point + 1 < self.points).choose(
                self._weights(panel, point + 1), next_panel
            )
            readahead = Readahead(k, following, shape.columns, tiles, self.form.lines)
            for index in k.range(0, tiles):
                first, height = index * least + index.min(spare), least + (index < spare)
                data = self.data + point * self.data_plane + first * self.spaced
                next_point = self.data + (point + 1) * self.data_plane
                onward = (index + 1 < tiles).choose(data + height * self.spaced, next_point)
                for rows in heights(k, height, shape.rows):
                    next_rows = Readahead.along(k, onward, k.integer(rows), level=1)
                    tile = Tile(k, rows, shape.vectors, self.form.arithmetic)
                    # The same number, but hidden: LLVM would work out even steps inside the loop.
                    own = ceil_div(count, tiles) if rows == shape.rows > 2 else height
                    starts = [data + (own - 1).min(r) * self.spaced for r in range(rows)]
                    weights = self._weights(panel, point)
                    tile.accumulate(starts, weights, self.words, 1, [readahead, next_rows])
                    # Rows beyond the height are overwritten by the next tile, or never read.
                    tile.store(self.products + point * self.product_plane + first * shape.columns)

    def _asking_ahead(
        self, panel: Int, panels: tuple[Int, Int], count: Int
    ) -> Callable[[Int], None]:
        """The transforms of a line would wait for memory, which is idle during the products. So each
        point asks for its share of the pixels that the next transforms will read and write."""
        k, size, width = self.k, self.form.size, self.form.tile.columns
        image, down, across = self._listed(k.integer(0))
        result = self.results.locate(self._sheet(image), down, (across + 1) * size)[1]
        pixel = self.squares.locate(image, down, across * size + self.side)[1] + count * size
        columns = [panel * width + lane for lane in range(0, width, LINE_FLOATS)]
        unread = panel.equals(panels[0]).choose(self.channels, 0)

        def ask(point: Int) -> None:
            with k.when(self.squares.is_far > 0):
                for row in k.range(*part_of(count * size, point, k.integer(self.points))):
                    self.finisher.prefetch(result + row, columns)
                    start = self.squares.image + (pixel + row) * self.squares.stride
                    for channel in k.range(0, unread, LINE_FLOATS):
                        (start + channel).prefetch(level=2)

        return ask

    def _lanes(self, panel: Int) -> Iterator[tuple[Int, Int, Mask | None]]:
        """Each vector of a panel's filters: its place in the panel, its first filter and its mask."""
        k, left = self.k, panel * self.form.tile.columns
        for lane in k.range(0, (self.filters - left).min(self.form.tile.columns), WIDTH):
            ragged = self.form.ragged_filters
            yield lane, left + lane, k.first_lanes(self.filters - left - lane) if ragged else None

    def _finish(self, image: Int, y: Int, x: Int, cell: tuple[Int, Mask | None, Vector]) -> None:
        inside, row = self.results.locate(self._sheet(image), y, x)
        with self.k.when(inside):
            self.finisher.finish(row, [cell])

    def _transform_results(self, panel: Int, count: Int) -> None:
        k, size = self.k, self.form.size
        for place in k.range(0, count):
            image, down, across = self._listed(place)
            for lane, column, mask in self._lanes(panel):
                start = self.products + place * self.form.tile.columns + lane
                square = load_square(start, self.side, self.product_plane, self.form.is_line)
                if self.is_exact:
                    square = [[x.reinterpret(Words) for x in row] for row in square]
                with k.contracting():
                    results = both_ways(self.transforms.result, square)
                if self.is_exact:
                    results = [list(map(self.codes.unscaled, row)) for row in results]
                for y, x in itertools.product(range(len(results)), range(size)):
                    cell = column, mask, results[y][x]
                    self._finish(image, down * len(results) + y, across * size + x, cell)

    def _convolve_directly(self, panel: Int, first: Int, last: Int) -> None:
        k, size, shape = self.k, self.form.size, self.form.tile
        rows = self.results.rows
        for place in k.range(first, last):
            image, down, across = self._listed(place)
            left, bottom = across * size, (down * rows + rows).min(self.results.height)
            for top in k.range(down * rows, bottom, _DIRECT_ROWS // size):
                outputs = [(top + i // size, left + i % size) for i in range(_DIRECT_ROWS)]
                self._sum_windows(panel, image, outputs)
                for i in k.range(0, _DIRECT_ROWS):
                    for lane, column, mask in self._lanes(panel):
                        cell = column, mask, (self.products + i * shape.columns + lane).load()
                        self._finish(image, top + i // size, left + i % size, cell)

    def _channels_with(self, tap: Int) -> Iterator[tuple[Any, Int]]:
        """The runs of channels whose phases have this tap."""
        if not self.is_ragged:
            yield 0, self.channels
            return
        count = self.channels // self.stacked
        for phase in self.k.range(0, self.stacked):
            number = (self.phase_taps + (self.phase + phase) * self.taps + tap).load_int32()
            with self.k.when(number >= 0):
                yield phase * count, count

    def _sum_windows(self, panel: Int, image: Int, outputs: Sequence[tuple[Int, Int]]) -> None:
        """Leaves the outputs' sums at the start of the products."""
        k, shape = self.k, self.form.tile
        Tile(k, len(outputs), shape.vectors).store(self.products)
        for tap in k.range(0, self.taps):
            cells = [(y + tap // self.form.taps, x + tap % self.form.taps) for y, x in outputs]
            place = sum(tap.equals(i).choose(own, 0) for i, own in enumerate(self.tap_places))
            tile, weights = Tile(k, len(cells), shape.vectors), self._weights(panel, place)
            pixels = [self.squares.pixel(image, *cell) for cell in cells]
            for first, count in self._channels_with(tap):
                starts = [pixel + first for pixel in pixels]
                tile.accumulate(starts, weights + first * shape.columns, count)
            for row, cell in enumerate(cells):
                # A transposed convolution has no padding, so an infinite weight makes no NaN there.
                is_term = self.squares.locate(image, *cell)[0] | self.flipped.equals(0)
                for number, value in enumerate(tile.row(row)):
                    total = self.products + row * shape.columns + number * WIDTH
                    total.store(total.load() + is_term.choose(value, 0))
