"""Small triangular systems, by substitution on whole rows. Large ones are left to BLAS."""

from collections.abc import Sequence

from remx.backends.interface import DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div, dot
from remx.backends.llvm.language.values import WIDTH
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.ops.primitives.triangular import SolveTriangular

# Beyond this many rows, BLAS gains more by its blocks than it loses in starting.
_LARGEST_SIDE = 96


def solve(op: SolveTriangular, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    (count, side, columns), dtype, _ = outputs[0].type
    if side > _LARGEST_SIDE:
        raise DeclinedError("BLAS is quicker for large triangles")
    arguments = Arguments(count=count, side=side, columns=columns, steps=inputs[0].strides)
    form = dtype, op.lower, min(ceil_div(typical(columns), WIDTH), 16 // dtype.itemsize)
    code = jit.compiled(("triangular", form), lambda: _write(arguments, *form))
    threads = jit.threads_for(count * side * side * ceil_div(columns, WIDTH))
    rows = row_major(outputs[0].type.shape)
    return jit.kernel(
        "triangular:rows", code, [inputs[0].strides, rows], [rows], threads, arguments
    )


def _write(arguments: Arguments, dtype: DType, lower: bool, block: int) -> Builder:
    k = Builder([dtype] * 3, arguments)
    given = k.read(k.arguments)
    side, columns, strips = given.side, given.columns, ceil_div(given.columns, block * WIDTH)
    for system, strip in k.positions([given.count, strips], *k.share(given.count * strips)):
        first = strip * block * WIDTH
        b, x = (operand + system * side * columns + first for operand in k.operands[1:])
        lanes = [(i * WIDTH, k.first_lanes(columns - first - i * WIDTH)) for i in range(block)]
        for step in k.range(0, side):
            row = step if lower else side - 1 - step
            factors = k.operands[0] + dot([system, row], given.steps[:2])
            rests = [k.variable((b + row * columns + at).load(mask)) for at, mask in lanes]
            for earlier in k.range(0, step):
                solved = earlier if lower else side - 1 - earlier
                factor = -(factors + solved * given.steps[2]).broadcast()
                for rest, (at, mask) in zip(rests, lanes):
                    known = (x + solved * columns + at).load(mask)
                    rest.value = known.multiply_add(factor, rest.value)
            diagonal = (factors + row * given.steps[2]).broadcast()
            for rest, (at, mask) in zip(rests, lanes):
                (x + row * columns + at).store(rest.value / diagonal, mask)
    return k
