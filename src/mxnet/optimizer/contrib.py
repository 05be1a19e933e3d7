"""Optimizers that MXNet keeps apart from its stable ones."""

from typing import Any

from mxnet import ndarray
from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, register

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Optimizer):
    """AdaGrad for matrices such as embeddings, with one rate for each row and no weight decay."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        """A column with the sum of each row's mean squares."""
        if weight.ndim != 2:
            raise AssertionError(f"GroupAdaGrad needs matrices, but {index} is {weight.shape}")
        return ndarray.zeros((len(weight), 1), weight.context, weight.dtype, stype=weight.stype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        if self._get_wd(index):
            raise AssertionError("GroupAdaGrad has no weight decay; wd must be 0")
        lr, _, _ = self._begin_step(index)
        settings = lr, self.rescale_grad, self.clip_gradient or -1, self.float_stable_eps
        ndarray.contrib.group_adagrad_update(weight, grad, state, *settings, out=weight)
