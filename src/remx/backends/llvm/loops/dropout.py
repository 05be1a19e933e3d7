"""Dropout's mask, from the same hash as the NumPy kernel."""

from collections.abc import Sequence

from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments, Number
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.narrow import as_loaded
from remx.backends.llvm.language.values import WIDTH, Words
from remx.core.dtypes import DType, float32
from remx.core.layout import row_major
from remx.ops.primitives.dropout import KeepMask, random_words


def _write(arguments: Arguments, dtype: DType) -> Builder:
    k = Builder([float32, dtype], arguments)
    seed, mask = k.operands
    size, threshold = k.read(k.arguments.size), k.read(k.arguments.threshold).in_all_lanes()
    factor = as_loaded(k.read(k.arguments.factor), dtype)
    seed_words = [(seed + i).broadcast(Words) for i in range(4)]
    first, last = k.share(ceil_div(size, WIDTH))
    stop = (last * WIDTH).min(size).max(first * WIDTH)
    for position, lanes in k.vectors(first * WIDTH, stop, ragged=True):
        words = random_words(k.lane_numbers() + position.in_all_lanes(), seed_words)
        (mask + position).store((words >= threshold).choose(factor, 0), lanes)
    return k


def keep_mask(op: KeepMask, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    size, dtype = outputs[0].type.size, outputs[0].type.dtype
    arguments = Arguments(size=size, threshold=op.threshold(), factor=Number(op.factor()))
    code = jit.compiled(("keep mask", dtype), lambda: _write(arguments, dtype))
    threads = jit.threads_for(size)
    return jit.kernel("dropout:mask", code, [(1,)], [row_major(op.shape)], threads, arguments)
