"""Keeps a trainer's parameters in step with those of the other ranks of a job."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon.parameter import Parameter
from mxnet.gluon.parameter.storage import clear
from mxnet.gluon.trainer.replicas import Replicas
from mxnet.kvstore._transfers import spread
from mxnet.kvstore.base import create, is_distributed
from mxnet.kvstore.kvstore import spans_ranks
from mxnet.kvstore.lockstep import Lockstep, describe_update, on_any_rank, take_from_first_rank
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer
from remx.cluster.world import join
from remx.runtime.tape import leaf_of


def replicas_for(store: Any, updates: bool) -> Replicas:
    return (RankReplicas if spans_ranks(store) else Replicas)(store, updates)


def share_first_values(kvstore: Any, params: Sequence[Parameter]) -> None:
    """So that even the first gradients are of the same weights, where their shapes are known."""
    is_named = isinstance(kvstore, str) and is_distributed(kvstore)
    if not spans_ranks(create(kvstore) if is_named else kvstore):
        return
    lacking = {index for index, param in enumerate(params) if param._data is None}
    deferred = set(on_any_rank("the creation of a Trainer", range(len(params)), lacking))
    take_from_first_rank({i: param._data for i, param in enumerate(params) if i not in deferred})


class RankReplicas(Replicas):
    """Only stepping involves the other ranks, so one rank alone may save states or pull rows."""

    def __init__(self, store: Any, updates: bool) -> None:
        super().__init__(store, updates)
        self._lockstep = Lockstep()
        self._sums: dict[int, NDArray] = {}

    def _enter(self, index: int, param: Parameter) -> None:
        if self.updates:
            super()._enter(index, param)
        self._lockstep.unshared.add(index)

    def common_batch_size(self, batch_size: float, optimizer: Optimizer) -> float:
        return float(join().meet(describe_update(optimizer), number=batch_size).mean())

    def sum_gradients(self, params: Sequence[Parameter], will_be_read: bool) -> None:
        """If the store updates, the gradient arrays keep this rank's own unless `will_be_read`."""
        ready = {index: param for index, param in enumerate(params) if param._data is not None}
        self._lockstep.share_weights({index: param._data for index, param in ready.items()})
        learning = {index: param for index, param in ready.items() if param._grad_req != "null"}
        _settle_stale_ranks(learning)
        self._sums = self._lockstep.sum_gradients({i: p._grad for i, p in learning.items()})
        if will_be_read or not self.updates:
            for index, param in learning.items():
                spread(self._sums[index], param._grad)

    def _push(self, index: int, param: Parameter, out: Any) -> None:
        self.store._receive_sums({index: self._sums[index]})
        if out is not None:
            self.store.pull(index, out)


def _settle_stale_ranks(params: dict[int, Parameter]) -> None:
    """Where only some ranks used a parameter, the others add zero to its gradient."""
    leaves = {i: list(filter(None, map(leaf_of, param._data))) for i, param in params.items()}
    used = {index for index, own in leaves.items() if any(leaf.fresh for leaf in own)}
    for index in set(on_any_rank("a check of the gradients", list(params), used)) - used:
        for leaf in leaves[index]:
            leaf.fresh = True
            clear(leaf.gradient)
