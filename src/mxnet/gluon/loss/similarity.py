"""Losses that draw related embeddings together and push others apart."""

import math
from typing import Any

from mxnet.gluon.loss.base import Loss, _apply_weighting, paired
from mxnet.gluon.loss.masking import masked, total_weight

_TINY = 1e-12


class TripletLoss(Loss):
    """`max(0, |pred - positive| ** 2 - |pred - negative| ** 2 + margin)`."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, pred: Any, positive: Any, negative: Any) -> Any:
        near, far = (F.reshape_like(other, pred) - pred for other in (positive, negative))
        far = F.where(F.abs(far) == math.inf, F.BlockGrad(far), far)  # which costs nothing
        excess = F.sum(F.square(near) - F.square(far), axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(excess + self._margin), self._weight)


class CosineEmbeddingLoss(Loss):
    """A column of `1 - cos` where the label is 1, and of `max(0, cos - margin)` where it is -1.

    Any other label leaves its pair out.
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None
    ) -> Any:
        kind, row = F.reshape(label, shape=(-1, 1)), F.slice_axis(input2, axis=-1, begin=0, end=1)
        zeros = F.zeros_like(F.reshape(row, shape=(-1, 1)))
        counts = F.where(F.abs(kind) == 1, zeros + 1, zeros)
        if sample_weight is not None:
            weights = total_weight(F, zeros, sample_weight, axis=-2, exclude=True)
            counts = F.where(counts, F.reshape_like(weights, zeros), zeros)
        second, first = paired(F, input2, input1, F.reshape_like(counts, row))
        lengths = F.norm(first, axis=-1) * F.norm(second, axis=-1)
        cosine = F.sum(first * second, axis=-1) / F.maximum(lengths, _TINY)
        cosine = F.reshape(cosine, shape=(-1, 1))
        apart = F.where(kind == -1, F.relu(cosine - self._margin), zeros)
        costs = F.where(kind == 1, 1 - cosine, apart)
        return _apply_weighting(F, costs, self._weight, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning (Bonadiman et al., arXiv:1905.12786).

    Row i of `x1` should be nearest to row i of `x2`. The loss is the divergence of the softmax of
    negative squared distances from a target that spreads `smoothing_parameter` over other rows.
    """

    def __init__(
        self,
        smoothing_parameter: float = 0.3,
        weight: float | None = 1.0,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        gaps = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        log_p = F.log_softmax(-F.sum(F.square(gaps), axis=2), axis=1)
        own = F.diag(F.ones_like(F.sum(log_p, axis=1)))
        others = F.maximum(F.sum(1 - own, axis=1, keepdims=True), 1)
        spread = self.smoothing_parameter
        target = own * (1 - spread) + F.broadcast_div(1 - own, others) * spread
        divergence = F.sum(masked(F, F.log(target + _TINY) - log_p, target), axis=1)
        return _apply_weighting(F, divergence, self._weight)
