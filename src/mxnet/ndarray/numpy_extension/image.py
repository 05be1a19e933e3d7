"""Operators on images: `F.npx.image`."""

from mxnet._numpy.operators import make_function
from mxnet._operators.namespaces import publish

__getattr__, __dir__ = publish(globals(), "image", make_function)
