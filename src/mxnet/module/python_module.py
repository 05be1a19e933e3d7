"""Modules whose work is written in Python."""

import logging
from collections.abc import Callable
from typing import Any

from mxnet import ndarray as nd
from mxnet.module.base_module import BaseModule
from mxnet.module.interface import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS
from mxnet.module.parameters import Params
from mxnet.ndarray import NDArray

__all__ = ["PythonLossModule", "PythonModule"]


class PythonModule(BaseModule):
    """A base without parameters. A subclass defines the passes and `_compute_output_shapes`."""

    def __init__(
        self, data_names: Any, label_names: Any, output_names: Any, logger: Any = logging
    ) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = list(data_names), output_names
        self._label_names = None if label_names is None else list(label_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    @property
    def data_names(self) -> Any:
        return self._data_names

    @property
    def output_names(self) -> Any:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        return self._data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._output_shapes

    def _compute_output_shapes(self) -> Any:
        """The `(name, shape)` of each output, for `_data_shapes` and `_label_shapes`."""
        raise self._lacks("_compute_output_shapes")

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
        if grad_req != "write" or shared_module is not None:
            raise ValueError("a PythonModule has only grad_req='write', and no shared_module")
        for shapes, expected in (
            (data_shapes, self._data_names),
            (label_shapes, self._label_names),
        ):
            if shapes is not None and (names := [desc[0] for desc in shapes]) != (expected or []):
                raise ValueError(f"the module takes {expected}, but was bound to {names}")
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._output_shapes = self._compute_output_shapes()
        self.binded = True

    def get_params(self) -> tuple[Params, Params]:
        return {}, {}

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """There are no parameters to change."""

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        if pre_sliced:
            raise ValueError("a PythonModule has one context, so its labels cannot be pre-sliced")
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """Passes scores through; their gradient is `grad_func(scores, labels)`."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Any = ("data",),
        label_names: Any = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[NDArray, NDArray], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise ValueError("a PythonLossModule has one input and one label")
        if grad_func is not None and not callable(grad_func):
            raise TypeError(f"grad_func must be a function, not {grad_func!r}")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._scores, self._labels = data_batch.data[0], (data_batch.label or [None])[0]

    def backward(self, out_grads: Any = None) -> None:
        self._require("for_training")
        if out_grads is not None:
            raise ValueError("a loss takes no out_grads")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Sets `_scores_grad`. A subclass may define this instead of giving `grad_func`."""
        if self._grad_func is None:
            raise self._lacks("_backward_impl, and has no grad_func")
        gradient = self._grad_func(self._scores, self._labels)
        self._scores_grad = gradient if isinstance(gradient, NDArray) else nd.array(gradient)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
