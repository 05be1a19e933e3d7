"""Optimizers for large batches, which fit each layer's rate to the size of its weight."""

import math
from collections.abc import Mapping
from typing import Any

from mxnet import ndarray
from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, register, widened, zeros_like
from mxnet.optimizer.fused import fused_update
from mxnet.optimizer.sgd import WithMomentum
from remx.core.notices import warn_once


def _norm(array: NDArray) -> float:
    # Squares overflow float16 from 256 on.
    return float((widened(array) if array.dtype == "float16" else array).norm().asscalar())


@register
class LARS(WithMomentum):
    """SGD in which a layer's rate is multiplied by `eta * |w| / (|g| + wd * |w| + eps)`.

    Those that `param_idx2name` calls a gamma, a beta or a bias keep the plain rate.
    `momentum_correction` rescales the velocity whenever the rate changes.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.momentum, self.momentum_correction = momentum, momentum_correction
        self.lazy_update, self.eta, self.eps = lazy_update, eta, eps
        # Should MXNet load our states: its LARS fails unless it groups weights.
        self.aggregate_num = 4
        # The rates of the step before and of this one.
        self.last_lr: float | None = None
        self.cur_lr: float | None = None

    def set_wd_mult(self, args_wd_mult: Mapping[Index, float]) -> None:
        """Set multipliers of weight decay, which by default spares all but `_weight` names."""
        gammas = {name: 0.0 for name in self.idx2name.values() if name.endswith("_gamma")}
        super().set_wd_mult(args_wd_mult)
        self.wd_mult = gammas | self.wd_mult

    def _coefficients(
        self, index: Index, weight: NDArray, grad: NDArray
    ) -> tuple[float, float, float]:
        steps_before = self.num_update
        lr, wd, momentum = super()._coefficients(index, weight, grad)
        if self.num_update > steps_before:
            self.last_lr, self.cur_lr = self.cur_lr, self.learning_rate
        if self.momentum_correction and self.last_lr and self.cur_lr is not None:
            momentum *= self.cur_lr / self.last_lr
        if not str(self.idx2name.get(index, index)).endswith(("gamma", "beta", "bias")):
            size, slope = _norm(weight), _norm(grad) * abs(self.rescale_grad)
            if size > 0 and slope > 0:
                lr *= self.eta * size / (slope + wd * size + self.eps)
        return lr, wd, momentum


_WARMUP_POWERS = {"linear": 1.0, "power2": 2.0, "sqrt": 0.5}


@register
class LBSGD(Optimizer):
    """SGD that takes one step for the mean of every `batch_scale` gradients.

    Over `warmup_epochs` the rate grows to `batch_scale` times itself, along the curve that
    `warmup_strategy` names: "linear", "power2" or "sqrt". With "lars", it follows each layer's norms.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        if warmup_strategy not in (*_WARMUP_POWERS, "lars"):
            known = ", ".join(_WARMUP_POWERS)
            warn_once(f"{warmup_strategy=} is not {known} or lars, so the rate grows in one jump")
        if batch_scale < 1:
            raise ValueError(f"batch_scale must be at least 1, not {batch_scale}")
        super().__init__(multi_precision=multi_precision, **kwargs)
        self.momentum, self.batch_scale = momentum, batch_scale
        self.warmup_strategy, self.warmup_epochs = warmup_strategy, warmup_epochs
        self.updates_per_epoch, self.num_epochs = updates_per_epoch, num_epochs
        self.init_updates = begin_epoch * updates_per_epoch
        # For each weight: the sum of the gradients that wait, and how many there have ever been.
        self.cumgrads: dict[Index, dict[str, Any]] = {}

    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        """The velocity, if there is momentum."""
        return zeros_like(weight, sparse=True) if self.momentum else None

    def _boost(self, seen: int, weight: NDArray, grad: NDArray, wd: float) -> float:
        if self.warmup_strategy == "lars":
            size, slope = _norm(weight), _norm(grad)
            return min(max(size / math.sqrt(slope**2 + wd * size**2 + 1e-18), 0.01), 100.0)
        span = self.warmup_epochs * self.updates_per_epoch
        power = _WARMUP_POWERS.get(self.warmup_strategy, math.inf)
        progress = seen / span if seen < span else 1.0
        return 1 + (self.batch_scale - 1) * progress**power

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Take in a gradient, and change the weight if it completes a large batch."""
        lr, wd, _ = self._begin_step(index)
        device = weight.context.device_id  # each copy of a weight has its own sum
        tally = self.cumgrads.setdefault(
            (device, index) if device else index, {"cum_grad": 0, "num_cums": self.init_updates}
        )
        waiting = tally["cum_grad"]
        total = grad + waiting if isinstance(waiting, NDArray) else grad.copy()
        tally["num_cums"] += 1
        if tally["num_cums"] % self.batch_scale:
            tally["cum_grad"] = total
            return
        tally["cum_grad"], mean = 0, total / self.batch_scale
        lr *= self._boost(tally["num_cums"], weight, mean, wd)
        if state is None:
            fused_update("sgd_update", self)(lr, wd, (weight, mean))
        else:
            step = fused_update("sgd_mom_update", self, momentum=self.momentum)
            step(lr, wd, (weight, mean, state))


@register
class LAMB(Optimizer):
    """Steps in Adam's direction, by the rate times the norm of the layer's weight.

    That norm is kept between `lower_bound` and `upper_bound`.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.lower_bound, self.upper_bound = lower_bound, upper_bound
        self.bias_correction = bias_correction
        # Only a speed hint to MXNet, should it load our states.
        self.aggregate_num = 45

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        """The running mean and mean square."""
        return zeros_like(weight), zeros_like(weight)

    def update_multi_precision(self, index: Index, weight: Any, grad: Any, state: Any) -> None:
        """`update`, through the float32 copy if there is one."""
        for one in _singly(index, weight, grad, state):
            super().update_multi_precision(*one)

    def update(self, index: Index, weight: Any, grad: Any, state: Any) -> None:
        """Update one weight, or given four lists, several."""
        for one in _singly(index, weight, grad, state):
            self._step(*one)

    def _step(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        lr, wd, steps = self._begin_step(index)
        mean, var = state
        direction = ndarray.lamb_update_phase1(
            *(weight, grad, mean, var),
            *(self.beta1, self.beta2, self.epsilon, steps, self.bias_correction),
            *(wd, self.rescale_grad, self.clip_gradient or -1),
        )
        size = min(max(_norm(weight), self.lower_bound or 0), self.upper_bound or math.inf)
        length = _norm(direction)
        trust = size / length if size and length else 1.0
        ndarray.sgd_update(weight, direction, lr=lr * trust, out=weight)


def _singly(*arguments: Any) -> Any:
    return zip(*arguments, strict=True) if isinstance(arguments[0], list | tuple) else [arguments]
