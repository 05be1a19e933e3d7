"""Resizing of maps with few channels, whose vectors lie along the lines: first down, then across."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.values import WIDTH, Words
from remx.backends.llvm.layers.taps import Taps, most_taps
from remx.core.layout import row_major
from remx.core.sizes.symbols import computed, table
from remx.core.types import Shape
from remx.ops.primitives.resampling import compressed_weights

_NO_TAP = -1


def resample(source: Shape, target: Shape, axes: Sequence[Sequence[Any]]) -> Kernel:
    """In float32. `axes` has what `Taps.arguments` takes, for the heights and the widths."""
    arguments = Arguments(
        down=Taps.arguments(*axes[0]),
        across=table(_by_lanes, *axes[1]),
        taps=computed(most_taps, *axes[1]),
        planes=source[0] * source[1],
        source=source[2:],
        target=target[2:],
        pitch=(pitch := ceil_div(source[3], WIDTH) * WIDTH + 2 * WIDTH),
    )
    code = jit.compiled("resampling lines", lambda: _write(arguments))
    threads = jit.threads_for(math.prod(source) + math.prod(target))
    layouts = [row_major(source)], [row_major(target)]
    return jit.kernel(
        "resampling:lines", code, *layouts, threads, arguments, scratch=4 * threads * pitch
    )


def _by_lanes(dtype: Any, method: str, old: int, new: int, transposed: bool) -> np.ndarray:
    """[vector of results][tap]: a vector of columns, and one of their weights' bits."""
    rows = compressed_weights(method, old, new, dtype, transposed)
    counts = np.diff(rows.starts)
    results = np.arange(len(counts)).repeat(counts)
    places = results // WIDTH, np.arange(len(results)) - rows.starts[results], results % WIDTH
    found = np.zeros((2, ceil_div(len(counts), WIDTH), counts.max(), WIDTH), np.int32)
    found[0] = _NO_TAP
    found[0][places], found[1][places] = rows.columns, rows.weights.view(np.int32)
    return np.ascontiguousarray(found.transpose(1, 2, 0, 3))


def _write(arguments: Arguments) -> Builder:
    k = Builder(2, arguments)
    given, down = k.read(k.arguments), Taps(k, k.arguments.down)
    line, dims = k.scratch + k.thread * given.pitch, [given.planes, given.target[0]]
    (height, width), result_width = given.source, given.target[1]
    for plane, y in k.positions(dims, *k.share(math.prod(dims))):
        for x, mask in k.vectors(0, width, ragged=True):
            total = k.variable(k.vector(0))
            for row, weight in down.of(y):
                value = (k.operands[0] + (plane * height + row) * width + x).load(mask)
                total.value = value.multiply_add(weight, total.value)
            (line + x).store(total.value)
        for x, mask in k.vectors(0, result_width, ragged=True):
            total = k.variable(k.vector(0))
            for tap in k.range(0, given.taps):
                entry = given.across + (x * given.taps + tap * WIDTH) * 2
                columns = entry.load(kind=Words)
                value = line.gather(columns, ~columns.equals(_NO_TAP))
                total.value = value.multiply_add((entry + WIDTH).load(), total.value)
            (k.operands[1] + (plane * dims[1] + y) * result_width + x).store(total.value, mask)
    return k
