"""A histogram of equal bins. Arithmetic finds a value's bin to within one, and the edges settle it."""

import numpy as np

from remx.backends.llvm import jit
from remx.backends.llvm.language.builder import Builder, part_of
from remx.backends.llvm.language.values import (
    WIDTH,
    Doubles,
    Expression,
    Int,
    Mask,
    Words,
    converted,
)
from remx.core.dtypes import DType, float32, float64, int64

# Each part has counts of its own, and they lie this far apart, so that threads share no cache line.
_GAP = 16


def bin_counts(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    parts, bins = jit.threads_for(4 * values.size), len(edges) - 1
    kernel = jit.direct("counting", _write, values.dtype, 4 * values.size)
    counts = np.zeros((parts, bins + _GAP), int64)
    sizes = np.array([values.size, bins, parts], int64)
    kernel.run_once(sizes, np.ascontiguousarray(values), edges, counts)
    return counts[:, :bins].sum(0)


def _write(dtype: DType) -> Builder:
    k = Builder([float32, dtype, float64, float32])
    sizes, values, edges, counts = k.operands
    size, bins, parts = (sizes.load_word(i, Int) for i in range(3))
    low, high, every = edges.broadcast(), (edges + bins).broadcast(), Mask.of(k, True)
    beyond, last = bins.in_all_lanes(), (bins - 1).in_all_lanes()
    scale = beyond.to(Doubles) / (high - low)
    for part in k.range(*k.share(parts)):
        own = counts.plus_bytes(8 * part * (bins + _GAP))
        for start, mask in k.vectors(*part_of(size, part, parts), ragged=True):
            value = (values + start).load(mask).to(Doubles)
            is_inside = (value >= low) & (value <= high) & (every if mask is None else mask)
            guess = converted("fptosi", is_inside.choose((value - low) * scale, 0), Words)
            guess = (guess < last).choose(guess, last)
            guess = (value < edges.gather(guess, every)).choose(guess - 1, guess)
            guess = is_inside.choose(guess, 0)
            is_later = (value >= (edges + 1).gather(guess, every)) & (guess < last)
            chosen = is_inside.choose(is_later.choose(guess + 1, guess), beyond)
            for lane in range(WIDTH):
                word = k.emit(Expression, f"extractelement {chosen}, i32 {lane}")
                number = k.emit(Int, f"zext i32 {word.name} to i64")
                own.store_word(number, own.load_word(number, Int) + 1)
    return k
