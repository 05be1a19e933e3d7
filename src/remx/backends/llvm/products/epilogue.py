"""Finishes a product's results while they are in registers: bias, then the fused operators."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

from remx.backends.interface import DeclinedError, Slot
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import TOGETHER, Builder, Writer
from remx.backends.llvm.language.formulas import Formulas, compiles
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Mask, Vector
from remx.backends.llvm.products.matrices import as_matrix, matrix_layout
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import matches, typical
from remx.graph.ir import Graph
from remx.graph.op import Op
from remx.ops.primitives.fused import WithEpilogue, product_of

# A vector of results, with its first column and its mask.
Cell = tuple[Any, Mask | None, Vector]


class _Form(NamedTuple):
    has_bias: bool
    wiring: Any
    # For each further operand: whether it varies from row to row, and from column to column.
    varies: tuple[tuple[bool, bool], ...]
    # Of all the kernel's inputs, and its output.
    dtypes: tuple[DType, ...]


def _overlaps(columns: int) -> bool:
    """Whether a row's last vector reaches into the tile's next row. In place, the load of that one
    would wait for the masked store."""
    return columns < 4 * WIDTH and columns % WIDTH > 0


class Epilogue:
    """The operands after the product's first two, and the result, as matrices."""

    def __init__(self, op: Op, inputs: Sequence[Slot], output: Slot, axis: int) -> None:
        has_bias, shape = getattr(product_of(op), "has_bias", False), output.type.shape
        self.body: Graph | None = op.epilogue.body if isinstance(op, WithEpilogue) else None
        if self.body is not None and not all(compiles(n.op, n.dtypes) for n in self.body.nodes):
            raise DeclinedError("a formula of its epilogue has no vector form")
        self.output_layout, row_stride = matrix_layout(output, axis)
        self.layouts = [row_major(inputs[2].type.shape)] if has_bias else []
        self.overwrites, strides, varies = {}, [], []
        for position, slot in list(enumerate(inputs))[2 + has_bias :]:
            is_whole = matches(slot.type.shape, shape)
            layout = matrix_layout(slot, axis)[0] if is_whole else slot.strides
            matrix = as_matrix(shape, (0,) * (len(shape) - len(layout)) + layout, axis)
            if matrix is None:
                raise DeclinedError("an operand of its epilogue is not evenly spaced")
            self.layouts.append(layout)
            strides.append(matrix[0])
            varies.append((matrix[0] != 0, matrix[1] != 0))
            same = (
                is_whole
                and slot.type == output.type
                and slot.strides == layout == self.output_layout
            )
            if same and slot.expendable and not _overlaps(typical(shape[axis])):
                self.overwrites = {0: position}
        formulas = Formulas.arguments(self.body)
        self.arguments = Arguments(row_stride=row_stride, extra_strides=strides, formulas=formulas)
        dtypes = tuple(slot.type.dtype for slot in (*inputs, output))
        self.form = _Form(has_bias, self.body and self.body.wiring, tuple(varies), dtypes)


class EpilogueWriter(Writer):
    def __init__(self, k: Builder, epilogue: Epilogue) -> None:
        self.form, self.body = epilogue.form, epilogue.body
        self.bias = k.operands[2] if self.form.has_bias else None
        *self.extras, self.output = k.operands[2 + self.form.has_bias :]
        words = k.arguments.epilogue
        super().__init__(k, words)
        self.formulas = None if self.body is None else Formulas(k, words.formulas, self.body)
        _, lines = k.aside(partial(self._finished, 0, 0, methodcaller("load"), k.vector(0)))
        # Each term of a series waits for the last, so several vectors must be under way at once.
        self.has_series = sum("fmuladd" in line for line in lines) >= 5

    def finish(self, row: Any, cells: Sequence[Cell]) -> None:
        """Stores results of one row."""
        self._store([(row, *cell) for cell in cells])

    def finish_rows(self, rows: Sequence[tuple[Flag, Int, Sequence[Cell]]]) -> None:
        """Stores the results of each row that exists, which the first must.

        With a branch for each, LLVM would compute one after the other. So those that do not exist
        go to the first row, ahead of its own.
        """
        places = [(exists.choose(row, rows[0][1]), cells) for exists, row, cells in rows]
        self._store([(row, *cell) for row, cells in reversed(places) for cell in cells])

    def _store(self, cells: Sequence[tuple[Any, Any, Mask | None, Vector]]) -> None:
        """All are read before any is written, since the result may lie over an operand."""
        steps = [partial(self._finished, r, c, methodcaller("load", m), x) for r, c, m, x in cells]
        together = TOGETHER if self.has_series else 1
        groups = [steps[first : first + together] for first in range(0, len(steps), together)]
        results = list(itertools.chain(*map(self.k.by_turns, groups)))
        for (row, column, mask, _), result in zip(cells, results):
            (self.output + row * self.row_stride + column).store(result, mask)

    def of_column(self, column: Any) -> Callable[[Vector], Vector]:
        """Finishes vectors that lie down a column, if no operand varies from row to row."""
        return lambda value: self._finished(0, column, methodcaller("broadcast"), value)

    def _finished(self, row: Any, column: Any, read: Any, value: Vector) -> Vector:
        if self.bias is not None:
            value = value + read(self.bias + column)
        if self.body is None or self.formulas is None:
            return value

        def load(position: int) -> Vector:
            by_row, by_column = self.form.varies[position - 1]
            start = self.extras[position - 1] + (
                row * self.extra_strides[position - 1] if by_row else 0
            )
            return read(start + column) if by_column else start.broadcast()

        return self.formulas.evaluator(load, {self.body.inputs[0]: value})(self.body.outputs[0])

    def prefetch(self, row: Any, columns: Sequence[Any], rows: int = 1) -> None:
        """Asks early for the lines that `finish` will read and write, from a row on."""
        extras = zip(self.extras, self.extra_strides, self.form.varies)
        whole = [(extra, stride) for extra, stride, varies in extras if all(varies)]
        for matrix, stride in [(self.output, self.row_stride), *whole]:
            for column in columns[:: self.k.scratch.BYTES // matrix.BYTES or 1]:
                cell = matrix + column + row * stride
                for _ in range(rows):
                    cell.prefetch(level=2, writes=matrix is self.output)
                    cell += stride
