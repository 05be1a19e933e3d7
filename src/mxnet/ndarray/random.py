"""Random arrays. `mx.random.seed` makes them repeatable."""

from typing import TYPE_CHECKING

from mxnet._operators.namespaces import publish
from mxnet._operators.sampling import Sampling
from mxnet.ndarray import _internal
from mxnet.ndarray.dense import NDArray
from mxnet.ndarray.generated import make_function

_front_ends = Sampling(_internal, NDArray).functions()
globals().update(_front_ends)
__all__ = list(_front_ends)
if TYPE_CHECKING:
    import mxnet._stubs.nd_random as _stub
    from mxnet._stubs.nd_random import *  # noqa: F403

    __all__ += _stub.__all__
else:
    __getattr__, __dir__ = publish(globals(), "random", make_function)
