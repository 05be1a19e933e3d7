"""The backends that have registered, each of which is loaded when it is first wanted."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

from remx.backends.interface import Backend
from remx.core import forking
from remx.core.cache import cached_property, clear_caches
from remx.core.collector import loading_modules
from remx.core.settings import settings


class UnavailableError(Exception):
    """A backend cannot be loaded. The message tells users how to get it."""


@dataclass
class Registration:
    # As its kernels' names begin, and as users are shown it.
    name: str
    title: str
    # Lower ranks are asked first.
    rank: int
    load: Callable[[], Backend]
    # The variable that has switched it off, or nothing.
    switched_off_by: Callable[[], str] = lambda: ""
    # Its key and its heading in the report of `remx doctor`, if not its name and its title.
    listed_as: tuple[str, str] | None = None
    # What its lines begin with under MKLDNN_VERBOSE, if programs look for a prefix of its own.
    log_prefix: str | None = None

    @cached_property
    def _loaded(self) -> Backend | str:
        try:
            # A child would wait forever for a module that another thread was importing.
            with forking.loading, loading_modules():
                return self.load()
        except UnavailableError as error:
            # Only the first choice is missed: it takes nearly every step.
            if self is next(entry for entry in registered if not entry.switched_off_by()):
                warnings.warn(str(error), stacklevel=2)
            return str(error)

    @property
    def is_loaded(self) -> bool:
        return "_loaded" in vars(self)

    def backend(self) -> Backend | None:
        """None if it is switched off or unavailable."""
        if not settings.accelerate or self.switched_off_by() or isinstance(self._loaded, str):
            return None
        return self._loaded

    def describe(self) -> str:
        """What is in use, or else why it is not."""
        if cause := self.switched_off_by() if settings.accelerate else "MXNET_MKLDNN_ENABLED":
            return f"Unset {cause}, which switches it off."
        return self._loaded if isinstance(self._loaded, str) else self._loaded.describe()


registered: list[Registration] = []


def register(registration: Registration) -> None:
    registered[:] = sorted([*registered, registration], key=lambda r: r.rank)
    clear_caches()


def unregister(registration: Registration) -> None:
    registered.remove(registration)
    clear_caches()
