"""Many arrays, summed over the ranks in a few large messages."""

import weakref
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from remx.cluster.values import summing_dtype
from remx.cluster.world import World
from remx.core.dtypes import DType
from remx.core.memory import ALIGNMENT, empty
from remx.core.types import TensorType

# Large enough that latency does not count, and small enough that the last one is soon done.
BUCKET_BYTES = 4 << 20


class Buckets:
    """In a round, each rank sends every bucket once and in order, but at moments of its choosing.

    They travel on a communicator of their own, so a rank that sends early disturbs nothing else.
    """

    def __init__(self, world: World, types: Mapping[Hashable, TensorType], owner: object) -> None:
        """A collective call. The arrays are packed in the order of `types`."""
        _close_abandoned(world)
        self._world, self._communicator = world, world.new_communicator()
        self._owner: weakref.ref[Any] | None = weakref.ref(owner)
        self.members = _grouped(types)
        # Where each array is put, and where its sum turns up.
        self.slots: dict[Hashable, np.ndarray] = {}
        self.memories = [self._lay_out({key: types[key] for key in keys}) for keys in self.members]
        # Of the buckets that have been sent in this round.
        self.requests: list[Any] = []
        self.number: int = _open[-1].number + 1 if _open else 0
        if not world.closers:
            world.closers.append(_close_all)
        _open.append(self)

    def _lay_out(self, types: Mapping[Hashable, TensorType]) -> np.ndarray:
        dtype = summing_dtype(next(iter(types.values())).dtype)
        unit = ALIGNMENT // dtype.itemsize
        starts = np.cumsum([0, *(-(-type_.size // unit) * unit for type_ in types.values())])
        memory = empty((int(starts[-1]),), dtype)
        memory.fill(0)
        for start, (key, type_) in zip(starts, types.items()):
            self.slots[key] = memory[start : start + type_.size].reshape(type_.shape)
        return memory

    def unsent(self) -> list[list[Hashable]]:
        return self.members[len(self.requests) :]

    def send_next(self) -> Any:
        """Starts summing the next bucket, whose slots must be left alone until the round is over."""
        memory = self.memories[len(self.requests)]
        self.requests.append(self._communicator.Iallreduce(self._world.mpi.IN_PLACE, memory))
        return self.requests[-1]

    def finish_round(self) -> None:
        while self.unsent():
            self.send_next()
        self._world.wait(self.requests)
        self.requests = []

    def abandon(self) -> None:
        self._owner = None

    def is_abandoned(self) -> bool:
        return self._owner is None or self._owner() is None

    def _close(self) -> None:
        # MPI cannot cancel a collective call, so one that any rank has begun must be completed.
        if self._world.add_up(np.array([len(self.requests)])).any():
            self.finish_round()
        self._communicator.Free()
        _open.remove(self)


# The same on all ranks, although each collects its garbage when it likes.
_open: list[Buckets] = []


def _close_abandoned(world: World) -> None:
    users = world.add_up(np.array([not buckets.is_abandoned() for buckets in _open], np.int32))
    for buckets, count in zip(list(_open), users):
        if not count:
            buckets._close()


def _close_all() -> None:
    for buckets in list(_open):
        buckets._close()


def _grouped(types: Mapping[Hashable, TensorType]) -> list[list[Hashable]]:
    """A bucket holds one dtype, and takes its turn when its last array does."""
    full: list[list[Hashable]] = []
    filling: dict[DType, tuple[list[Hashable], int]] = {}
    for key, type_ in types.items():
        dtype = summing_dtype(type_.dtype)
        keys, size = filling.pop(dtype, ([], 0))
        keys.append(key)
        size += type_.size * dtype.itemsize
        if size >= BUCKET_BYTES:
            full.append(keys)
        else:
            filling[dtype] = keys, size
    return full + [keys for keys, _ in filling.values()]
