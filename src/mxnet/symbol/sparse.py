"""The operators that take sparse arrays, for symbols."""

from mxnet._operators.namespaces import publish
from mxnet.symbol.register import make_function

__getattr__, __dir__ = publish(globals(), "sparse", make_function)
