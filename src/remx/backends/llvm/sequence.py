"""Runs consecutive compiled kernels in one call, with no Python between them."""

import itertools
from collections.abc import Sequence

import numpy as np

from remx.backends.kernel import Launch
from remx.backends.llvm import jit
from remx.backends.llvm.builder import Builder
from remx.backends.llvm.values import Pointer


def _write() -> Builder:
    k = Builder(0)
    table, count = k.pointer(), k.size()
    for number in k.range(0, count):
        function, words = (table.load_word(2 * number + i, Pointer) for i in (0, 1))
        k.lines.append(f"call i32 {function.name}({words})")
    return k


def joined(launches: Sequence[Launch]) -> list[Launch]:
    result: list[Launch] = []
    for is_compiled, group in itertools.groupby(
        launches, lambda x: isinstance(x, jit.CompiledLaunch)
    ):
        run: list = list(group)
        result += [_one_launch(run)] if is_compiled and len(run) > 2 else run
    return result


def _one_launch(launches: Sequence[jit.CompiledLaunch]) -> Launch:
    table = np.array([(launch.code.address, launch.argument) for launch in launches], np.int64)
    kernel = jit.kernel(
        "sequence", jit.compiled("sequence", _write), [], [], 1, [table, len(table)]
    )
    launch = kernel.launcher(np.array([0, *kernel.constants], np.int64))
    return lambda owned=launches: launch()  # type: ignore[misc]
