"""Linear algebra: `mx.np.linalg`."""

from mxnet._numpy.namespaces import publish
from mxnet.numpy import fallback_linalg

__getattr__, __dir__ = publish(globals(), "linalg", otherwise=fallback_linalg)
