"""Operators that NumPy lacks: `mx.sym.npx`."""

from mxnet._numpy.namespaces import publish
from mxnet.symbol.numpy_extension import image, random

__all__ = ["image", "random"]
__getattr__, __dir__ = publish(globals(), "extension", symbolic=True)
