"""Frees a resource when its owner dies, without swallowing Ctrl-C."""

import operator
from collections.abc import Callable
from typing import Any


class Owner:
    """Calls `release` as it dies.

    A KeyboardInterrupt that arrives while a finalizer runs Python is printed and lost. So `release`
    must be a `functools.partial` of something written in C, and is itself the finalizer.
    """

    release: Callable[[], object] = object
    __del__: Any = property(operator.attrgetter("release"))
