"""Random sampling beyond NumPy's: `mx.npx.random`."""

from mxnet._numpy.namespaces import publish

__getattr__, __dir__ = publish(globals(), "extension_random")
