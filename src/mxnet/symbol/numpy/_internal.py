"""The operators behind `F.np`, under their own names."""

from mxnet._numpy.operators import publish_internal

__getattr__, __dir__ = publish_internal(globals(), symbolic=True)
