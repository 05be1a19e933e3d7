"""Sums and broadcasts of dense and sparse values of any dtype. The ranks must have met."""

import numpy as np

from remx.cluster.world import World
from remx.core.dtypes import DType, float32
from remx.core.memory import row_major_copy
from remx.core.sparse import Compressed, Stored


def summing_dtype(dtype: DType) -> DType:
    """MPI cannot add 16-bit floats, which would also round at every rank."""
    return dtype if dtype.kind in "iu" or dtype.itemsize >= 4 else float32


def sum_over_ranks(world: World, own: Stored) -> Stored:
    """A new value. Of a sparse one, only the rows that some rank stores are sent."""
    if isinstance(own, Compressed):
        keys = np.unique(world.concatenate(own.keys()))
        return own.with_keys(keys, _dense_sum(world, own.at(keys)))
    return _dense_sum(world, own)


def _dense_sum(world: World, own: np.ndarray) -> np.ndarray:
    terms = row_major_copy(own, summing_dtype(own.dtype))
    return world.add_up(terms).astype(own.dtype, copy=False)


def value_of_first_rank(world: World, own: Stored) -> Stored:
    """A new value."""
    if isinstance(own, Compressed):
        keys = world.concatenate(own.keys()[: None if world.rank == 0 else 0])
        return own.with_keys(keys, world.broadcast(row_major_copy(own.at(keys))))
    return world.broadcast(row_major_copy(own))
