"""Losses for predicted quantities."""

import math
from typing import Any

from mxnet.gluon.loss.base import Loss, _apply_weighting, paired
from mxnet.gluon.loss.masking import masked, stop_where_zero


def _error(F: Any, pred: Any, label: Any, sample_weight: Any) -> Any:
    pred, label = paired(F, pred, label, sample_weight)
    return F.broadcast_sub(pred, label)


class L2Loss(Loss):
    """The mean of `(pred - label) ** 2 / 2`."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return (
            self._per_sample(F, F.square(_error(F, pred, label, sample_weight)), sample_weight)
            * 0.5
        )


class L1Loss(Loss):
    """The mean of `abs(pred - label)`."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._per_sample(F, F.abs(_error(F, pred, label, sample_weight)), sample_weight)


class HuberLoss(Loss):
    """The mean of `e ** 2 / (2 * rho)` for errors e up to `rho`, and of `e - rho / 2` beyond."""

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        size, rho = F.abs(_error(F, pred, label, sample_weight)), self._rho
        near = F.minimum(size, rho)  # or an infinite square would make the gradient NaN
        costs = F.where(size > rho, size - rho / 2, F.square(near) / (2 * rho))
        return self._per_sample(F, costs, sample_weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, averaged over the whole batch into one number.

    `pred` is the rate, or with `from_logits` its logarithm. `compute_full` adds Stirling's
    approximation of `log(target!)`.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-08
    ) -> Any:
        pred, count = paired(F, pred, target, sample_weight)
        if self._from_logits:
            rate, log_rate = F.exp(pred), pred
        else:
            rate, log_rate = pred, F.log(stop_where_zero(F, pred, count) + epsilon)
        costs = rate - masked(F, log_rate, count)
        if self._compute_full:
            n = F.maximum(count, 1)  # a count of 0 would give NaN, which no mask removes
            stirling = (n + 0.5) * F.log(n) - n + math.log(2 * math.pi) / 2
            costs = F.broadcast_add(costs, stirling * (count > 1))
        return F.mean(_apply_weighting(F, costs, self._weight, sample_weight))
