"""Where MXNet defines the array class and its functions; programs import them from here too."""

from mxnet._numpy.array import array, ndarray
from mxnet._numpy.namespaces import publish
from mxnet.numpy import fallback

__all__ = ["array", "ndarray"]
__getattr__, __dir__ = publish(globals(), "functions", otherwise=fallback)
