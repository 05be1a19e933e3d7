"""Running sums along an axis, from either end. They are kept in double precision."""

from collections.abc import Iterator, Sequence
from typing import Any

from remx.backends import costs
from remx.backends.interface import DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.values import WIDTH, DoublePointer, Doubles, Int, Mask, Pointer
from remx.core.dtypes import DType
from remx.core.layout import dense_strides, has_short_rows, row_major
from remx.ops.primitives.linear import Adjoint
from remx.ops.tensor.indexing import around


def cumsum(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    backwards, type_ = isinstance(op, Adjoint), inputs[0].type
    axis = (op.op if backwards else op).axis
    if outputs[0].type.dtype != type_.dtype:
        raise DeclinedError("no kernel for running sums in another dtype")
    is_flat = axis is None or not type_.shape
    outer, length, inner = (1, type_.size, 1) if is_flat else around(type_.shape, axis)
    layouts = [row_major(type_.shape)], [row_major(outputs[0].type.shape)]
    if axis in (-1, last := len(type_.shape) - 1) and has_short_rows(type_.shape):
        across = dense_strides(type_.shape, [last, *range(last)])
        outer, inner, layouts = 1, outer, ([across], [across])
    arguments = Arguments(outer=outer, length=length, inner=inner, strip=costs.column_strip())
    way, form = "lines" if inner == 1 else "columns", (type_.dtype, backwards)
    write = _write_lines if way == "lines" else _write_columns
    code = jit.compiled(("scan", way, form), lambda: write(arguments, *form))
    threads = jit.threads_for(type_.size)
    scratch = 8 * arguments.strip * threads if way == "columns" else 0
    return jit.kernel(f"scan:{way}", code, *layouts, threads, arguments, scratch=scratch)


def running_sums(
    k: Builder, line: Pointer, length: Int, backwards: bool = False
) -> Iterator[tuple[Int, Mask, Any, Doubles]]:
    """A loop over a line's vectors, which gives the start, the mask, the terms and the sums of each."""
    nothing, count = Doubles.of(k, -0.0), ceil_div(length, WIDTH)
    carried = k.variable(nothing)
    for number in k.range(0, count):
        start = (count - 1 - number if backwards else number) * WIDTH
        mask = k.first_lanes(length - start)
        terms = (line + start).load(mask)
        sums = terms.to(Doubles)
        for power in range(WIDTH.bit_length() - 1):
            lanes = [lane + (1 if backwards else -1) * 2**power for lane in range(WIDTH)]
            sums += sums.shuffle(nothing, [lane if 0 <= lane < WIDTH else WIDTH for lane in lanes])
        yield start, mask, terms, carried.value + sums
        carried.value += sums.shuffle(sums, [0 if backwards else WIDTH - 1] * WIDTH)


def _write_lines(arguments: Arguments, dtype: DType, backwards: bool) -> Builder:
    k = Builder([dtype] * 2, arguments)
    given = k.read(k.arguments)
    for line in k.range(*k.share(given.outer)):
        source, target = (operand + line * given.length for operand in k.operands)
        for start, mask, _, sums in running_sums(k, source, given.length, backwards):
            (target + start).store(k.vector(sums), mask)
    return k


def _write_columns(arguments: Arguments, dtype: DType, backwards: bool) -> Builder:
    k = Builder([dtype] * 2, arguments)
    given = k.read(k.arguments)
    totals = DoublePointer.of(k, k.scratch) + k.thread * given.strip
    strip = (ceil_div(given.inner * given.outer, WIDTH * k.threads) * WIDTH).min(given.strip)
    strips = ceil_div(given.inner, strip)
    for block, number in k.positions([given.outer, strips], *k.share(given.outer * strips)):
        width = (given.inner - number * strip).min(strip)
        for column in k.range(0, width, WIDTH):
            (totals + column).store(Doubles.of(k, -0.0))
        for step in k.range(0, given.length):
            row = block * given.length + (given.length - 1 - step if backwards else step)
            source, target = (x + row * given.inner + number * strip for x in k.operands)
            for column, mask in k.vectors(0, width, ragged=True):
                total = (totals + column).load() + (source + column).load(mask)
                (totals + column).store(total)
                (target + column).store(k.vector(total), mask)
    return k
