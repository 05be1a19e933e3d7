"""Linear algebra on matrices and stacks of them."""

from typing import TYPE_CHECKING

from mxnet._operators.namespaces import publish
from mxnet.ndarray.generated import make_function

if TYPE_CHECKING:
    from mxnet._stubs.nd_linalg import *  # noqa: F403
else:
    __getattr__, __dir__ = publish(globals(), "linalg", make_function)
