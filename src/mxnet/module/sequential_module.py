"""A chain of modules, each fed by the one before."""

import copy
import logging
from collections import Counter
from typing import Any, NamedTuple

from mxnet.io import DataDesc
from mxnet.module.base_module import BaseModule
from mxnet.module.interface import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS
from mxnet.module.parameters import Params

__all__ = ["SequentialModule"]


class _Link(NamedTuple):
    module: Any
    take_labels: bool = False
    auto_wiring: bool = False

    def wired(self, descs: Any) -> list[Any]:
        """What comes in, under the names that the module expects."""
        if not self.auto_wiring:
            return list(descs)
        names = self.module.data_names
        if len(names) != len(descs):
            raise ValueError(f"{len(descs)} arrays cannot be wired to the inputs {names}")
        return [
            DataDesc(name, d[1], *((d.dtype, d.layout) if isinstance(d, DataDesc) else ()))
            for name, d in zip(names, descs)
        ]


class SequentialModule(BaseModule):
    """Modules that train as one. No two may have a parameter of the same name."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._links: list[_Link] = []
        self._label_shapes: Any = None

    def add(self, module: Any, **kwargs: bool) -> "SequentialModule":
        """Append a module, after which the chain must be set up again.

        With `take_labels` it gets the batch's labels. With `auto_wiring` it takes the outputs before
        it by position, whatever their names.
        """
        if unknown := kwargs.keys() - {self.META_TAKE_LABELS, self.META_AUTO_WIRING}:
            raise TypeError(f"add takes take_labels and auto_wiring, not {min(unknown)}")
        self._links.append(_Link(module, **kwargs))
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def _modules(self) -> list[Any]:
        return [link.module for link in self._links]

    @property
    def data_names(self) -> Any:
        return self._modules[0].data_names if self._links else []

    @property
    def output_names(self) -> Any:
        return self._modules[-1].output_names if self._links else []

    @property
    def data_shapes(self) -> Any:
        self._require()
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> Any:
        self._require()
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        self._require()
        return self._modules[-1].output_shapes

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
        if shared_module is not None:
            raise ValueError("a SequentialModule cannot have a shared_module")
        if not self._links:
            raise ValueError("add a module before binding")
        shapes = data_shapes
        for position, link in enumerate(self._links):
            link.module.bind(
                data_shapes=link.wired(shapes),
                label_shapes=label_shapes if link.take_labels else None,
                for_training=for_training,
                inputs_need_grad=for_training if position else inputs_need_grad,
                force_rebind=force_rebind,
                grad_req=grad_req,
            )
            shapes = link.module.output_shapes
        self._label_shapes = label_shapes if any(x.take_labels for x in self._links) else None
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self._keeps_params(force_init):
            return
        self._require()
        for module in self._modules:
            module.init_params(
                initializer, arg_params, aux_params, allow_missing, force_init, allow_extra
            )
        counts = Counter(
            n for module in self._modules for part in module.get_params() for n in part
        )
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"several modules have parameters named {', '.join(repeated)}")
        self.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        self._require("params_initialized")
        args, auxs = (
            {name: value for part in parts for name, value in part.items()}
            for parts in zip(*(module.get_params() for module in self._modules))
        )
        return args, auxs

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        if self._keeps_optimizer(force_init):
            return
        for module in self._modules:
            module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self.optimizer_initialized = True

    def install_monitor(self, mon: Any) -> None:
        self._require()
        for module in self._modules:
            module.install_monitor(mon)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require("params_initialized")
        self._modules[0].forward(data_batch, is_train)
        for source, link in zip(self._modules, self._links[1:]):
            batch = copy.copy(data_batch)
            batch.data = source.get_outputs()
            batch.provide_data = link.wired(
                [
                    DataDesc(name, x.shape, x.dtype)
                    for name, x in zip(source.output_names, batch.data)
                ]
            )
            link.module.forward(batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._require("params_initialized")
        first, *later = self._modules
        for module in reversed(later):
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        first.backward(out_grads)

    def update(self) -> None:
        self._require("optimizer_initialized")
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require("params_initialized")
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require("params_initialized", "inputs_need_grad")
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._require("params_initialized")
        for link in self._links:
            if link.take_labels:
                link.module.update_metric(eval_metric, labels, pre_sliced)
