"""Graphs of operators, which are built first and given their data later: `mx.sym`."""

from typing import TYPE_CHECKING, Any

from mxnet._operators.namespaces import publish
from mxnet._submodules import NUMPY_MODULES, public_names, submodule
from mxnet.symbol import numpy_symbol, op, symbol  # noqa: F401
from mxnet.symbol.core import make_function
from mxnet.symbol.op import Custom
from mxnet.symbol.symbol import *  # noqa: F403

_LOADED_ON_USE = ("_internal", "contrib", "image", "linalg", "random", "register", "sparse")
__all__ = ["Custom", "_internal", "contrib", "image", "linalg", "op", "random", "sparse"]
__all__ += public_names(symbol)
_find_operator, _names = publish(globals(), "op", make_function)


def _find(name: str) -> Any:
    if name in _LOADED_ON_USE or name in NUMPY_MODULES:
        return globals().setdefault(name, submodule(__name__, name))
    return _find_operator(name)


def __dir__() -> list[str]:
    return sorted({*_names(), *_LOADED_ON_USE})


if TYPE_CHECKING:
    import mxnet._stubs.sym as _stub
    from mxnet._stubs.sym import *  # noqa: F403
    from mxnet.symbol import _internal, contrib, image, linalg, random, register, sparse  # noqa: F401

    __all__ += _stub.__all__
else:
    __getattr__ = _find
