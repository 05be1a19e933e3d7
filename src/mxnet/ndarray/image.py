"""Operators on images."""

from typing import TYPE_CHECKING

from mxnet._operators.namespaces import publish
from mxnet.ndarray.generated import make_function

if TYPE_CHECKING:
    from mxnet._stubs.nd_image import *  # noqa: F403
else:
    __getattr__, __dir__ = publish(globals(), "image", make_function)
