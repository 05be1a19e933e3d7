"""Lets a call skip all work for each weight while no weight has changed."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from remx.backends import selection
from remx.compiler.plan.plan import DerivedData, Plan
from remx.core.cache import LRU
from remx.core.memory import release_idle
from remx.core.tensor import UNREAD, Tensor, is_large_weight, watch, watched_changes


def prepare_all(
    plans: Sequence[Plan], tensors: Sequence[Tensor], arrays: list[Any]
) -> list[DerivedData]:
    """Also reads into `arrays` those that are UNREAD, and that a plan needs as they are."""
    for plan in plans:
        for position in plan.input_positions:
            if position < len(arrays) and arrays[position] is UNREAD:
                arrays[position] = tensors[position].read()
    # Backwards, since the last has the largest weights, which are held twice while they are packed.
    return [plan.prepare(tensors, arrays) for plan in reversed(plans)][::-1]


class Snapshot:
    """The weights' arrays at one moment, and whatever was worked out from them."""

    def __init__(self, tensors: Sequence[Tensor], arguments: Sequence[int]) -> None:
        weights = [None if i in arguments else tensor for i, tensor in enumerate(tensors)]
        large = [x.storage for x in weights if x and is_large_weight(x.type.nbytes)]
        # Memory is about to peak, and what loading the network has left will not be used again.
        self._is_first = not all(storage.watched for storage in large)
        if self._is_first:
            release_idle()
        self.is_reliable = all([watch(tensor) for tensor in weights if tensor])  # noqa: C419  (all of them)
        self.moment = watched_changes.latest
        self._arrays: list[Any] = [tensor and tensor.peek() for tensor in weights]
        self._findings: WeakKeyDictionary[Any, LRU[Any]] = WeakKeyDictionary()

    def arrays_with(self, arguments: Mapping[int, np.ndarray]) -> list[Any]:
        return list(map(arguments.get, range(len(self._arrays)), self._arrays))

    def operands_of(
        self, plans: Sequence[Plan], tensors: Sequence[Tensor]
    ) -> tuple[list[DerivedData], list[Any]]:
        """With the weights that they read as they are. Large ones that they only pack stay UNREAD."""
        is_first, self._is_first = self._is_first, False
        if is_first:
            selection.trim_memory()
        weights = self._arrays.copy()
        derived = prepare_all(plans, tensors, weights)
        if is_first:
            release_idle()
        return derived, weights

    def findings(self, owner: Any) -> LRU[Any]:
        """A cache that ends with the snapshot, or with its owner."""
        found = self._findings.get(owner)
        return self._findings.setdefault(owner, LRU(32)) if found is None else found


class SameWeights:
    """The promise that all inputs but `arguments` are the same tensors at every call."""

    def __init__(self, arguments: Sequence[int]) -> None:
        self.arguments = arguments
        self._latest: Snapshot | None = None

    def snapshot(self, tensors: Sequence[Tensor]) -> Snapshot | None:
        """None if a weight can change unseen."""
        latest = self._latest
        if latest is None or latest.moment != watched_changes.latest:
            latest = self._latest = Snapshot(tensors, self.arguments)
        return latest if latest.is_reliable else None
