"""Statistics of the arrays inside an executor."""

import logging
import math
import re
from collections.abc import Callable
from typing import Any

from mxnet.executor import Executor
from mxnet.ndarray import NDArray

__all__ = ["Monitor"]


class Monitor:
    """Every `interval` batches, applies `stat_func` to each array whose name matches `pattern`.

    It sees operators' outputs and gradients (with `monitor_all`, their inputs too), and the
    executor's arguments and auxiliary states. The default statistic is the root mean square.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        if interval < 1:
            raise ValueError(f"interval must be positive, not {interval}")
        self.interval, self.sort, self.monitor_all = interval, sort, monitor_all
        self.stat_func, self.re_prog = stat_func or _root_mean_square, re.compile(pattern)
        self.exes: list[Executor] = []
        self.queue: list[tuple[int, str, str]] = []
        self.step, self.activated = 0, False

    def install(self, exe: Executor) -> None:
        """Watch an executor, which from now on runs unfused."""
        exe.set_monitor_callback(self.stat_helper, self.monitor_all)
        if exe not in self.exes:
            self.exes.append(exe)

    def stat_helper(self, name: bytes | str, array: NDArray) -> None:
        """Note one array, if this batch is watched and its name matches."""
        name = name.decode() if isinstance(name, bytes) else name
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, _as_text(self.stat_func(array))))

    def tic(self) -> None:
        """Call before a batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call after it, for `(batch, name, statistic as text)`; empty if it was not watched."""
        for exe in self.exes if self.activated else ():
            for name, array in (exe.arg_dict | exe.aux_dict).items():
                self.stat_helper(name, array)
        notes, self.queue, self.activated = self.queue, [], False
        return sorted(notes, key=lambda note: note[1]) if self.sort else notes

    def toc_print(self) -> None:
        """Like `toc`, but logs the statistics."""
        for note in self.toc():
            logging.info("Batch: %7d %-30s %s", *note)


def _root_mean_square(array: NDArray) -> NDArray:
    values = array if array.tensor.type.dtype.kind == "f" else array.astype("float32")
    return values.norm() / math.sqrt(array.size or 1)


def _as_text(statistic: Any) -> str:
    parts = statistic if isinstance(statistic, list | tuple) else [statistic]
    values = [x.asnumpy() if isinstance(x, NDArray) else x for x in parts]
    return "".join(f"{x[0] if getattr(x, 'shape', None) == (1,) else x!s}\t" for x in values)
