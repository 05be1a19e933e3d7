"""Copies between layouts that have too few adjacent elements to move as vectors, such as a column."""

import math

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, dot
from remx.core.dtypes import DType
from remx.core.layout import Strides, axis_order
from remx.core.sizes.symbols import Size
from remx.core.types import TensorType

# The innermost axes are written out while they have so few elements between them.
_MOST_CELLS = 8


def copy(type_: TensorType, source: Strides, target: Strides) -> Kernel:
    axes = [(type_.shape[i], source[i], target[i]) for i in axis_order(target)]
    axes, cells = [axis for axis in axes if axis[0] > 1], [(0, 0)]
    while axes and type(axes[-1][0]) is not Size and axes[-1][0] * len(cells) <= _MOST_CELLS:
        length, step, stride = axes.pop()
        cells = [(i * step + a, i * stride + b) for i in range(length) for a, b in cells]
    lengths, steps, strides = zip(*axes or [(1, 0, 0)])
    arguments = Arguments(lengths=lengths, source=steps, target=strides, cells=cells[1:])
    key = "strided copy", len(lengths), len(cells), type_.dtype
    code = jit.compiled(key, lambda: _write(arguments, type_.dtype))
    threads = jit.threads_for(type_.size)
    return jit.kernel("reorder:strided", code, [source], [target], threads, arguments)


def _write(arguments: Arguments, dtype: DType) -> Builder:
    k = Builder([dtype, dtype], arguments)
    given = k.read(k.arguments)
    for position in k.positions(given.lengths, *k.share(math.prod(given.lengths))):
        source, target = map(dot, [position] * 2, (given.source, given.target))
        for read, written in [(0, 0), *given.cells]:
            value = (k.operands[0] + source + read).broadcast()
            (k.operands[1] + target + written).store_first(value)
    return k
