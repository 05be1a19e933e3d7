"""Linear algebra: `mx.np.linalg`."""

from typing import TYPE_CHECKING

from mxnet._numpy.namespaces import publish
from mxnet.numpy import fallback_linalg

if TYPE_CHECKING:
    from mxnet._stubs.np_linalg import *  # noqa: F403
else:
    __getattr__, __dir__ = publish(globals(), "linalg", otherwise=fallback_linalg)
