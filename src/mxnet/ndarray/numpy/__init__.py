"""`F.np` in a block that runs on arrays."""

from mxnet._numpy.namespaces import publish
from mxnet.ndarray.numpy import _internal, linalg, random

__all__ = ["_internal", "linalg", "random"]
__getattr__, __dir__ = publish(globals(), "functions")
