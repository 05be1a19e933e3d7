"""Warnings about mistakes that MXNet passes over, and that programs may repeat in every step."""

import sys
import warnings
from types import FrameType

from remx.core.cache import LRU

_given: LRU[bool] = LRU(1024)


def warn_once(message: str) -> None:
    """Warns at the line of the user's program, unless this process has said it before.

    Python's own record of warnings does not do: any `catch_warnings` empties it.
    """
    if _given.get(message):
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("remx", "mxnet"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
    _given.put(message, True)
