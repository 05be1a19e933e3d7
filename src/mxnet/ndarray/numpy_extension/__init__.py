"""Operators that NumPy lacks: `mx.nd.npx`."""

from mxnet._numpy.namespaces import publish
from mxnet.ndarray.numpy_extension import image, random

__all__ = ["image", "random"]
__getattr__, __dir__ = publish(globals(), "extension")
