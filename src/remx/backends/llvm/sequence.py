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

# A kernel's launch in each lane.
_Step = Sequence[jit.CompiledLaunch]


def _write(arguments: Arguments) -> Builder:
    k = Builder(0, arguments)
    given = k.read(k.arguments)
    first, end = k.share(given.lanes)
    for number in k.range(first * given.count, end * given.count):
        function, words = (given.table.load_word(2 * number + i, Pointer) for i in (0, 1))
        k.lines.append(f"call i32 {function.name}({words})")
    return k


def joined(*lanes: Sequence[Launch]) -> list[Launch]:
    """Each lane gets a thread. Its kernels then find the pool taken, and so run on that one alone."""
    result: list[Launch] = []
    for is_compiled, group in itertools.groupby(
        zip(*lanes), lambda step: isinstance(step[0], jit.CompiledLaunch)
    ):
        steps: list = list(group)
        is_worth_joining = is_compiled and len(steps) * len(lanes) > 2
        result += [_Sequence(steps)] if is_worth_joining else itertools.chain(*steps)
    return result


class _Sequence:
    """Its first call runs the kernels one by one, to learn which to join."""

    def __init__(self, steps: Sequence[_Step]) -> None:
        self._steps = steps
        self._pieces: list[Launch] = []

    def __call__(self) -> None:
        for piece in self._pieces:
            piece()
        if not self._pieces:
            self._pieces = list(map(_one_launch, self._run_and_group()))

    def _run_and_group(self) -> list[list[_Step]]:
        groups: list[list[_Step]] = []
        deadline = 0.0
        for step in self._steps:
            start = time.monotonic()
            for launch in step:
                launch()
            if time.monotonic() > deadline:
                groups.append([])
                deadline = start + _LONGEST_CALL
            groups[-1].append(step)
        return groups


def runner() -> jit.Compiled:
    return jit.compiled("sequence", lambda: _write(Arguments(table=np.empty(0), lanes=0, count=0)))


def launch_of(table: np.ndarray, lanes: int = 1) -> Launch:
    """A row of `table` has the address of a kernel's code, then of its words. Each lane runs an equal
    part of the rows, in turn."""
    arguments = Arguments(table=table, lanes=lanes, count=len(table) // lanes)
    kernel = jit.kernel("sequence", runner(), [], [], lanes, arguments)
    return kernel.launcher(np.array([0, *kernel.constants], np.int64))


def _one_launch(steps: Sequence[_Step]) -> Launch:
    rows = [(x.code.address, x.argument) for lane in zip(*steps) for x in lane]
    launch = launch_of(np.array(rows, np.int64), len(steps[0]))
    return lambda owned=steps: launch()  # type: ignore[misc]
