"""Operators on images."""

from mxnet._operators.namespaces import publish
from mxnet.ndarray.generated import make_function

__getattr__, __dir__ = publish(globals(), "image", make_function)
