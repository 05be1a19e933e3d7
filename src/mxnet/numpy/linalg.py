"""Linear algebra: `mx.np.linalg`."""

from mxnet._numpy.namespaces import publish

__getattr__, __dir__ = publish(globals(), "linalg")
