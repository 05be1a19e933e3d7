"""This process's place in a job: collective calls, and how the job ends.

Every exchange begins with `meet`, at which the ranks compare what they are about to do. Ending
the program is a meeting too. So a rank that strays or leaves causes an error, not a hang.
"""

import atexit
import math
import os
import sys
import time
import zlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from remx.cluster import launcher
from remx.cluster.handouts import Handouts
from remx.cluster.messages import pieces, start_broadcast
from remx.cluster.progress import Progress
from remx.cluster.start import say_last, start_mpi
from remx.core.cache import LRU, clear_caches
from remx.core.errors import MXNetError
from remx.core.settings import settings

_ENDING = "the end of the program"
_TEXT_BYTES = 200
_digests: LRU[int] = LRU(256)


class World:
    """All ranks must make the same calls in the same order, each from one thread at a time."""

    def __init__(self, mpi: Any) -> None:
        self.mpi, self.communicator = mpi, mpi.COMM_WORLD
        self.rank: int = self.communicator.rank
        self.size: int = self.communicator.size
        cpus = len(launcher.cpus_of_launcher())
        self.progress = Progress(mpi, may_spin=launcher.ranks_on_host() <= cpus)
        # Run by all ranks, once all have reached the end of the program.
        self.closers: list[Callable[[], None]] = []
        self._process, self._doing = os.getpid(), "the start of the job"
        self._failure: str | None = None
        self.communicator = self.new_communicator()  # the program may use COMM_WORLD itself
        self.handouts = Handouts(self.new_communicator(), self.progress, self.wait)

    def new_communicator(self) -> Any:
        communicator, request = self.communicator.Idup()
        self.wait([request])
        return communicator

    def wait(self, requests: Sequence[Any]) -> None:
        limit = math.inf if self._doing == _ENDING else settings.dist_timeout
        if not self.progress.wait(requests, limit):
            self._fail(
                f"rank {self.rank} has waited {limit} s for the others at {self._doing}. "
                "One is stuck or out of reach; if it is only slow, raise REMX_DIST_TIMEOUT"
            )

    def _fail(self, message: str) -> NoReturn:
        self._failure = message
        raise MXNetError(message)

    # --- collective calls ---

    def meet(self, doing: str, details: Hashable = (), number: float = 0) -> np.ndarray:
        """Every rank's `number`. Raises unless all give the same `doing` and `details`."""
        if self._process != os.getpid():
            raise MXNetError(f"a forked process is not a rank, and cannot take part in {doing}")
        if self._failure is not None:
            raise MXNetError(f"the job has already failed: {self._failure}")
        self._doing = doing
        self.handouts.catch_up()
        digests, numbers = self._each(np.array([_digest(doing, details), number], np.float64)).T
        if strays := np.flatnonzero(digests != digests[0]).tolist():
            texts = self._each(np.array([doing.encode()], f"S{_TEXT_BYTES}").view(np.uint8))
            first, other = (
                texts[rank].tobytes().rstrip(b"\0").decode(errors="replace")
                for rank in (0, strays[0])
            )
            other = "the same with other arrays, shapes or dtypes" if other == first else other
            self._fail(
                f"the ranks are out of step: rank 0 is at {first}, but rank {strays[0]} is at "
                f"{other}. All must make the same calls, and so need the same number of batches"
            )
        return numbers

    def _each(self, own: np.ndarray) -> np.ndarray:
        rows = np.empty((self.size, own.size), own.dtype)
        self.wait([self.communicator.Iallgather(own, rows)])
        return rows

    def add_up(self, values: np.ndarray) -> np.ndarray:
        """Overwrites a row-major array with the sum over the ranks, and returns it."""
        self.wait([self.communicator.Iallreduce(self.mpi.IN_PLACE, x) for x in pieces(values)])
        return values

    def broadcast(self, values: np.ndarray) -> np.ndarray:
        """Overwrites a row-major array with rank 0's, and returns it."""
        self.wait(start_broadcast(self.communicator, values))
        return values

    def concatenate(self, own: np.ndarray) -> np.ndarray:
        """The ranks' vectors, which may differ in length, end to end."""
        counts = self._each(np.array([own.size], np.int64)).ravel().tolist()
        joined = np.empty(sum(counts), own.dtype)
        if len(pieces(joined)) == 1:
            self.wait([self.communicator.Iallgatherv(np.ascontiguousarray(own), (joined, counts))])
            return joined
        parts = np.split(joined, np.cumsum(counts[:-1]))
        parts[self.rank][...] = own
        for rank, part in enumerate(parts):
            self.wait(start_broadcast(self.communicator, part, rank))
        return joined

    # --- ending ---

    def guard_exits(self) -> None:
        """Left alone, a rank that raised would wait in MPI_Finalize, and the others for it."""
        report = sys.excepthook

        def report_and_abort(kind: type[BaseException], error: BaseException, trace: Any) -> None:
            try:
                report(kind, error, trace)
            finally:
                if self.is_running():
                    self._abort(f"{kind.__name__}: {error}")

        sys.excepthook = report_and_abort
        atexit.register(self._leave)

    def is_running(self) -> bool:
        """False in a forked child, and once MPI has ended."""
        return self._process == os.getpid() and not self.mpi.Is_finalized()

    def _leave(self) -> None:
        if self.is_running():
            try:
                self.meet(_ENDING)
                for close in self.closers:
                    close()
            except (MXNetError, KeyboardInterrupt) as error:
                self._abort(str(error) or "interrupted")

    def _abort(self, reason: str) -> None:
        place = f"rank {self.rank} of {self.size}, on {self.mpi.Get_processor_name()},"
        say_last(f"{place} ends the job: {reason}")
        time.sleep(0.2)  # the launcher drops output that it has not yet passed on
        self.mpi.COMM_WORLD.Abort(1)
        os._exit(1)  # under srun, that only asks for the end


def _digest(*parts: Hashable) -> int:
    """Python's own hash differs between processes."""
    return _digests.get(parts) or _digests.put(parts, zlib.crc32(repr(parts).encode()))


_world: World | None = None


def has_peers() -> bool:
    """Whether this process has joined a job of several ranks."""
    return _world is not None and _world.size > 1


def join() -> World:
    """The job. The first call starts MPI, and waits for the other ranks to make theirs."""
    global _world
    if _world is None:
        _world = World(start_mpi())
        if _world.size > 1:
            _world.guard_exits()
            clear_caches()  # SyncBatchNorm may have been compiled for one process
    return _world
