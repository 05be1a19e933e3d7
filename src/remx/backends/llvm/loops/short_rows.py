"""Elementwise Loops over many short rows, such as pixels or boxes, with vectors that span rows."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div, dot, unravel
from remx.backends.llvm.language.formulas import Formulas
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Vector
from remx.backends.llvm.loops.nest import in_own_order
from remx.core.dtypes import float32, float64
from remx.core.layout import has_short_rows
from remx.core.sizes.symbols import hashable, typical
from remx.graph.ir import Graph
from remx.ops.primitives.fused import Loop

# An operand's strides from row to row and along a row, with 1 for the length of a row.
_WHOLE, _ONE_ROW, _ONE_COLUMN, _ONE_NUMBER = (1, 1), (0, 1), (1, 0), (0, 0)
_FEWEST_ROWS = 4 * WIDTH


def loop(op: Loop, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel | None:
    """None unless the rows follow each other in all operands that have a number for each element."""
    if op.axes or not op.body.nodes:
        return None
    nest = in_own_order(op, inputs, outputs)
    lengths = tuple(dimension.length for dimension in nest.dimensions)
    if not has_short_rows(lengths) or lengths[-1] > WIDTH or typical(lengths[-2]) < _FEWEST_ROWS:
        return None
    *outer, down, along = nest.dimensions
    known = {(along.length, 1): _WHOLE} | {x: x for x in (_ONE_ROW, _ONE_COLUMN, _ONE_NUMBER)}
    kinds = tuple(known.get(hashable(pair)) for pair in zip(down.strides, along.strides))
    is_shuffled = [kind in (_ONE_ROW, _ONE_COLUMN) for kind in kinds]
    # A shuffle would lose the bits that a narrow number was widened from.
    if None in kinds or any(
        shuffled and slot.type.dtype not in (float32, float64)
        for shuffled, slot in zip(is_shuffled, inputs)
    ):
        return None
    arguments = Arguments(
        outer=[(d.length, *d.strides) for d in outer],
        rows=down.length,
        formulas=Formulas.arguments(op.body),
    )
    key = "short rows", op.body.wiring, len(outer), along.length, kinds
    return jit.kernel(
        "loop:" + "+".join(node.op.title() for node in op.body.nodes),
        jit.compiled(key, lambda: _write(op.body, along.length, kinds, arguments)),
        nest.input_layouts,
        nest.output_layouts,
        jit.threads_for(math.prod(op.space) * (1 + len(op.body.nodes) // 4)),
        arguments,
    )


def _write(body: Graph, length: int, kinds: Sequence[object], arguments: Arguments) -> Builder:
    k = Builder([value.type.dtype for value in body.inputs + body.outputs], arguments)
    formulas, outer = Formulas(k, k.arguments.formulas, body), k.read(k.arguments.outer)
    rows, sides = k.read(k.arguments.rows), [dimension[0] for dimension in outer]

    def load(starts: list[Pointer], row: Int, left: Int | None, vector: int, i: int) -> Vector:
        """One of the vectors that hold WIDTH rows; or the last rows, if only some are `left`."""
        cells = [divmod(vector * WIDTH + lane, length) for lane in range(WIDTH)]
        if kinds[i] == _WHOLE:
            return (starts[i] + row * length + vector * WIDTH).load(lanes(left, vector))
        if kinds[i] == _ONE_COLUMN:
            column = (starts[i] + row).load(None if left is None else k.first_lanes(left))
            return column.shuffle(column, [own for own, _ in cells])
        if kinds[i] == _ONE_ROW:
            line = starts[i].load(k.first_lanes(k.integer(length)))
            return line.shuffle(line, [place for _, place in cells])
        return starts[i].broadcast()

    def lanes(left: Int | None, vector: int) -> Any:
        return None if left is None else k.first_lanes(left * length - vector * WIDTH)

    dims: list[Any] = [math.prod(sides), ceil_div(rows, WIDTH)]
    for group, block in k.positions(dims, *k.share(math.prod(dims))):
        place, row = unravel(group, sides), block * WIDTH
        starts = [x + dot(place, [d[1 + i] for d in outer]) for i, x in enumerate(k.operands)]
        for is_full in k.either(row + WIDTH <= rows):
            left = None if is_full else rows - row
            for vector in range(length):
                evaluate = formulas.evaluator(partial(load, starts, row, left, vector), {})
                for start, value in zip(starts[len(body.inputs) :], body.outputs):
                    cell = start + row * length + vector * WIDTH
                    cell.store(evaluate(value), lanes(left, vector))
    return k
