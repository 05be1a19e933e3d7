"""Iterators that feed batches to modules."""

from typing import Any

from mxnet.io.io import *  # noqa: F403
from mxnet.io.io import __all__ as __all__


def __getattr__(name: str) -> Any:
    raise AttributeError(f"remx does not have mxnet.io.{name}")
