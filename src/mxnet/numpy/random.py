"""Random sampling: `mx.np.random`."""

from typing import TYPE_CHECKING

from mxnet._numpy.namespaces import publish

if TYPE_CHECKING:
    from mxnet._stubs.np_random import *  # noqa: F403
else:
    __getattr__, __dir__ = publish(globals(), "random")
