"""Linear algebra: `mx.sym.np.linalg`."""

from mxnet._numpy.namespaces import publish

__getattr__, __dir__ = publish(globals(), "linalg", symbolic=True)
