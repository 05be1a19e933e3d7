"""Resizing of channels-last feature maps, and its gradient: weighted sums of whole pixels."""

import math
from collections.abc import Sequence
from typing import Any

from remx.backends.interface import LONGEST_SUM, DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, dot
from remx.backends.llvm.language.narrow import computing_dtype
from remx.backends.llvm.language.values import WIDTH, Doubles
from remx.backends.llvm.layers import resampling_lines
from remx.backends.llvm.layers.channels import block_for, channel_blocks, pixel_strides
from remx.backends.llvm.layers.taps import Taps, most_taps
from remx.core.dtypes import DType, float32
from remx.core.sizes.symbols import computed, typical
from remx.ops.primitives.linear import Adjoint
from remx.ops.primitives.resampling import Resample


def resample(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    transposed, shape = isinstance(op, Adjoint), outputs[0].type.shape
    op = op.op if transposed else op
    if not isinstance(op, Resample) or (op.axis, len(shape)) != (2, 4):
        what = f"the gradient of {op.title()}" if transposed else op.title()
        raise DeclinedError(f"no kernel for {what} on these operands")
    dtype, sides = inputs[0].type.dtype, (shape if transposed else inputs[0].type.shape)[2:]
    axes = [(computing_dtype(dtype), op.method, *pair, transposed) for pair in zip(sides, op.size)]
    terms = math.prod(computed(most_taps, *axis) for axis in axes)
    if dtype == float32 and typical(shape[1]) < WIDTH <= typical(shape[3]) and terms <= LONGEST_SUM:
        return resampling_lines.resample(inputs[0].type.shape, shape, axes)
    source, target = pixel_strides(inputs[0]), pixel_strides(outputs[0])
    form = dtype, terms > LONGEST_SUM, *block_for(shape[1])
    arguments = Arguments(
        down=Taps.arguments(*axes[0]),
        across=Taps.arguments(*axes[1]),
        shape=shape,
        source_steps=(source[0], *source[2:]),
        target_steps=(target[0], *target[2:]),
    )
    code = jit.compiled(("resampling", form), lambda: _write(arguments, *form))
    threads = jit.threads_for(inputs[0].type.size + outputs[0].type.size)
    return jit.kernel("resampling:pixels", code, [source], [target], threads, arguments)


def _write(arguments: Arguments, dtype: DType, long: bool, block: int, ragged: bool) -> Builder:
    k = Builder([dtype, dtype], arguments)
    sums = Doubles if long else k.real
    down, across = Taps(k, k.arguments.down), Taps(k, k.arguments.across)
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
