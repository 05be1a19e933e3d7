"""Operators that NumPy lacks: `mx.npx`."""

from mxnet._numpy.namespaces import publish
from mxnet.numpy_extension import random

__all__ = ["random"]
__getattr__, __dir__ = publish(globals(), "extension")
