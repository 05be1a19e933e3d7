"""A recurrent layer's time loop, forwards and backwards.

Each thread owns some sequences, or some panels of units. At each step it multiplies the last step's
result by their packed weights, applies the cell's formula, and waits for any that share its sequences.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import DeclinedError, Kernel, Layout, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments, Number
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, part_of
from remx.backends.llvm.language.functions import VectorMath
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer, Vector
from remx.backends.llvm.products.arithmetic import plain_arithmetic
from remx.backends.llvm.products.packing import Panels
from remx.backends.llvm.products.tiles import (
    Readahead,
    Tile,
    TileShape,
    heights,
    line_length,
    thread_grid,
    tile_shape,
)
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.ops.primitives.recurrence import Recur
from remx.ops.primitives.recurrent_cells import CellOutputs

# With so many sequences, a thread would rather read all the weights than wait for the others.
_REPAYING_ROWS = 12


class _Form(NamedTuple):
    tile: TileShape
    # How many lines of the next weights each step of a sum asks for.
    lines: int
    dtype: DType


class _Block(NamedTuple):
    """A thread's rows of one panel, and the panel that it will take next."""

    top: Int
    bottom: Int
    panel: Int
    following: Int


class _Units(NamedTuple):
    """One vector of units of one sequence, and where its products lie."""

    row: Int
    column: Int
    mask: Mask
    products: Pointer


def time_loop(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    is_forward, position = isinstance(op, Recur), op.input_names().index("weight")
    weight, (steps, batch, _) = inputs[position].type, outputs[0].type.shape
    if op.projected or weight.size >= 1 << 29:  # packing uses 32-bit offsets
        raise DeclinedError("it has a projection" if op.projected else "its weight is too large")
    gates, units, _ = weight.shape
    tile, axes = tile_shape(batch, units, weight.dtype), (1, 2) if is_forward else (2, 1)
    panels = Panels(weight.shape, *axes, tile.columns, arithmetic=plain_arithmetic(weight.dtype))
    work = batch * weight.size
    threads = jit.threads_for(work // 4) if typical(work) >= costs.WORTH_A_BARRIER else 1
    by_rows = typical(batch) >= threads * _REPAYING_ROWS
    row_parts, panel_parts = thread_grid(threads, batch, panels.count, by_rows)
    threads = row_parts * panel_parts  # any others would only wait at every step's barrier
    own_rows = ceil_div(batch, row_parts)
    lines = Readahead.lines_for(tile, ceil_div(own_rows, tile.rows), weight.dtype)
    form = _Form(tile, lines, weight.dtype)
    layouts: list[Layout] = [row_major(slot.type.shape) for slot in inputs]
    layouts[position] = panels
    in_place = is_forward and inputs[0].expendable and inputs[0].strides == layouts[0]
    writer = _Forward if is_forward else _Backward
    gate_size = own_rows * tile.columns
    arguments = Arguments(
        steps=steps,
        batch=batch,
        units=units,
        first=steps - 1 if op.reverse else 0,
        direction=-1 if op.reverse else 1,
        panels=panels.count,
        row_parts=row_parts,
        panel_parts=panel_parts,
        gate_size=gate_size,
        bounds=list(map(Number, op.cell.bounds or ())),
    )
    key = writer, op.kind, op.clips_nan, len(arguments.bounds), form
    return jit.kernel(
        f"recurrence:{op.kind}{'' if is_forward else ':gradient'}",
        jit.compiled(key, lambda: writer(op, form, arguments).write()),
        layouts,
        [row_major(slot.type.shape) for slot in outputs],
        threads,
        arguments,
        scratch=weight.dtype.itemsize * threads * gates * gate_size,
        overwrites={len(outputs) - 1: 0} if in_place else {},
    )


class _Writer(Writer):
    def __init__(self, op: Any, form: _Form, arguments: Arguments) -> None:
        names = op.input_names() + op.output_names()
        k = Builder([form.dtype] * len(names), arguments)
        super().__init__(k, k.arguments)
        self.form, self.math = form, VectorMath(k)
        self.cell = op.cell._replace(bounds=list(map(k.vector, self.bounds)) or None)
        self.arrays = dict(zip(names, k.operands))
        self.gates = range(self.cell.gate_count)
        self.wide = self.units * len(self.gates)
        self.products = k.scratch + k.thread * self.gate_size * len(self.gates)

    def at_step(self, name: str, number: Int, width: Int) -> Pointer:
        """Steps are numbered in the order in which the forward loop takes them."""
        return self.arrays[name] + (self.first + number * self.direction) * self.batch * width

    def before(self, name: str, number: Int, initial: str) -> Pointer:
        return (number > 0).choose(self.at_step(name, number - 1, self.units), self.arrays[initial])

    def blocks(self, number: Int) -> Iterator[_Block]:
        """Odd steps take the panels backwards, to start with those that are still in cache."""
        k, dims, is_odd = self.k, [self.row_parts, self.panel_parts], (number & 1) > 0
        for row_part, panel_part in k.positions(dims, *k.share(dims[0] * dims[1])):
            top, bottom = part_of(self.batch, row_part, self.row_parts)
            start, stop = part_of(self.panels, panel_part, self.panel_parts)
            with k.when(top < bottom):
                for panel in k.range(start, stop):
                    pair = panel, (panel + 1).min(stop - 1)
                    own = [is_odd.choose(start + stop - 1 - p, p) for p in pair]
                    yield _Block(top, bottom, *own)

    def wait(self) -> None:
        """Threads that have whole sequences need nothing from each other."""
        with self.k.when(self.panel_parts > 1):
            self.k.barrier()

    def multiply(
        self, block: _Block, rows: Pointer, has_gates: bool, needed: Sequence[Pointer]
    ) -> None:
        """Leaves each gate's product in `products`, and fetches the gates of `needed` meanwhile."""
        k, shape, count = self.k, self.form.tile, block.bottom - block.top
        tiles, stride = ceil_div(count, shape.rows), self.wide if has_gates else self.units
        least, spare = count // tiles, count % tiles

        def weights(gate: Any, panel: Int) -> Pointer:
            return self.arrays["weight"] + (gate * self.panels + panel) * self.units * shape.columns

        for gate in k.range(0, len(self.gates)):
            following = (gate + 1 < len(self.gates)).choose(
                weights(gate + 1, block.panel), weights(0, block.following)
            )
            readahead = Readahead(k, following, shape.columns, tiles, self.form.lines)
            source = rows + gate * self.units if has_gates else rows
            left = gate * self.units + block.panel * shape.columns
            for number in k.range(0, tiles):
                first, height = number * least + number.min(spare), least + (number < spare)
                for row in k.range(block.top + first, block.top + first + height):
                    for array in needed:
                        for column in range(0, shape.columns + 1, line_length(k)):
                            (array + row * self.wide + left + column).prefetch(level=2)
                for size in heights(k, height, shape.rows):
                    tile = Tile(k, size, shape.vectors)
                    # A tile that is too tall repeats its last row.
                    numbers = [first + (height - 1).min(r) for r in range(size)]
                    starts = [source + (block.top + r) * stride for r in numbers]
                    tile.accumulate_in_chains(
                        starts, weights(gate, block.panel), self.units, [readahead]
                    )
                    for r, row in enumerate(numbers):
                        target = self.products + gate * self.gate_size + row * shape.columns
                        for v, vector in enumerate(tile.row(r)):
                            (target + v * WIDTH).store(vector)

    def units_of(self, block: _Block) -> Iterator[_Units]:
        k, columns = self.k, self.form.tile.columns
        left = block.panel * columns
        for row in k.range(block.top, block.bottom):
            for column in k.range(left, (left + columns).min(self.units), WIDTH):
                products = self.products + (row - block.top) * columns + (column - left)
                yield _Units(row, column, k.first_lanes(self.units - column), products)

    def product(self, at: _Units, gate: int) -> Vector:
        return (at.products + gate * self.gate_size).load()

    def load(self, start: Pointer, at: _Units) -> Vector:
        return (start + at.row * self.units + at.column).load(at.mask)

    def store(self, start: Pointer, at: _Units, value: Vector) -> None:
        (start + at.row * self.units + at.column).store(value, at.mask)

    def load_gates(self, start: Pointer, at: _Units) -> list[Vector]:
        row = start + at.row * self.wide + at.column
        return [(row + gate * self.units).load(at.mask) for gate in self.gates]

    def store_gates(self, start: Pointer, at: _Units, values: Sequence[Vector]) -> None:
        for gate, value in enumerate(values):
            (start + at.row * self.wide + at.column + gate * self.units).store(value, at.mask)


class _Forward(_Writer):
    def write(self) -> Builder:
        for number in self.k.range(0, self.steps):
            previous = self.before("states", number, "state")
            given = self.at_step("given", number, self.wide)
            for block in self.blocks(number):
                self.multiply(block, previous, has_gates=False, needed=[given])
                for at in self.units_of(block):
                    self._step(number, at, given, previous)
            self.wait()
        return self.k

    def _step(self, number: Int, at: _Units, given: Pointer, previous: Pointer) -> None:
        bias = self.arrays["bias"] + at.column
        recalled = [self.product(at, g) + (bias + g * self.units).load(at.mask) for g in self.gates]
        carried = self.before("inner", number, "cell") if self.cell.kind == "lstm" else previous
        step = self.cell.step(
            self.math, self.load_gates(given, at), recalled, self.load(carried, at)
        )
        self.store(self.at_step("states", number, self.units), at, step.state)
        if self.cell.is_gated:
            self.store(self.at_step("inner", number, self.units), at, step.inner)
            self.store_gates(self.at_step("gates", number, self.wide), at, step.gates)


class _Backward(_Writer):
    """The carried gradient lives in the result that it ends as. One last round, for the step
    before the first, gives the initial state's gradient."""

    def write(self) -> Builder:
        k, kind = self.k, self.cell.kind
        self.by_carried = self.arrays["by_cell" if kind == "lstm" else "by_state"]
        recalled = "by_recalled" if kind == "gru" else "by_given"
        touched = [n for n in ("gates", "by_given", "by_recalled") if n in self.arrays]
        for done in k.range(0, self.steps + 1):
            number = self.steps - 1 - done
            later = self.at_step(recalled, number + 1, self.wide)
            needed = [self.at_step(name, number.max(0), self.wide) for name in touched]
            for block in self.blocks(done):
                with k.when(done > 0):
                    self.multiply(block, later, has_gates=True, needed=needed)
                for at in self.units_of(block):
                    by_state, by_carried = k.variable(k.vector(0)), k.variable(k.vector(0))
                    with k.when(done > 0):
                        by_state.value = sum(self.product(at, gate) for gate in self.gates)
                        if self.cell.is_gated:
                            by_carried.value = self.load(self.by_carried, at)
                    for is_step in k.either(number >= 0):
                        if is_step:
                            self._step(number, at, by_state.value, by_carried.value)
                        else:
                            total = by_state.value + (by_carried.value if kind == "gru" else 0)
                            self.store(self.arrays["by_state"], at, total)
            self.wait()
        return k

    def _step(self, number: Int, at: _Units, by_state: Vector, by_carried: Vector) -> None:
        def now(name: str) -> Vector:
            return self.load(self.at_step(name, number, self.units), at)

        cell, step, carried = self.cell, CellOutputs(now("states")), None
        if cell.is_gated:
            gates = self.load_gates(self.at_step("gates", number, self.wide), at)
            step = CellOutputs(step.state, now("inner"), gates)
            history = "inner" if cell.kind == "lstm" else "states"
            carried = self.load(self.before(history, number, "carried"), at)
        if cell.kind == "lstm":
            by_carried = by_carried + now("by_cells")
        found = cell.step_gradient(
            self.math, step, carried, by_state + now("by_states"), by_carried
        )
        self.store_gates(self.at_step("by_given", number, self.wide), at, found.by_input)
        if cell.kind == "gru":
            self.store_gates(self.at_step("by_recalled", number, self.wide), at, found.by_recalled)
        if cell.is_gated:
            self.store(self.by_carried, at, found.by_carried)
