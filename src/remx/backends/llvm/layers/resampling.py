"""Resizing of channels-last feature maps, and its gradient: weighted sums of whole pixels."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from remx.backends.interface import LONGEST_SUM, DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, dot
from remx.backends.llvm.language.narrow import computing_dtype
from remx.backends.llvm.language.values import Doubles, Int, Vector
from remx.backends.llvm.layers.channels import block_for, channel_blocks, pixel_strides
from remx.core.dtypes import DType
from remx.core.sizes.symbols import computed, table
from remx.ops.primitives.linear import Adjoint
from remx.ops.primitives.resampling import CompressedRows, Resample, compressed_weights


def resample(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    transposed, shape = isinstance(op, Adjoint), outputs[0].type.shape
    op = op.op if transposed else op
    if not isinstance(op, Resample) or (op.axis, len(shape)) != (2, 4):
        what = f"the gradient of {op.title()}" if transposed else op.title()
        raise DeclinedError(f"no kernel for {what} on these operands")
    axes, terms, dtype = [], 1, inputs[0].type.dtype
    for old, new in zip((shape if transposed else inputs[0].type.shape)[2:], op.size):
        axes.append(_Taps.arguments(computing_dtype(dtype), op.method, old, new, transposed))
        terms *= computed(_most_taps, computing_dtype(dtype), op.method, old, new, transposed)
    source, target = pixel_strides(inputs[0]), pixel_strides(outputs[0])
    form = dtype, terms > LONGEST_SUM, *block_for(shape[1])
    arguments = Arguments(
        down=axes[0],
        across=axes[1],
        shape=shape,
        source_steps=(source[0], *source[2:]),
        target_steps=(target[0], *target[2:]),
    )
    code = jit.compiled(("resampling", form), lambda: _write(arguments, *form))
    threads = jit.threads_for(inputs[0].type.size + outputs[0].type.size)
    return jit.kernel("resampling:pixels", code, [source], [target], threads, arguments)


def _part(name: str, dtype: DType, method: str, old: int, new: int, transposed: bool) -> np.ndarray:
    return getattr(compressed_weights(method, old, new, dtype, transposed), name)


def _most_taps(*axis: Any) -> int:
    starts = _part("starts", *axis)
    return int((starts[1:] - starts[:-1]).max())


class _Taps(Writer):
    """The weights along one axis, as compressed rows."""

    @staticmethod
    def arguments(*axis: Any) -> Arguments:
        return Arguments(**{name: table(_part, name, *axis) for name in CompressedRows._fields})

    def of(self, result: Int) -> Iterator[tuple[Int, Vector]]:
        for tap in self.k.range(*((self.starts + result + i).load_int32() for i in (0, 1))):
            yield (
                (self.columns + tap).load_int32(),
                (self.k.numbers(self.weights) + tap).broadcast(),
            )


def _write(arguments: Arguments, dtype: DType, long: bool, block: int, ragged: bool) -> Builder:
    k = Builder([dtype, dtype], arguments)
    sums = Doubles if long else k.real
    down, across = _Taps(k, k.arguments.down), _Taps(k, k.arguments.across)
    given = k.read(k.arguments)
    channels, dims = given.shape[1], [given.shape[0], *given.shape[2:]]
    for image, y, x in k.positions(dims, *k.share(math.prod(dims))):
        for lanes in channel_blocks(k, channels, block, ragged):
            totals = [k.variable(sums.of(k, 0)) for _ in lanes]
            for row, row_weight in down.of(y):
                for column, column_weight in across.of(x):
                    pixel = k.operands[0] + dot([image, row, column], given.source_steps)
                    weight = row_weight * column_weight
                    for total, (channel, mask) in zip(totals, lanes):
                        value = sums.of(k, (pixel + channel).load(mask))
                        total.value = value.multiply_add(weight, total.value)
            result = k.operands[1] + dot([image, y, x], given.target_steps)
            for total, (channel, mask) in zip(totals, lanes):
                (result + channel).store(k.vector(total.value), mask)
    return k
