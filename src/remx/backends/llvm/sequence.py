"""Runs consecutive compiled kernels in one call, with no Python between them."""

import itertools
import time
from collections.abc import Sequence

import numpy as np

from remx.backends.interface import Launch
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import Pointer

# Python notices Ctrl-C only between calls, so kernels are joined for about this many seconds.
_LONGEST_CALL = 0.05


def _write(arguments: Arguments) -> Builder:
    k = Builder(0, arguments)
    given = k.read(k.arguments)
    for number in k.range(0, given.count):
        function, words = (given.table.load_word(2 * number + i, Pointer) for i in (0, 1))
        k.lines.append(f"call i32 {function.name}({words})")
    return k


def joined(launches: Sequence[Launch]) -> list[Launch]:
    result: list[Launch] = []
    for is_compiled, group in itertools.groupby(
        launches, lambda x: isinstance(x, jit.CompiledLaunch)
    ):
        run: list = list(group)
        result += [_Sequence(run)] if is_compiled and len(run) > 2 else run
    return result


class _Sequence:
    """Its first call runs the kernels one by one, to learn which to join."""

    def __init__(self, launches: Sequence[jit.CompiledLaunch]) -> None:
        self._launches = launches
        self._pieces: list[Launch] = []

    def __call__(self) -> None:
        for piece in self._pieces:
            piece()
        if not self._pieces:
            self._pieces = list(map(_one_launch, self._run_and_group()))

    def _run_and_group(self) -> list[list[jit.CompiledLaunch]]:
        groups: list[list[jit.CompiledLaunch]] = []
        deadline = 0.0
        for launch in self._launches:
            start = time.monotonic()
            launch()
            if time.monotonic() > deadline:
                groups.append([])
                deadline = start + _LONGEST_CALL
            groups[-1].append(launch)
        return groups


def runner() -> jit.Compiled:
    return jit.compiled("sequence", lambda: _write(Arguments(table=np.empty(0), count=0)))


def launch_of(table: np.ndarray) -> Launch:
    """Runs kernels in turn. A row of `table` has the address of one's code, then of its words."""
    arguments = Arguments(table=table, count=len(table))
    kernel = jit.kernel("sequence", runner(), [], [], 1, arguments)
    return kernel.launcher(np.array([0, *kernel.constants], np.int64))


def _one_launch(launches: Sequence[jit.CompiledLaunch]) -> Launch:
    launch = launch_of(np.array([(x.code.address, x.argument) for x in launches], np.int64))
    return lambda owned=launches: launch()  # type: ignore[misc]
