"""Linear algebra on matrices and stacks of them."""

from mxnet._operators.namespaces import publish
from mxnet.ndarray.generated import make_function

__getattr__, __dir__ = publish(globals(), "linalg", make_function)
