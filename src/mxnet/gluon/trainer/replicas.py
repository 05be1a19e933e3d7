"""Keeps the copies of a trainer's parameters in step, through a key-value store."""

import os
from collections.abc import Sequence
from typing import Any

from mxnet.gluon.parameter import Parameter
from mxnet.kvstore import KVStore, KVStoreBase, create
from mxnet.kvstore._transfers import spread
from mxnet.kvstore.base import check_kind, is_distributed
from mxnet.kvstore.kvstore import refuse_compression
from mxnet.optimizer import Optimizer, Updater
from remx.core.types import DENSE


def check_kvstore(kvstore: Any, compression_params: Any) -> None:
    if kvstore and not isinstance(kvstore, KVStoreBase):
        check_kind(kvstore)
    if compression_params and compression_params.get("type") != "none":
        refuse_compression()


def choose_store(kvstore: Any, params: Sequence[Parameter], context_count: int) -> Any:
    """The store that these parameters need, or None."""
    has_sparse_weights = any(param._stype != DENSE for param in params)
    if isinstance(kvstore, KVStoreBase):
        store = kvstore
    elif kvstore and (
        context_count > 1
        or has_sparse_weights
        or kvstore.lower() in KVStoreBase.kv_registry
        or is_distributed(kvstore)
    ):
        store = create(kvstore)
    else:
        store = None
    if has_sparse_weights and not isinstance(store, KVStore):
        raise TypeError(f"sparse parameters need a kvstore such as 'local', not {kvstore!r}")
    return store


def updates_in_store(store: Any, params: Sequence[Parameter], requested: bool | None) -> bool:
    """Whether the store updates one copy of each weight, or only sums the gradients."""
    if any(param._stype != DENSE for param in params):
        if requested is not None and not requested:
            raise ValueError("sparse parameters cannot be trained with update_on_kvstore=False")
        return True
    is_capable = store.is_capable(KVStoreBase.OPTIMIZER)
    if requested and not is_capable:
        raise ValueError(f"{type(store).__name__} has no optimizer; set update_on_kvstore=False")
    if requested is not None:
        return bool(requested)
    # With sparse gradients, each context's own update is cheaper than copying the whole weight.
    is_dense = all(param._grad_stype == DENSE for param in params)
    return is_capable and is_dense and os.environ.get("MXNET_UPDATE_ON_KVSTORE") != "0"


class Replicas:
    """A store with what a trainer has entered in it. A parameter's key is its position."""

    def __init__(self, store: Any, updates: bool) -> None:
        self.store, self.updates = store, updates
        # Ours works on the first context's arrays and the trainer's own states, not on copies.
        self.is_local = isinstance(store, KVStore)
        # The parameters' lists of arrays as they were entered; None once one is out of date.
        self._entered: dict[int, Any] = {}
        self._updater: Updater | None = None

    def use(self, updater: Updater) -> None:
        if self.updates and updater is not self._updater:
            if self.is_local:
                self.store._set_updater(updater)
            else:
                self.store.set_optimizer(updater.optimizer)
        self._updater = updater

    def lacks(self, index: int, param: Parameter) -> bool:
        return param._data is None or self._entered.get(index) is not param._data

    def forget_values(self) -> None:
        self._entered = dict.fromkeys(self._entered)

    def enter(self, params: Sequence[Parameter]) -> None:
        """Enter the parameters that have got values, or other arrays, since the last time."""
        for index, param in enumerate(params):
            if param._data is None or not self.lacks(index, param):
                continue
            self._enter(index, param)
            self._entered[index] = param._data

    def _enter(self, index: int, param: Parameter) -> None:
        first = param._data[0]
        if self.is_local:
            spread(first, param._data[1:])
            held = first if self.updates else first.copy()
            self.store._hold(index, held, replacing=index in self._entered)
        else:
            self.store.broadcast(index, first, param._data)

    def common_batch_size(self, batch_size: float, optimizer: Optimizer) -> float:
        """What every copy divides the gradients by."""
        return batch_size

    def sum_gradients(self, params: Sequence[Parameter], will_be_read: bool) -> None:
        """Give each context the sums, unless `update` is going to make them."""
        for index, param in enumerate(() if self.updates else params):
            if param._grad_req != "null" and param._grad is not None:
                self.store.pushpull(index, param._grad, priority=-index)

    def update(self, index: int, param: Parameter) -> None:
        """Update the weight with the sum of the gradients, on every context."""
        if param._stype == DENSE:
            self._push(index, param, out=param._data)
            return
        self._push(index, param, out=None)
        # Users see only the rows that they pull, so the contexts can share one table.
        for array in param._data[1:]:
            array.tensor = param._data[0].tensor

    def _push(self, index: int, param: Parameter, out: Any) -> None:
        if out is None:
            self.store.push(index, param._grad, priority=-index)
        else:
            self.store.pushpull(index, param._grad, out=out, priority=-index)
