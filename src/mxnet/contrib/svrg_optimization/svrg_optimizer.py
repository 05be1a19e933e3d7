"""Lets one key-value store both train weights and add up their gradients over the data set."""

from typing import Any

from mxnet import optimizer
from mxnet.ndarray import NDArray

FULL = "_full"


@optimizer.register
class _SVRGOptimizer(optimizer.Optimizer):
    """Keeps what is pushed to a key whose name ends in `_full`; the rest go to `default_optimizer`."""

    def __init__(self, default_optimizer: Any, **kwargs: Any) -> None:
        if isinstance(default_optimizer, str):
            default_optimizer = optimizer.create(default_optimizer, **kwargs)
        self.default_opt = default_optimizer
        super().__init__(default_optimizer.rescale_grad, default_optimizer.idx2name)

    def _is_total(self, index: Any) -> bool:
        return str(self.idx2name.get(index, index)).endswith(FULL)

    @property
    def learning_rate(self) -> float:
        return self.default_opt.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self.default_opt.set_learning_rate(lr)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        if self._is_total(index):
            return None
        return self.default_opt.create_state_multi_precision(index, weight)

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        if self._is_total(index):
            grad.copyto(weight)
        else:
            self.default_opt.update_multi_precision(index, weight, grad, state)
