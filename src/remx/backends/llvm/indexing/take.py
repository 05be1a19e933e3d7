"""`take` and `Embedding` with clipped indices, and their gradient."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from remx.backends import costs
from remx.backends.interface import DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.indexing.rows import LAST_POSITION, clipped, first_integer, sum_rows
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.values import (
    WIDTH,
    DoublePointer,
    Doubles,
    Int,
    Mask,
    Pointer,
    converted,
)
from remx.backends.llvm.layers.channels import block_for
from remx.core.dtypes import DType, is_floating
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.core.types import TensorType
from remx.graph.op import Op
from remx.ops.primitives.linear import Adjoint
from remx.ops.tensor.indexing import Embedding, around


def reads(op: Op, inputs: Sequence[TensorType]) -> bool:
    """Gathering only moves its values, but its transpose adds them."""
    return not isinstance(op, Adjoint) or is_floating(inputs[0].dtype)


def take(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    transposed, swapped = isinstance(op, Adjoint), isinstance(op, Embedding)
    op = op.op if transposed else op
    if not swapped and op.mode != "clip":
        raise DeclinedError(f"no kernel for take with mode {op.mode}")
    source, indices = (slot.type for slot in (inputs[::-1] if swapped else inputs))
    whole = outputs[0].type if transposed else source
    outer, length, inner = around(whole.shape, 0 if swapped else op.axis)
    if length > LAST_POSITION:
        raise DeclinedError("the positions need more than 32 bits")
    streams = int(typical(outputs[0].type.nbytes) > costs.streamed_bytes())
    arguments = Arguments(
        outer=outer, length=length, inner=inner, count=indices.size, streams=streams
    )
    way = ("scatter " if transposed else "gather ") + ("elements" if inner == 1 else "rows")
    # Lists of many narrow rows would take longer to follow than to add.
    if way == "scatter rows" and inner <= WIDTH and typical(length) <= 2 * typical(indices.size):
        way = "scatter narrow"
    form = source.dtype, indices.dtype, swapped, *block_for(inner)
    code = jit.compiled(("take", way, form), lambda: _Take(arguments, *form).write(way))
    threads = jit.threads_for(outer * inner * (indices.size + length * transposed))
    scratch = {
        "scatter rows": 8 * (length + indices.size),
        "scatter elements": 8 * (length + WIDTH) * threads,
        "scatter narrow": 8 * (length * inner + WIDTH) * threads,
    }.get(way, 0)
    given, made = ([row_major(slot.type.shape) for slot in slots] for slots in (inputs, outputs))
    return jit.kernel(f"take:{way}", code, given, made, threads, arguments, scratch=scratch)


def _load(row: Pointer, column: Int, mask: Mask | None) -> Any:
    return (row + column).load(mask)


class _Take(Writer):
    """Between (outer, length, inner) elements and (outer, count, inner) ones."""

    def __init__(
        self,
        arguments: Arguments,
        values: DType,
        dtype: DType,
        swapped: bool,
        block: int,
        ragged: bool,
    ) -> None:
        order = -1 if swapped else 1
        k = Builder([values] * 3, arguments)
        super().__init__(k, k.arguments)
        (self.source, self.indices), self.target = k.operands[:2][::order], k.operands[2]
        self.dtype, self.block, self.ragged = dtype, block, ragged

    def write(self, way: str) -> Builder:
        getattr(self, "_" + way.replace(" ", "_"))()
        return self.k

    def _position(self, number: Int) -> Int:
        return first_integer(self.k, clipped(self.k, self.indices, self.dtype, number, self.length))

    def _gather_rows(self) -> None:
        k = self.k
        for line, number in k.positions(
            [self.outer, self.count], *k.share(self.outer * self.count)
        ):
            source = self.source + (line * self.length + self._position(number)) * self.inner
            target = self.target + (line * self.count + number) * self.inner
            self._write_row(target, partial(_load, source))
        k.fence()

    def _gather_elements(self) -> None:
        k, vectors = self.k, ceil_div(self.count, WIDTH)
        for line, vector in k.positions([self.outer, vectors], *k.share(self.outer * vectors)):
            number = vector * WIDTH
            mask = k.first_lanes(self.count - number)
            positions = clipped(k, self.indices, self.dtype, number, self.length, mask)
            values = (self.source + line * self.length).gather(positions, mask)
            (self.target + line * self.count + number).store(values, mask)

    def _scatter_rows(self) -> None:
        """Links the indices of each row into a list, so that one thread sums it, and writes it once."""
        k = self.k
        heads, links = k.scratch, k.scratch.plus_bytes(8 * self.length)
        with k.when(k.thread.equals(0)):
            for row in k.range(0, self.length):
                heads.store_word(row, k.integer(-1))
            for number in k.range(0, self.count):
                row = self._position(number)
                links.store_word(number, heads.load_word(row, Int))
                heads.store_word(row, number)
        k.barrier()

        def terms(line: Int, row: Int) -> Iterator[tuple[Pointer, None]]:
            number = k.variable(heads.load_word(row, Int))
            for _ in k.while_(lambda: number.value >= 0):
                yield self.source + (line * self.count + number.value) * self.inner, None
                number.value = links.load_word(number.value, Int)

        start, stop = k.share(self.outer * self.length)
        # Where most short rows get nothing, one run of zeros is quicker than a step for each.
        is_thin = (2 * self.count < self.length) & (self.inner < 4 * WIDTH)
        with k.when(is_thin):
            for position, mask in k.vectors(start * self.inner, stop * self.inner, ragged=True):
                (self.target + position).store(k.vector(0), mask)
        for line, row in k.positions([self.outer, self.length], start, stop):
            target = self.target + (line * self.length + row) * self.inner
            head = heads.load_word(row, Int)
            with k.when((head < 0) & ~is_thin):
                self._write_row(target, lambda *_: k.vector(0))
            with k.when(head >= 0):
                for is_alone in k.either(links.load_word(head, Int) < 0):
                    if is_alone:
                        term = self.source + (line * self.count + head) * self.inner
                        self._write_row(target, partial(_load, term))
                    else:
                        own = partial(terms, line, row)
                        sum_rows(k, target, self.inner, self.block, self.ragged, own)
        k.fence()

    def _write_row(self, target: Pointer, value: Callable[[Int, Mask | None], Any]) -> None:
        k = self.k
        streams = self.streams > 0
        if can_stream := not self.ragged and type(target) is Pointer:
            streams &= (converted("ptrtoint", target, Int) % (4 * WIDTH)).equals(0)
        for past_caches in k.either(streams) if can_stream else [False]:
            for column, mask in k.vectors(0, self.inner, self.ragged):
                if past_caches:
                    (target + column).stream(value(column, mask))
                else:
                    (target + column).store(value(column, mask), mask)

    def _scatter_elements(self) -> None:
        for total, term in self._into_totals(1):
            total.store_first(total.broadcast() + term.broadcast())

    def _scatter_narrow(self) -> None:
        mask = self.k.first_lanes(self.inner)
        for total, term in self._into_totals(self.inner):
            total.store(total.load() + term.load(mask))  # its neighbours get zeros

    def _into_totals(self, inner: Any) -> Iterator[tuple[Pointer, Pointer]]:
        """A loop over the rows and their totals, which are kept in double precision."""
        k, size = self.k, self.length * inner
        totals = DoublePointer.of(k, k.scratch) + (size + WIDTH) * k.thread
        for line in k.range(*k.share(self.outer)):
            for position in k.range(0, size, WIDTH):
                (totals + position).store(Doubles.of(k, 0))
            (totals + size).store(Doubles.of(k, 0))
            for number in k.range(0, self.count):
                term = self.source + (line * self.count + number) * inner
                yield totals + self._position(number) * inner, term
            for position, mask in k.vectors(0, size, ragged=True):
                sums = k.vector((totals + position).load())
                (self.target + line * size + position).store(sums, mask)
