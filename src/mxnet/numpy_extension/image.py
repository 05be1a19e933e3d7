"""Operators on images, and everything in `mx.image`: `mx.npx.image`."""

from typing import Any

import mxnet
from mxnet._numpy.operators import make_function
from mxnet._operators.namespaces import publish

_find_operator, _operators = publish(globals(), "image", make_function)


def __getattr__(name: str) -> Any:
    if name.startswith("__") or name in _operators() or not hasattr(mxnet.image, name):
        return _find_operator(name)
    return getattr(mxnet.image, name)


def __dir__() -> list[str]:
    return sorted({*_operators(), *dir(mxnet.image)})
