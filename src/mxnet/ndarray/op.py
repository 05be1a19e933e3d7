"""The operators, as functions of NDArrays. `mx.nd` has them all too."""

from mxnet._operators.namespaces import publish
from mxnet.ndarray.generated import make_function

__getattr__, __dir__ = publish(globals(), "op", make_function)
