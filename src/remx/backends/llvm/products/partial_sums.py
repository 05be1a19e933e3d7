"""Weight gradients are summed in parts, as [part][panel][row][filter], and then put together."""

from typing import Any, NamedTuple

import numpy as np

from remx.backends.interface import LONGEST_SUM
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer, Words, transposed
from remx.backends.llvm.products.tiles import TileShape, in_vectors
from remx.backends.target import target
from remx.core.dtypes import DType, float32
from remx.core.sizes.symbols import computed

_PARTS_AT_ONCE = 64


def parts_for(additions: int, least: int) -> int:
    """Into how many parts, a multiple of `least`, to cut so many additions to each total."""
    return least * computed(max, 1, ceil_div(additions, least * LONGEST_SUM))


def gradient_tile(filters: int, dtype: DType = float32) -> TileShape:
    """Its rows divide a vector, since they are read from vectors of channels."""
    if target().registers >= 32 and WIDTH >= 8:
        options = in_vectors([(4, 4), (8, 3), (8, 2), (8, 1)], dtype)
    elif target().registers >= 32:
        options = in_vectors([(4, 6), (4, 4), (4, 3), (4, 2), (4, 1)], dtype)
    else:
        options = in_vectors([(4, 3), (4, 2), (min(8, WIDTH), 1)], dtype)
    return min(options, key=lambda s: ceil_div(filters, s.columns) * (s.columns + 2))


class Sums(NamedTuple):
    parts: int
    filters: int
    columns: int
    rows: int
    # The row that holds each element of a filter, in row-major order.
    row_of: np.ndarray

    @property
    def panels(self) -> int:
        return ceil_div(self.filters, self.columns)

    @property
    def size(self) -> int:
        return self.parts * self.panels * self.rows * self.columns

    def arguments(self) -> Arguments:
        return Arguments(
            row_of=np.pad(self.row_of, (0, WIDTH)).astype(np.int32),
            length=len(self.row_of),
            parts=self.parts,
            filters=self.filters,
            panels=self.panels,
            rows=self.rows,
        )


class SumsWriter(Writer):
    """The sums lie at the start of the scratch memory, and `end` is what follows them."""

    def __init__(self, k: Builder, columns: int) -> None:
        super().__init__(k, k.arguments.sums)
        self.columns = columns
        self.end = self.at(self.parts, 0, 0)

    def at(self, part: Any, panel: Any, row: Any) -> Pointer:
        return self.k.scratch + ((self.panels * part + panel) * self.rows + row) * self.columns

    def clear(self, part: Int, panels: tuple[Any, Any]) -> None:
        start = self.at(part, panels[0], 0)
        for cell in self.k.range(0, self.rows * (panels[1] - panels[0]) * self.columns, WIDTH):
            (start + cell).store(self.k.vector(0))

    def collect(self, first_filter: Any = 0, shifts: Pointer | None = None) -> None:
        """Adds the parts and writes them, transposed, as the row-major gradient.

        `shifts` has, for each filter, how much further on than `row_of` says its rows are.
        """
        k, dims = self.k, [ceil_div(self.filters, WIDTH), ceil_div(self.length, WIDTH)]
        k.barrier()
        for group, block in k.positions(dims, *k.share(dims[0] * dims[1])):
            first, cell = group * WIDTH, block * WIDTH
            rows = [(self.row_of + cell + i).load_int32() * self.columns for i in range(WIDTH)]
            totals = [k.variable(k.vector(0)) for _ in rows]
            if shifts is not None:
                offsets = (shifts + first).load(kind=Words) * self.columns + k.lane_numbers()
            for opening in k.range(0, self.parts, _PARTS_AT_ONCE):
                some = [k.variable(k.vector(0)) for _ in rows]
                for part in k.range(opening, (opening + _PARTS_AT_ONCE).min(self.parts)):
                    start = self.at(part, first // self.columns, 0) + first % self.columns
                    for total, row in zip(some, rows):
                        if shifts is None:
                            total.value += (start + row).load()
                        else:
                            total.value += (start + row).gather(offsets, Mask.of(k, True))
                for total, more in zip(totals, some):
                    total.value += more.value
            mask = k.first_lanes(self.length - cell)
            for i, vector in enumerate(transposed([total.value for total in totals])):
                with k.when(first + i < self.filters):
                    (k.operands[-1] + (first + first_filter + i) * self.length + cell).store(
                        vector, mask
                    )
