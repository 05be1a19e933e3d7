"""Seeding, and the functions of `mx.nd.random`."""

from typing import TYPE_CHECKING, Any

from mxnet.base import integer_types
from mxnet.context import Context
from mxnet.ndarray import random as _arrays
from mxnet.ndarray.wrapping import placement_for
from remx.core.errors import MXNetValueError
from remx.runtime.seeds import seeds

globals().update(_arrays._front_ends)


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Make all later random arrays, dropout masks and initial weights repeatable.

    Every context draws from one stream. NumPy's and Python's generators are separate.
    """
    if not isinstance(seed_state, integer_types):
        raise MXNetValueError(f"the seed must be an integer, not {seed_state!r}")
    if ctx != "all":
        placement_for(ctx)  # refuses a missing GPU
    seeds.reset(int(seed_state))


def _find(name: str) -> Any:
    raise AttributeError(f"remx does not have {__name__}.{name}")


if TYPE_CHECKING:
    from mxnet._stubs.random import *  # noqa: F403
else:
    __getattr__ = _find
