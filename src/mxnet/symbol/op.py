"""The operators, for symbols."""

from mxnet._operators.custom import on_symbols as Custom
from mxnet._operators.namespaces import publish
from mxnet.symbol.register import make_function

__all__ = ["Custom"]
__getattr__, __dir__ = publish(globals(), "op", make_function)
