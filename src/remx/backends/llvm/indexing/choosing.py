"""Positions that are drawn by weight: a row's running sums, and a binary search in those."""

import numpy as np

from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import (
    WIDTH,
    DoublePointer,
    Mask,
    Pointer,
    Words,
    every_lane,
)
from remx.backends.llvm.loops.scan import running_sums
from remx.backends.threads import use_pool
from remx.core.cache import LRU
from remx.core.dtypes import DType, float64, int32
from remx.core.memory import empty
from remx.ops.primitives.choosing import NEGATIVE, UNDEFINED

_kernels: LRU[Kernel] = LRU(256)


def choose(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    use_pool()
    threads = min(jit.threads_for(2 * weights.size + 16 * draws.size), len(weights))
    key = weights.dtype, len(weights), weights.shape[1], draws.shape[1], threads
    kernel = _kernels.get(key) or _kernels.put(key, _kernel(*key))
    chosen = empty(draws.shape, int32)
    kernel.run_once(np.ascontiguousarray(weights), draws, chosen)
    return chosen


def _kernel(dtype: DType, rows: int, length: int, count: int, threads: int) -> Kernel:
    arguments = Arguments(rows=rows, length=length, count=count)
    code = jit.compiled(("choosing", dtype), lambda: _write(arguments, dtype))
    scratch = 8 * (length + WIDTH) * threads
    return jit.kernel("choosing:rows", code, (), (), threads, arguments, scratch=scratch)


def _write(arguments: Arguments, dtype: DType) -> Builder:
    k = Builder([dtype, float64, int32], arguments)
    given, (weights, draws, chosen) = k.read(k.arguments), k.operands
    bounds = DoublePointer.of(k, k.scratch) + k.thread * (given.length + WIDTH)
    for row in k.range(*k.share(given.rows)):
        is_negative = k.variable(Mask.of(k, False))
        for start, _, terms, sums in running_sums(k, weights + row * given.length, given.length):
            (bounds + start).store(sums)
            is_negative.value |= terms < 0
        total = (bounds + given.length - 1).broadcast()
        is_valid = every_lane(~is_negative.value)
        for number in k.range(0, given.count, WIDTH):
            place, mask = row * given.count + number, k.first_lanes(given.count - number)
            draw = (draws + place).load(mask) * total
            # Each lane's position is among the `left` that begin at `first`.
            first, left = k.variable(Words.of(k, 0)), k.variable(given.length)
            for _ in k.while_(lambda: left.value > 1):  # noqa: B023
                middle = first.value + (left.value // 2).in_all_lanes()
                is_past = (bounds - 1).gather(middle, mask) <= draw
                first.value = is_past.choose(middle, first.value)
                left.value -= left.value // 2
            found = ((total > 0) & (total < np.inf)).choose(first.value, UNDEFINED)
            Pointer.of(k, chosen + place).store(is_valid.choose(found, NEGATIVE), mask)
    return k
