"""A Module whose gradients have less variance."""

import logging
from collections.abc import Sequence
from typing import Any

from mxnet import ndarray as nd
from mxnet.contrib.svrg_optimization.svrg_optimizer import FULL, _SVRGOptimizer
from mxnet.module.interface import DEFAULT_OPTIMIZER_PARAMS, NotReady
from mxnet.module.module import DEFAULT_CONTEXT, Module, Names
from mxnet.module.updates import Updates
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

__all__ = ["SVRGModule"]


class SVRGModule(Module):
    """Steps along `g(w) - g(s) + G(s)`, where `g` is a batch's gradient and `G` its mean over all.

    `s` is a snapshot of the weights `w`, which `fit` takes every `update_freq` epochs.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Names = ("data",),
        label_names: Names = ("softmax_label",),
        logger: Any = logging,
        context: Any = DEFAULT_CONTEXT,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Names = None,
        state_names: Names = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
        update_freq: Any = None,
    ) -> None:
        if not isinstance(update_freq, int):
            raise TypeError(f"update_freq must be a number of epochs, not {update_freq!r}")
        if update_freq < 1:
            raise ValueError(f"update_freq must be positive, not {update_freq}")
        network = symbol, data_names, label_names, logger, context, work_load_list
        super().__init__(*network, fixed_param_names, state_names, group2ctxs, compression_params)
        self.update_freq = update_freq
        self._mod_aux = Module(*network, fixed_param_names, state_names, group2ctxs)
        # For each context, its share of G(s) by parameter.
        self._param_dict: list[dict[str, NDArray]] = []

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        if self._keeps_binding(force_rebind):
            return
        super().bind(
            data_shapes, label_shapes, for_training, inputs_need_grad, True, shared_module, grad_req
        )
        if for_training:
            self._mod_aux.bind(data_shapes, label_shapes, force_rebind=True, grad_req=grad_req)

    def _make_optimizer(self, optimizer: Any, options: Any, updates: Updates) -> Any:
        plain = super()._make_optimizer(optimizer, options, updates)
        return _SVRGOptimizer(plain) if updates.in_store else plain

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        if self._keeps_optimizer(force_init):
            return
        super().init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        if self._kvstore is not None:
            for name, grads in _gradients(self).items():
                self._kvstore.init(name + FULL, nd.zeros(grads[0].shape, dtype=grads[0].dtype))

    def update_full_grads(self, train_data: Any) -> None:
        """Take a snapshot of the weights, and find its mean gradient over an epoch of batches."""
        self._require("params_initialized", "for_training")
        snapshot = self._mod_aux
        snapshot.set_params(*self.get_params())
        totals = {
            name: [nd.zeros(x.shape, x.context, x.dtype) for x in grads]
            for name, grads in _gradients(snapshot).items()
        }
        count = 0.0
        train_data.reset()
        for batch in train_data:
            snapshot.forward_backward(batch)
            for name, grads in _gradients(snapshot).items():
                for total, grad in zip(totals[name], grads):
                    total += grad
            count += 1 - (batch.pad or 0) / snapshot._exec_group.batch_size
        if not count:
            raise ValueError("train_data gave no batch")
        width = len(self._context)
        if self._kvstore is not None:
            # The store sums the shares again in each step.
            count *= width * self._kvstore.num_workers
            for name, parts in totals.items():
                self._kvstore.push(name + FULL, parts)
                self._kvstore.pull(name + FULL, parts)
        self._param_dict = [{n: x[i] / count for n, x in totals.items()} for i in range(width)]

    def _before_epoch(self, epoch: int, train_data: Any) -> None:
        if epoch % self.update_freq == 0 or not self._param_dict:
            self.update_full_grads(train_data)
            train_data.reset()

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        super().forward(data_batch, is_train)
        if self._param_dict and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, True)

    def backward(self, out_grads: Any = None) -> None:
        super().backward(out_grads)
        if self._param_dict:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        if not self._param_dict:
            raise NotReady("this SVRGModule is not ready: call update_full_grads first")
        at_snapshot = _gradients(self._mod_aux)
        for name, grads in _gradients(self).items():
            for grad, old, means in zip(grads, at_snapshot[name], self._param_dict):
                (grad - old + means[name]).copyto(grad)
        super().update()


def _gradients(module: Module) -> dict[str, list[NDArray]]:
    group = module._exec_group
    return {
        n: grads for n, grads in zip(group.param_names, group.grad_arrays) if grads[0] is not None
    }
