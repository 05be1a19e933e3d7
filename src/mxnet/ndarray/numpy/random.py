"""Random sampling: `mx.nd.np.random`."""

from mxnet._numpy.namespaces import publish

__getattr__, __dir__ = publish(globals(), "random")
