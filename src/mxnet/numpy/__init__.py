"""NumPy's interface on arrays that can be differentiated and compiled: `mx.np`."""

from typing import TYPE_CHECKING

from mxnet._numpy.array import array, ndarray
from mxnet._numpy.namespaces import publish
from mxnet.numpy import fallback, fallback_linalg, io, linalg, multiarray, random, utils
from mxnet.numpy.io import *  # noqa: F403
from mxnet.numpy.utils import *  # noqa: F403

__all__ = ["array", "fallback", "fallback_linalg", "linalg", "multiarray", "ndarray", "random"]
__all__ += io.__all__ + utils.__all__
if TYPE_CHECKING:
    import mxnet._stubs.np as _stub
    from mxnet._stubs.np import *  # noqa: F403

    __all__ += _stub.__all__
else:
    __getattr__, __dir__ = publish(globals(), "functions", otherwise=fallback)
