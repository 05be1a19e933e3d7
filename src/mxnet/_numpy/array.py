"""The class `mx.np.ndarray`."""

from typing import Any

import numpy as np

from mxnet._numpy.methods import SharedMethods, add_methods
from mxnet.context import Context, cpu
from mxnet.ndarray.conversion import tensor_from
from mxnet.ndarray.dense import NDArray
from mxnet.ndarray.wrapping import NUMPY, array_classes, placement_for, wrapper_for
from remx.core.dtypes import as_dtype, float32
from remx.ops.primitives import Cast
from remx.runtime.eager import invoke


class ndarray(SharedMethods, NDArray):  # type: ignore[misc]
    """An array that behaves like NumPy's, and can be differentiated. Make one with `np.array`."""

    __slots__ = ()
    __module__ = "mxnet.numpy"

    def __init__(self, handle: Any, writable: bool = True) -> None:
        super().__init__(handle, writable)
        self._placement = placement_for(cpu(), numpy=True)

    @property
    def dtype(self) -> Any:
        """The elements' NumPy dtype."""
        return self.tensor.type.dtype

    def item(self, *args: Any) -> Any:
        """An element as a Python number: the only one, or the one at a flat or full index."""
        return self.asnumpy().item(*args)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.asnumpy().tolist()

    def as_np_ndarray(self) -> "ndarray":
        """The array itself."""
        return self

    def as_nd_ndarray(self) -> NDArray:
        """A classic NDArray on the same memory, and at the same place in a recorded graph."""
        return wrapper_for(self.ctx)(self.tensor, self.tape_entry)


def array(object: Any, dtype: Any = None, ctx: Context | None = None) -> ndarray:
    """A copy of the data. The dtype defaults to an `mx.np` array's own, and otherwise to float32."""
    wrap = wrapper_for(ctx, numpy=True)
    if isinstance(object, NDArray):
        cast = Cast(dtype=as_dtype(object.dtype if dtype is None else dtype))
        return invoke(cast, [object], wrap)[0]
    if dtype is None:
        dtype = np.bool_ if getattr(object, "dtype", None) == np.bool_ else float32
    return wrap(tensor_from(object, as_dtype(dtype)), None)


array_classes[NUMPY] = ndarray
add_methods(ndarray, mutable=True)
