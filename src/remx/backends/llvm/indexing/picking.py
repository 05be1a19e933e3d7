"""Elements that are picked along an axis, each at a position of its own; and their gradient."""

import math
from collections.abc import Sequence
from typing import Any

from remx.backends.interface import DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.indexing.rows import LAST_POSITION, clipped, first_integer
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, dot
from remx.backends.llvm.language.values import WIDTH, Int
from remx.core.dtypes import DType
from remx.core.layout import row_major
from remx.core.sizes.symbols import typical
from remx.ops.primitives.linear import Adjoint
from remx.ops.tensor.indexing import Pick, around


def pick(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    transposed = isinstance(op, Adjoint)
    op, whole = (op.op, outputs[0].type) if transposed else (op, inputs[0].type)
    if isinstance(op, Pick) and op.mode != "clip":
        raise DeclinedError(f"no kernel for pick with mode {op.mode}")
    if transposed and not op.is_distinct:
        raise DeclinedError("positions may repeat")
    outer, length, inner = around(whole.shape, op.axis)
    if length > LAST_POSITION:
        raise DeclinedError("the positions need more than 32 bits")
    indices = inputs[1].type
    count = 1 if isinstance(op, Pick) else indices.shape[op.axis]
    # Each axis has its length, and its strides in the whole and among the picked.
    axes = [(outer, length * inner, count * inner), (count, 0, inner), (inner, 1, 1)]
    axes.sort(key=lambda axis: typical(axis[0]) >= WIDTH)  # a short loop is best outermost
    arguments = Arguments(axes=axes, length=length, inner=inner, size=whole.size)
    form = whole.dtype, indices.dtype, transposed
    code = jit.compiled(("pick", form), lambda: _write(arguments, *form))
    threads = jit.threads_for(4 * indices.size + whole.size * transposed // 4)
    given, made = ([row_major(slot.type.shape) for slot in slots] for slots in (inputs, outputs))
    name = "take:scatter along" if transposed else "take:gather along"
    return jit.kernel(name, code, given, made, threads, arguments)


def _write(arguments: Arguments, values: DType, dtype: DType, transposed: bool) -> Builder:
    k = Builder([values] * 3, arguments)
    given, (source, indices, target) = k.read(k.arguments), k.operands
    lengths, steps, strides = zip(*given.axes)
    if transposed:
        for start, mask in k.vectors(*k.share(given.size), ragged=True):
            (target + start).store(k.vector(0), mask)
        k.barrier()
    for place in k.positions(lengths, *k.share(math.prod(lengths))):
        number: Int = dot(place, strides)
        position = first_integer(k, clipped(k, indices, dtype, number, given.length))
        ends = number, dot(place, steps) + position * given.inner
        read, written = ends if transposed else ends[::-1]
        (target + written).store_first((source + read).broadcast())
    return k
