"""Random sampling beyond NumPy's: `mx.nd.npx.random`."""

from mxnet._numpy.namespaces import publish

__getattr__, __dir__ = publish(globals(), "extension_random")
