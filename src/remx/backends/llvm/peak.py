"""Measures the GFLOP/s of a loop of nothing but fused multiply-adds, on all threads."""

import time

import numpy as np

from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import WIDTH
from remx.backends.target import target
from remx.backends.threads import thread_count, use_pool

# As many independent sums as the registers allow, to hide the instruction's latency.
_SUMS = target().registers * 3 // 4


def _write(arguments: Arguments) -> Builder:
    k = Builder(1, arguments)
    given = k.read(k.arguments)
    for part in k.range(*k.share(given.parts)):
        own = k.operands[0] + part * (_SUMS * WIDTH)
        sums = [k.variable((own + i * WIDTH).load()) for i in range(_SUMS)]
        half = own.load()
        for _ in k.range(0, given.steps):
            for total in sums:
                total.value = half.multiply_add(half, total.value)
        for i, total in enumerate(sums):
            (own + i * WIDTH).store(total.value)
    return k


def measure(steps: int, runs: int) -> float:
    use_pool()
    threads = thread_count()
    arguments = Arguments(steps=steps, parts=threads)
    code = jit.compiled("peak", lambda: _write(arguments))
    kernel, times = jit.kernel("peak", code, [], [], threads, arguments), []
    for _ in range(runs):
        values = np.full(threads * _SUMS * WIDTH, 0.5, np.float32)
        start = time.perf_counter()
        kernel.run_once(values)
        times.append(time.perf_counter() - start)
    return 2 * steps * values.size / min(times) / 1e9
