"""Values that rank 0 sends unasked, and that another rank waits for only if it needs them.

Unlike a collective call, this lets any rank act alone. Rank 0 never waits, and another rank waits no
longer than until rank 0 comes to its next meeting.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from remx.cluster.messages import start_broadcast
from remx.cluster.progress import Progress


class Handouts:
    """A series of broadcasts: for each value, two lengths and then its label and its bytes.

    Lengths of zero say that rank 0 has come to a meeting.
    """

    def __init__(
        self, communicator: Any, progress: Progress, wait: Callable[[list[Any]], None]
    ) -> None:
        self._communicator, self._progress, self._wait = communicator, progress, wait
        self._sending: list[Any] = []
        self._received: dict[str, np.ndarray] = {}
        self._is_over = False

    def offer(self, label: str, values: np.ndarray) -> None:
        """On rank 0. The caller gives up the array, which is row-major."""
        parts = np.frombuffer(label.encode(), np.uint8).copy(), values.reshape(-1).view(np.uint8)
        for message in (np.array([part.size for part in parts], np.int64), *parts):
            for request in start_broadcast(self._communicator, message):
                self._sending.append(request)
                self._progress.in_background(request)

    def take(self, label: str) -> np.ndarray | None:
        """On the other ranks: the value's bytes, or None if rank 0 has not offered it."""
        while label not in self._received and not self._is_over:
            self._receive()
        return self._received.pop(label, None)

    def discard(self, prefix: str) -> None:
        self._received = {k: x for k, x in self._received.items() if not k.startswith(prefix)}

    def catch_up(self) -> None:
        """A collective call, which begins every meeting."""
        if self._communicator.rank == 0:
            self._wait([*self._sending, self._communicator.Ibcast(np.zeros(2, np.int64))])
            self._sending.clear()
            return
        while not self._is_over:
            self._receive()
        self._is_over = False

    def _receive(self) -> None:
        sizes = self._next(16).view(np.int64)
        self._is_over = not sizes.any()
        if not self._is_over:
            label, values = map(self._next, sizes)
            self._received[label.tobytes().decode()] = values

    def _next(self, size: int) -> np.ndarray:
        message = np.empty(size, np.uint8)
        self._wait(start_broadcast(self._communicator, message))
        return message
