"""The linear algebra operators, for symbols."""

from mxnet._operators.namespaces import publish
from mxnet.symbol.register import make_function

__getattr__, __dir__ = publish(globals(), "linalg", make_function)
