"""Stochastic gradient descent, with classical or Nesterov momentum."""

import os
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, register, widened, zeros_like
from mxnet.optimizer.fused import fused_update


class _WithMomentum(Optimizer):
    momentum: float
    # The operator for a weight that has a velocity.
    _OPERATOR: str

    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        """The velocity, if there is momentum."""
        return zeros_like(weight) if self.momentum else None

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """Files hold these optimizers' float32 copy after the velocity, not before it."""
        if not self._has_wide_copy(weight):
            return super().create_state_multi_precision(index, weight)
        wide = widened(weight)
        return self.create_state(index, wide), wide

    def update(self, index: Index, weight: Any, grad: Any, state: Any) -> None:
        """Update one weight, or given four lists, several."""
        if isinstance(index, (list, tuple)):
            for one in zip(index, weight, grad, state, strict=True):
                self._step(*one)
        else:
            self._step(index, weight, grad, state)

    def update_multi_precision(self, index: Index, weight: Any, grad: Any, state: Any) -> None:
        """`update`, through the float32 copy if there is one."""
        if isinstance(index, (list, tuple)):
            for one in zip(index, weight, grad, state, strict=True):
                self.update_multi_precision(*one)
        elif self._has_wide_copy(weight):
            self._step(index, weight, grad, *state)
        else:
            self.update(index, weight, grad, state)

    def _step(
        self,
        index: Index,
        weight: NDArray,
        grad: NDArray,
        velocity: NDArray | None,
        wide: NDArray | None = None,
    ) -> None:
        self._update_count(index)
        precision = "" if wide is None else "mp_"
        if velocity is None:
            update = fused_update(precision + "sgd_update", self)
        else:
            update = fused_update(precision + self._OPERATOR, self, momentum=self.momentum)
        arrays = [array for array in (weight, grad, velocity, wide) if array is not None]
        update(self._get_lr(index), self._get_wd(index), arrays)


@register
class SGD(_WithMomentum):
    """`velocity = momentum * velocity - lr * gradient`, then `weight += velocity`.

    `lazy_update` concerns only sparse gradients. See Optimizer for the other options.
    """

    _OPERATOR = "sgd_mom_update"
    lazy_update = True

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update
        # Only a speed hint to MXNet, should it load our states.
        self.aggregate_num = int(os.environ.get("MXNET_OPTIMIZER_AGGREGATION_SIZE", 4))


@register
class NAG(_WithMomentum):
    """Nesterov's accelerated gradient: momentum that looks one step ahead."""

    _OPERATOR = "nag_mom_update"

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum
