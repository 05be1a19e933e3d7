"""Operators that MXNet keeps apart from its stable ones."""

import math
from typing import TYPE_CHECKING

from mxnet._operators.namespaces import publish
from mxnet._operators.probing import complete_when_probed
from mxnet._submodules import include_topics
from mxnet.ndarray.dense import NDArray
from mxnet.ndarray.generated import make_function

__all__ = ["isfinite", "isinf", "isnan"]


def isnan(data: NDArray) -> NDArray:
    """1 where an element is NaN, otherwise 0."""
    return 1 - (data == data)


def isinf(data: NDArray) -> NDArray:
    """1 where an element is infinite, of either sign, otherwise 0."""
    return abs(data) == math.inf


def isfinite(data: NDArray) -> NDArray:
    """1 where an element is neither infinite nor NaN, otherwise 0."""
    return abs(data) < math.inf


include_topics(globals())
if TYPE_CHECKING:
    import mxnet._stubs.nd_contrib as _stub
    from mxnet._stubs.nd_contrib import *  # noqa: F403

    __all__ += _stub.__all__
else:
    __getattr__, __dir__ = publish(globals(), "contrib", make_function)
complete_when_probed(__name__)
