"""Cuts arrays into messages whose lengths fit the 32-bit counts of MPI before version 4."""

from typing import Any

import numpy as np

_MOST_BYTES = 1 << 30


def pieces(values: np.ndarray) -> list[np.ndarray]:
    """Views of a row-major array. There is at least one."""
    flat, step = values.reshape(-1), _MOST_BYTES // values.itemsize
    return [flat[start : start + step] for start in range(0, max(flat.size, 1), step)]


def start_broadcast(communicator: Any, values: np.ndarray, root: int = 0) -> list[Any]:
    """Returns the requests to wait for."""
    return [communicator.Ibcast(x, root) for x in pieces(values.reshape(-1).view(np.uint8))]
