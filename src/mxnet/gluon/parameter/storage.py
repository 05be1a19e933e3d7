"""The storage types of parameters and their gradients."""

from typing import Any

from mxnet import ndarray
from mxnet.context import Context
from mxnet.ndarray import NDArray
from remx.core.types import CSR, DENSE, ROW_SPARSE, Shape
from remx.runtime.array import modify


def check_stype(name: str, option: str, stype: str) -> None:
    if stype not in (DENSE, ROW_SPARSE, CSR):
        raise AssertionError(f"Parameter {name!r}: {option}={stype!r} is not a storage type")


def zeros(stype: str, shape: Shape, ctx: Context, dtype: Any, numpy: bool = False) -> NDArray:
    """With `numpy`, a dense array is one of `mx.np`."""
    array = ndarray.sparse.zeros(stype, shape, ctx=ctx, dtype=dtype)
    return array.as_np_ndarray() if numpy and stype == DENSE else array


def clear(gradient: Any) -> None:
    """Write zeros, whether or not autograd is recording."""
    if gradient.stype == DENSE:
        modify(gradient.tensor, lambda elements: elements.fill(0))
    else:
        gradient.tensor = zeros(
            gradient.stype, gradient.shape, gradient.context, gradient.dtype
        ).tensor
