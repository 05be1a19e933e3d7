"""Losses for predicted classes and distributions."""

from typing import Any

from mxnet.gluon.loss.base import Loss, _apply_weighting, paired, softplus
from mxnet.gluon.loss.masking import masked, stop_where_zero, total_weight
from remx.core.errors import SettingError

# Keeps the logarithm of a probability finite.
_TINY = 1e-12


def _one_of(what: str, value: str, *options: str) -> str:
    if value not in options:
        raise SettingError(f"{what} must be {' or '.join(map(repr, options))}, not {value!r}")
    return value


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The mean of `-(pos_weight * label * log(p) + (1 - label) * log(1 - p))`.

    p is `sigmoid(pred)`, or with `from_sigmoid` `pred` itself.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None
    ) -> Any:
        pred, truth = paired(F, pred, label, sample_weight)
        yes = no = pred
        # The derivative of a term that is left out need not be finite.
        if self._from_sigmoid or pos_weight is not None:
            yes = stop_where_zero(F, stop_where_zero(F, pred, truth), pos_weight)
            no = stop_where_zero(F, pred, 1 - truth)
        if self._from_sigmoid:
            if_true, if_false = -F.log(yes + _TINY), -F.log(1 - no + _TINY)
        else:
            if_true, if_false = softplus(F, -yes), softplus(F, no)
        positive = _apply_weighting(F, masked(F, if_true, truth), sample_weight=pos_weight)
        return self._per_sample(F, positive + masked(F, if_false, 1 - truth), sample_weight)


class LogisticLoss(Loss):
    """The mean of `log(1 + exp(-pred * label))` for labels of -1 and 1, or "binary" 0 and 1."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = _one_of("label_format", label_format, "signed", "binary")

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        pred, given = paired(F, pred, label, sample_weight)
        truth = given if self._label_format == "binary" else (given + 1) / 2
        if_true, if_false = softplus(F, -pred), softplus(F, pred)
        costs = masked(F, if_true, truth) + masked(F, if_false, 1 - truth)
        return self._per_sample(F, costs, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """`-log(softmax(pred))` along `axis`, at the label's class.

    Without `sparse_label`, labels are distributions. With `from_logits`, `pred` already holds
    log-probabilities.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        log_p = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        over_classes = {"axis": self._axis, "keepdims": True}
        if self._sparse_label:
            likelihood = F.pick(log_p, label, **over_classes)
        else:
            counts = None
            if sample_weight is not None:
                costs = F.slice_axis(log_p, axis=self._axis, begin=0, end=1)
                counts = total_weight(F, costs, sample_weight, **over_classes)
                if self._axis >= 0:  # or weights of a higher rank would shift the axis
                    counts = F.reshape_like(counts, costs)
            likelihood = F.sum(masked(F, *paired(F, log_p, label, counts)), **over_classes)
        return self._per_sample(F, -likelihood, sample_weight)


class KLDivLoss(Loss):
    """The sum of `label * (log(label) - pred)`, where `pred` holds log-probabilities.

    Without `from_logits`, `pred` first goes through log_softmax along `axis`.
    """

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        log_p = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        log_p, label = (stop_where_zero(F, each, sample_weight) for each in (log_p, label))
        log_ratio = F.log(label + _TINY) - log_p
        terms = _apply_weighting(F, masked(F, log_ratio, label), self._weight, sample_weight)
        return F.sum(terms, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification, for labels that are not aligned with the time steps.

    The last class is the blank. Labels are padded with -1, unless `label_lengths` is given.
    """

    def __init__(
        self,
        layout: str = "NTC",
        label_layout: str = "NT",
        weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        self._layout = _one_of("layout", layout, "NTC", "TNC")
        self._label_layout = _one_of("label_layout", label_layout, "NT", "TN")
        super().__init__(weight, label_layout.index("N"), **kwargs)

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        by_time = pred if self._layout == "TNC" else F.swapaxes(pred, dim1=0, dim2=1)
        by_sample = label if self._label_layout == "NT" else F.swapaxes(label, dim1=0, dim2=1)
        if sample_weight is not None:
            like_costs = F.sum(F.slice_axis(by_time, axis=0, begin=0, end=1), axis=(0, 2))
            counts = total_weight(F, like_costs, sample_weight, axis=-1, exclude=True)
            by_time = stop_where_zero(F, by_time, F.expand_dims(counts, axis=1))
        lengths = {"data_lengths": pred_lengths, "label_lengths": label_lengths}
        given = {name: value for name, value in lengths.items() if value is not None}
        flags = {f"use_{name}": name in given for name in lengths}
        costs = F.CTCLoss(by_time, by_sample, blank_label="last", **given, **flags)
        return _apply_weighting(F, costs, self._weight, sample_weight)


class _MarginLoss(Loss):
    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: Any, pred: Any, label: Any, sample_weight: Any) -> Any:
        pred, label = paired(F, pred, label, sample_weight)
        return F.relu(self._margin - masked(F, pred, label))


class HingeLoss(_MarginLoss):
    """The mean of `max(0, margin - pred * label)`, for labels of -1 and 1."""

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._per_sample(F, self._shortfall(F, pred, label, sample_weight), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """The mean of `max(0, margin - pred * label) ** 2`, for labels of -1 and 1."""

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        shortfall = self._shortfall(F, pred, label, sample_weight)
        return self._per_sample(F, F.square(shortfall), sample_weight)
