"""Pauses Python's cycle collector while large graphs are made, and while modules load."""

import contextlib
import gc
import os
from collections.abc import Iterator

_is_paused = False


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Passes make many objects and few cycles, so it would only walk them again and again."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        _is_paused = False
        gc.enable()


@contextlib.contextmanager
def loading_modules() -> Iterator[None]:
    """What modules define lives to the end, so it goes straight to the oldest generation."""
    is_outermost = gc.isenabled()
    with collector_paused():
        yield
        if is_outermost and not gc.get_freeze_count():  # what the program froze must stay so
            gc.freeze()
            gc.unfreeze()


def _resume_child() -> None:
    # The thread that would have ended the pause may be another one, which the child lacks.
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_child)
