"""From indices to a batch of arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.gluon.data.dataset import ArrayDataset, SimpleDataset, _DownloadedDataset, _Selection
from mxnet.ndarray import NDArray
from mxnet.ndarray.wrapping import wrapper_for
from mxnet.util import is_np_array, is_np_shape, np_array, np_shape
from remx.core.dtypes import as_dtype
from remx.core.tensor import Tensor
from remx.runtime.array import read
from remx.runtime.state import state

Batchify = Callable[[list[Any]], Any]


def adopt(values: np.ndarray, ctx: Any = None, numpy: bool = False) -> NDArray:
    """An array that takes over `values`, which nobody else may hold."""
    if values.dtype.kind in "OSU":
        raise TypeError(f"samples of dtype {values.dtype} need a batchify_fn of their own")
    owned = np.require(values, as_dtype(values.dtype.newbyteorder("=")), ["C", "W"])
    return wrapper_for(ctx, numpy or is_np_array())(Tensor.adopt(owned), None)


def _adopt_like(values: np.ndarray, source: Any) -> NDArray:
    if isinstance(source, NDArray):
        return adopt(values, source.context, source._placement.numpy)
    return adopt(values)


def is_dense(value: Any) -> bool:
    return isinstance(value, NDArray) and isinstance(value.tensor, Tensor)


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Samples stacked along a new first axis, in their own dtype; tuples give a list by field."""
    first = data[0]
    if isinstance(first, tuple):
        return [default_batchify_fn(field) for field in zip(*data, strict=True)]
    if isinstance(first, NDArray) and (state.recording or not all(map(is_dense, data))):
        return ndarray.stack(*data)
    rows = [read(row.tensor) for row in data] if isinstance(first, NDArray) else data
    try:
        stacked = np.array(rows)
    except ValueError:
        stacked = None
    if stacked is None or stacked.dtype == object:
        shapes = sorted({np.shape(row) for row in rows})
        raise ValueError(
            f"cannot stack samples of {type(first).__name__} with the shapes {shapes}; "
            "transform them to arrays of one shape, or give a batchify_fn"
        )
    return _adopt_like(stacked, first)


def default_mp_batchify_fn(data: Sequence[Any]) -> Any:
    """The same as `default_batchify_fn`: batches leave a worker without shared memory."""
    return default_batchify_fn(data)


def _columns(dataset: Any) -> list[Any]:
    """The arrays whose rows are the fields of the samples, if it is known that they are."""
    lookup = type(dataset).__getitem__
    if lookup is ArrayDataset.__getitem__:
        return dataset._data
    if lookup is SimpleDataset.__getitem__:
        return [dataset._data]
    if lookup is _DownloadedDataset.__getitem__ and dataset._transform is None:
        return [dataset._data, dataset._label]
    return [dataset] if type(dataset) in (np.ndarray, NDArray) else []


def _can_gather(column: Any) -> bool:
    if is_dense(column):
        # An element of a classic vector has an axis of its own.
        return column.ndim + column._placement.numpy > 1 and not state.recording
    return type(column) in (np.ndarray, np.memmap) and column.dtype.kind in "biuf"


def _gather(column: Any, rows: np.ndarray) -> NDArray:
    values = read(column.tensor) if isinstance(column, NDArray) else np.asarray(column)
    return _adopt_like(values[rows], column)


def loader_of(dataset: Any, batchify_fn: Batchify) -> Callable[[Sequence[Any]], Any]:
    """`load_batch` for a worker, which gets this thread's choice of NumPy's rules with it."""
    return partial(_load_under, is_np_shape(), is_np_array(), dataset, batchify_fn)


def _load_under(shapes: bool, arrays: bool, *arguments: Any) -> Any:
    with np_shape(shapes), np_array(arrays):
        return load_batch(*arguments)


def load_batch(dataset: Any, batchify_fn: Batchify, indices: Sequence[Any]) -> Any:
    """`batchify_fn` of the samples; rows of arrays are gathered without visiting each."""
    while type(dataset) is _Selection:
        dataset, indices = dataset._dataset, [dataset._indices[index] for index in indices]
    columns = (
        _columns(dataset) if batchify_fn in (default_batchify_fn, default_mp_batchify_fn) else []
    )
    if (
        columns
        and all(map(_can_gather, columns))
        and all(isinstance(index, int | np.integer) for index in indices)
    ):
        rows = np.array(indices, np.intp)
        fields = [_gather(column, rows) for column in columns]
        return fields if len(fields) > 1 else fields[0]
    return batchify_fn([dataset[index] for index in indices])
