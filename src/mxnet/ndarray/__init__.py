"""Arrays, and operators that run at the call: `mx.nd`."""

# ruff: noqa: F401

from typing import TYPE_CHECKING, Any

from mxnet._operators.namespaces import operator_named
from mxnet._submodules import NUMPY_MODULES, public_names, submodule

# The class comes first: the operators' modules make functions for it.
from mxnet.ndarray.dense import NDArray

# isort: split
from mxnet.ndarray import ndarray, op, sparse, utils
from mxnet.ndarray.cached import CachedOp
from mxnet.ndarray.ndarray import *  # noqa: F403
from mxnet.ndarray.ndarray import _DTYPE_MX_TO_NP, _DTYPE_NP_TO_MX, _GRAD_REQ_MAP
from mxnet.ndarray.utils import array, empty, load, load_frombuffer, save, zeros

_LOADED_ON_USE = ("_internal", "contrib", "image", "linalg", "random")
_OWN = ["CachedOp", "contrib", "image", "linalg", "random", "sparse"]
_OWN += public_names(ndarray) + utils.__all__


def _find(name: str) -> Any:
    if name == "__all__":
        return sorted({*_OWN, *op.__all__})
    if name in _LOADED_ON_USE or name in NUMPY_MODULES:
        return globals().setdefault(name, submodule(__name__, name))
    if name != "Custom" and not operator_named("op", name):
        raise AttributeError(f"remx does not have {__name__}.{name}")
    return globals().setdefault(name, getattr(op, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_LOADED_ON_USE, *op.__all__})


if TYPE_CHECKING:
    import mxnet._stubs.nd as _stub
    from mxnet._stubs.nd import *  # noqa: F403
    from mxnet.ndarray import _internal, contrib, image, linalg, random

    # Checkers take a plain import for private, unless it is listed.
    __all__ = ["CachedOp", "NDArray", "array", "empty", "load", "load_frombuffer", "save", "zeros"]
    __all__ += _stub.__all__
else:
    __getattr__ = _find
