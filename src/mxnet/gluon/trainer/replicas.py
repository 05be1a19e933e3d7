"""Keeps the copies of parameters on several contexts in step, as MXNet's local kvstores do."""

import os
from collections.abc import Sequence
from typing import Any

from mxnet import ndarray
from mxnet.ndarray import NDArray
from mxnet.optimizer import Updater
from remx.core.errors import MXNetError
from remx.runtime.array import store

_LOCAL_KINDS = ("device", "local", "local_allreduce_cpu", "local_allreduce_device")


def check_kvstore(kvstore: Any, compression_params: Any) -> None:
    if kvstore and not (isinstance(kvstore, str) and kvstore.lower() in _LOCAL_KINDS):
        raise MXNetError(f"remx has no kvstore {kvstore!r} yet; use 'device', 'local' or None")
    if compression_params:
        raise MXNetError("remx has no gradient compression yet; leave compression_params out")


def updates_once(requested: bool | None) -> bool:
    """Whether one copy of each weight is updated and sent to the others, or each on its own."""
    return os.environ.get("MXNET_UPDATE_ON_KVSTORE") != "0" if requested is None else requested


class LocalStore:
    """Sums gradients over the contexts of this process."""

    rank, num_workers = 0, 1

    def __init__(self, kind: str, updater: Updater) -> None:
        self.type = kind
        self._updater = updater

    def share_sum(self, gradients: Sequence[NDArray]) -> None:
        """Give each gradient the sum of all."""
        _spread(_total(gradients), gradients)

    def update(self, index: int, gradients: Sequence[NDArray], weights: Sequence[NDArray]) -> None:
        """Update the first weight with the gradients' sum, and copy it to the others."""
        self._updater(index, _total(gradients), weights[0])
        _spread(weights[0], weights[1:])


def _total(arrays: Sequence[NDArray]) -> NDArray:
    return ndarray.add_n(*[array.as_in_context(arrays[0].context) for array in arrays])


def _spread(source: NDArray, targets: Sequence[NDArray]) -> None:
    for target in targets:
        store(target, source.tensor)
