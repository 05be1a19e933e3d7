"""Stochastic gradient descent, with classical or Nesterov momentum, delay compensation or noise."""

import math
import os
from typing import Any

from mxnet import ndarray
from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, register, widened, zeros_like
from mxnet.optimizer.fused import fused_update


class WithMomentum(Optimizer):
    """SGD and its relatives, which differ in the operator or in how they choose the rate."""

    momentum: float
    # The operator for a weight that has a velocity.
    _OPERATOR = "sgd_mom_update"

    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        """The velocity, if there is momentum."""
        return zeros_like(weight, getattr(self, "lazy_update", False)) if self.momentum else None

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
        lr, wd, momentum = self._coefficients(index, weight if wide is None else wide, grad)
        precision = "" if wide is None else "mp_"
        lazy = getattr(self, "lazy_update", None)
        if velocity is None:
            update = fused_update(
                precision + "sgd_update", self, lazy_update=lazy is None or bool(lazy)
            )
        else:
            settings = {} if lazy is None else {"lazy_update": lazy}
            update = fused_update(precision + self._OPERATOR, self, momentum=momentum, **settings)
        update(lr, wd, [array for array in (weight, grad, velocity, wide) if array is not None])

    def _coefficients(
        self, index: Index, weight: NDArray, grad: NDArray
    ) -> tuple[float, float, float]:
        """Counts an update, and gives its rate, its decay and its momentum."""
        self._update_count(index)
        return self._get_lr(index), self._get_wd(index), self.momentum


@register
class SGD(WithMomentum):
    """`velocity = momentum * velocity - lr * gradient`, then `weight += velocity`.

    With `lazy_update`, a row_sparse gradient changes only the rows that it stores.
    See Optimizer for the other options.
    """

    lazy_update = True

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update
        # Only a speed hint to MXNet, should it load our states.
        self.aggregate_num = int(os.environ.get("MXNET_OPTIMIZER_AGGREGATION_SIZE", 4))


@register
class NAG(WithMomentum):
    """Nesterov's accelerated gradient: momentum that looks one step ahead."""

    _OPERATOR = "nag_mom_update"

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum


@register
class ccSGD(SGD):
    """An old name of SGD."""


@register
class DCASGD(Optimizer):
    """SGD for stale gradients, to which it adds `lamda * gradient**2 * (weight - previous)`."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray | None, NDArray]:
        """The velocity, if there is momentum, and the previous weight."""
        return zeros_like(weight) if self.momentum else None, weight.copy()

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, _ = self._begin_step(index)
        velocity, previous = state
        if velocity is None:
            fused_update("_dcasgd_step", self, lamda=self.lamda)(lr, wd, (weight, grad, previous))
        else:
            step = fused_update("_dcasgd_mom_step", self, lamda=self.lamda, momentum=self.momentum)
            step(lr, wd, (weight, grad, previous, velocity))


@register
class SGLD(Optimizer):
    """Langevin dynamics: half a step of SGD, plus normal noise whose variance is the rate."""

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight in place."""
        lr, wd, _ = self._begin_step(index)
        scaling = self.rescale_grad, self.clip_gradient or -1
        moved = ndarray.sgd_update(weight, grad, lr / 2, wd, *scaling, lazy_update=False)
        noise = ndarray.random.normal(0, math.sqrt(lr), weight.shape, weight.dtype, weight.context)
        (moved + noise).copyto(weight)


@register
class Signum(Optimizer):
    """Moves each element by the rate, against the sign of its gradient's running mean.

    `wd_lh` is weight decay that bypasses the gradient.
    """

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        """The velocity, if there is momentum."""
        return zeros_like(weight) if self.momentum else None

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, _ = self._begin_step(index)
        if state is None:
            fused_update("signsgd_update", self)(lr, wd + self.wd_lh, (weight, grad))
        else:
            step = fused_update("signum_update", self, momentum=self.momentum, wd_lh=self.wd_lh)
            step(lr, wd, (weight, grad, state))


@register
class Test(Optimizer):
    """For testing what calls optimizers: adds the rescaled gradient, and notes the result."""

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        """Room for a copy of the weight."""
        return zeros_like(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight in place, and copy it to the state."""
        total = weight + self.rescale_grad * grad
        for target in (weight, state):
            total.copyto(target)
