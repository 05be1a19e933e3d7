"""Functions of arrays that are not operators themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.ndarray import _internal, op
from mxnet.ndarray.dense import NDArray
from remx.core.errors import MXNetValueError
from remx.graph.attributes import parser_for
from remx.runtime.engine import engine


def waitall() -> None:
    """Wait for all queued work, and raise the first failure that has not been seen."""
    engine.wait_for_all()


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """The arrays joined along `axis`. Without `always_copy`, a single one is returned itself."""
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return op.concat(*arrays, dim=axis)


def moveaxis(tensor: NDArray, source: Any, destination: Any) -> NDArray:
    """A copy with the axes `source` at the positions `destination`, and the others in order."""
    # Each axis of the probe has its own number as its stride, so NumPy moves the numbers.
    probe: Any = np.ndarray(
        (1,) * tensor.ndim, np.uint8, bytearray(1), 0, tuple(range(tensor.ndim))
    )
    try:
        order = np.moveaxis(probe, source, destination).strides
    except ValueError as error:
        raise MXNetValueError(f"moveaxis on an array of shape {tensor.shape}: {error}") from None
    return op.transpose(tensor, axes=order)


def split_v2(
    ary: NDArray, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False
) -> Any:
    """The parts along `axis`: that many equal ones, or those between the given positions."""
    return ary.split_v2(indices_or_sections, axis, squeeze_axis)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill each row of the matrix `out` with zeros, and a 1 in the column that `indices` gives."""
    return op.one_hot(indices, depth=out.shape[-1], dtype=out.dtype, out=out)


def histogram(
    a: NDArray, bins: int | NDArray = 10, range: tuple[float, float] | None = None
) -> Sequence[NDArray]:
    """The counts and the edges of `bins`: their edges, or how many equal ones span `range`.

    Without a range they span the data, and both results are float32, as in MXNet.
    """
    if isinstance(bins, NDArray):
        return _internal._histogram(a, bins)
    if range is not None:
        return _internal._histogram(a, bin_cnt=bins, range=range)
    span = (a.min().asscalar(), a.max().asscalar()) if a.size else (0, 1)
    results = _internal._histogram(a.astype("float64"), bin_cnt=bins, range=span)
    return tuple(x.astype("float32") for x in results)


def _check_finite(check: Any, arrays: Any, init_output: Any, out: Any, **kwargs: Any) -> NDArray:
    """An operator cannot read `out`, so an earlier verdict in it is kept from here."""
    if out is None or parser_for(bool)[0](init_output):
        return check(*arrays, init_output=init_output, out=out, **kwargs)
    return op.elemwise_mul(out, check(*arrays, **kwargs), out=out)


def all_finite(
    data: NDArray, init_output: bool = True, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """1 if no element is NaN or infinite, otherwise 0. Without `init_output`, a 0 in `out` stays."""
    return _check_finite(op.all_finite, [data], init_output, out)


def multi_all_finite(
    *data: NDArray, init_output: bool = True, out: NDArray | None = None, **kwargs: Any
) -> NDArray:
    """The same as all_finite, for any number of arrays."""
    return _check_finite(op.multi_all_finite, data, init_output, out, **kwargs)
