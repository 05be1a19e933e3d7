"""Random sampling beyond NumPy's: `mx.npx.random`."""

from typing import TYPE_CHECKING, Any

import mxnet.random
from mxnet._numpy.namespaces import publish

__all__ = ["seed"]


def seed(seed: int, ctx: Any = "all") -> None:
    """Make the random numbers that follow reproducible; the same as `mx.random.seed`."""
    mxnet.random.seed(seed, ctx)


if TYPE_CHECKING:
    import mxnet._stubs.npx_random as _stub
    from mxnet._stubs.npx_random import *  # noqa: F403

    __all__ += _stub.__all__
else:
    __getattr__, __dir__ = publish(globals(), "extension_random")
