"""Kingma and Ba's Adam, and its variants."""

import math
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, register, zeros_like
from mxnet.optimizer.fused import fused_update
from remx.core.cache import LRU


@register
class Adam(Optimizer):
    """Steps by the gradient's running mean over the root of its running mean square.

    With `lazy_update`, a row_sparse gradient changes only the rows that it stores.
    See Optimizer for the other options.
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
        return zeros_like(weight, self.lazy_update), zeros_like(weight, self.lazy_update)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, steps = self._begin_step(index)
        beta1, beta2 = self.beta1, self.beta2
        # Both means start at zero; the rate makes up for that.
        unbiased = lr * math.sqrt(1 - beta2**steps) / (1 - beta1**steps)
        update = fused_update(
            "adam_update",
            self,
            beta1=beta1,
            beta2=beta2,
            epsilon=self.epsilon,
            lazy_update=self.lazy_update,
        )
        update(unbiased, wd, (weight, grad, *state))


@register
class Adamax(Optimizer):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        """The running mean and maximum."""
        return zeros_like(weight), zeros_like(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, steps = self._begin_step(index)
        step = fused_update("_adamax_step", self, beta1=self.beta1, beta2=self.beta2)
        step(lr / (1 - self.beta1**steps), wd, (weight, grad, *state))


_products: LRU[float] = LRU(64)


@register
class Nadam(Optimizer):
    """Adam with Nesterov's momentum, which rises to `beta1` at a pace set by `schedule_decay`."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.schedule_decay = schedule_decay
        # The latest product of momenta, from which MXNet goes on if it loads our states.
        self.m_schedule = 1.0

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        """The running mean and mean square."""
        return zeros_like(weight), zeros_like(weight)

    def _momentum_at(self, step: int) -> float:
        return self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2)

    def _product_until(self, last: int) -> float:
        """Depends only on the step, so that no weight's update disturbs another's."""
        key = (self.beta1, self.schedule_decay, self.begin_num_update, last)
        product = _products.get(key)
        if product is None:
            product = 1.0
            for step in range(self.begin_num_update + 1, last + 1):
                product *= self._momentum_at(step)
                if product < 1e-17:  # it is only ever subtracted from 1
                    break
            _products.put(key, product)
        return product

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, steps = self._begin_step(index)
        self.m_schedule = product = self._product_until(steps)
        now, upcoming = self._momentum_at(steps), self._momentum_at(steps + 1)
        factors = {
            "of_slope": (1 - now) / (1 - product),
            "of_mean": upcoming / (1 - product * upcoming),
            "of_var": 1 / (1 - self.beta2**steps),
        }
        settings = {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}
        fused_update("_nadam_step", self, **settings)(lr, wd, (weight, grad, *state), **factors)
