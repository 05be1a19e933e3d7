"""Mixed precision is not there yet. Libraries import it unasked, so only using it is an error."""

from typing import NoReturn

# GluonCV's trainers look at this to see whether mixed precision is on.
_amp_initialized = False


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"remx does not have mixed precision yet, and so no amp.{name}")
