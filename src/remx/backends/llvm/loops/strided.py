"""Copies between layouts that have no adjacent elements to move as vectors, such as a column."""

import math

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, dot
from remx.core.dtypes import DType
from remx.core.layout import Strides, axis_order
from remx.core.types import TensorType


def copy(type_: TensorType, source: Strides, target: Strides) -> Kernel:
    axes = [(type_.shape[i], source[i], target[i]) for i in axis_order(target)]
    lengths, steps, strides = zip(*[axis for axis in axes if axis[0] > 1] or [(1, 0, 0)])
    arguments, dtype = Arguments(lengths=lengths, source=steps, target=strides), type_.dtype
    code = jit.compiled(("strided copy", len(lengths), dtype), lambda: _write(arguments, dtype))
    threads = jit.threads_for(type_.size)
    return jit.kernel("reorder:strided", code, [source], [target], threads, arguments)


def _write(arguments: Arguments, dtype: DType) -> Builder:
    k = Builder([dtype, dtype], arguments)
    given = k.read(k.arguments)
    for position in k.positions(given.lengths, *k.share(math.prod(given.lengths))):
        value = (k.operands[0] + dot(position, given.source)).broadcast()
        (k.operands[1] + dot(position, given.target)).store_first(value)
    return k
