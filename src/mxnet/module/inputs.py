"""Describes a module's inputs, and shares batches out between its contexts."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from mxnet import ndarray as nd
from mxnet.io import DataDesc
from mxnet.ndarray import NDArray


def described(shapes: Iterable[Any] | None) -> list[DataDesc]:
    """DataDescs, from those or from `(name, shape)` pairs."""
    descs = []
    for item in shapes or ():
        try:
            desc = item if isinstance(item, DataDesc) else DataDesc(*item)
            if not isinstance(desc.name, str) or isinstance(desc.shape, NDArray):
                raise TypeError
            descs.append(with_shape(desc, tuple(map(operator.index, desc.shape))))
        except TypeError:
            raise TypeError(
                f"an input is described by a name and a tuple of integers, not {item!r}"
            ) from None
    return descs


def with_shape(desc: DataDesc, shape: tuple[int, ...]) -> DataDesc:
    return DataDesc(desc.name, shape, desc.dtype, desc.layout)


def batch_axis(desc: DataDesc) -> int:
    """-1 for an input that every context gets whole."""
    axis = DataDesc.get_batch_axis(desc.layout)
    return axis if axis < len(desc.shape) else -1


def is_label(name: str) -> bool:
    """Loss heads name their labels thus; one that a module is not told of passes for a parameter."""
    return name.endswith("label")


def resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return shape if axis < 0 else (*shape[:axis], size, *shape[axis + 1 :])


def shares(size: int, workload: Sequence[float]) -> list[slice]:
    """A run of the batch for each context, in proportion to its load. The last takes what is left."""
    bounds = [0]
    for load in workload[:-1]:
        bounds.append(bounds[-1] + round(size * load / sum(workload)))
    runs = list(map(slice, bounds, [*bounds[1:], size]))
    if len(runs) > 1 and any(run.start >= run.stop for run in runs):
        raise ValueError(f"a batch of {size} is too small for contexts with the loads {workload}")
    return runs


def scattered(array: Any, axis: int, runs: Sequence[slice]) -> list[Any]:
    """Each context's part of an array. A list is taken to hold those already."""
    if isinstance(array, list | tuple):
        if len(array) != len(runs):
            raise ValueError(f"there are {len(runs)} contexts, but an input has {len(array)} parts")
        return list(array)
    if axis < 0 or len(runs) == 1:
        return [array] * len(runs)
    if array.shape[axis] != runs[-1].stop:
        raise ValueError(f"an array of {array.shape} is not a batch of {runs[-1].stop}")
    return [array[(*[slice(None)] * axis, run) if axis else run] for run in runs]


def gathered(parts: Sequence[NDArray], axis: int) -> NDArray:
    """The reverse of `scattered`, on the first part's context."""
    if axis < 0 or len(parts) == 1:
        return parts[0]
    return nd.concat(*(part.as_in_context(parts[0].context) for part in parts), dim=axis)


def whole_shape(array: Any, axis: int) -> tuple[int, ...]:
    """The shape of an array, or of a list of parts once they are gathered."""
    if not isinstance(array, list | tuple):
        return array.shape
    return resized(array[0].shape, axis, sum(part.shape[axis] for part in array))


def arrays_of(batch: Any, field: str) -> list[Any]:
    """A batch's `data` or `label`. From a list with a batch for each context, lists of parts."""
    if isinstance(batch, list):
        return [list(parts) for parts in zip(*(arrays_of(each, field) for each in batch))]
    return list(getattr(batch, field, None) or ())


def like(descs: Sequence[DataDesc], arrays: Sequence[Any]) -> list[DataDesc]:
    """The descriptions, with the shapes of these arrays."""
    return [with_shape(d, whole_shape(x, batch_axis(d))) for d, x in zip(descs, arrays)]
