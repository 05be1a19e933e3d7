"""0, 1, 2 and so on, as many as a call's sizes ask for."""

from collections.abc import Sequence

from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.integers import Int32s, Int64s
from remx.backends.llvm.language.narrow import as_loaded
from remx.core.dtypes import DType, float32, float64, int32, int64
from remx.core.layout import row_major
from remx.ops.primitives.basic import Iota

DTYPES = float32, float64, int32, int64


def _write(arguments: Arguments, dtype: DType) -> Builder:
    k = Builder([dtype], arguments)
    lanes = k.lane_numbers().reinterpret(Int32s).to(Int64s)
    for first, mask in k.vectors(0, k.read(k.arguments.length), ragged=True):
        (k.operands[0] + first).store(as_loaded(lanes + first, dtype), mask)
    return k


def iota(op: Iota, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    arguments, (shape, dtype, _) = Arguments(length=op.length), outputs[0].type
    code = jit.compiled(("iota", dtype), lambda: _write(arguments, dtype))
    return jit.kernel("iota", code, [], [row_major(shape)], 1, arguments)
