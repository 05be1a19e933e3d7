"""Kingma and Ba's Adam."""

import math
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, register, zeros_like
from mxnet.optimizer.fused import fused_update


@register
class Adam(Optimizer):
    """Steps by the gradient's running mean over the root of its running mean square.

    `lazy_update` concerns only sparse gradients. See Optimizer for the other options.
    """

    lazy_update = True

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.lazy_update = lazy_update

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        """The running mean and mean square."""
        return zeros_like(weight), zeros_like(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        self._update_count(index)
        beta1, beta2, steps = self.beta1, self.beta2, self._index_update_count[index]
        # Both means start at zero; the rate makes up for that.
        unbiased = self._get_lr(index) * math.sqrt(1 - beta2**steps) / (1 - beta1**steps)
        update = fused_update("adam_update", self, beta1=beta1, beta2=beta2, epsilon=self.epsilon)
        update(unbiased, self._get_wd(index), (weight, grad, *state))
