"""The operators whose names start with an underscore."""

from mxnet._operators.namespaces import publish
from mxnet.ndarray.generated import make_function

__getattr__, __dir__ = publish(globals(), "_internal", make_function)
