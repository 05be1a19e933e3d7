"""Metrics that are no mean of the samples' scores, but a function of statistics that add up."""

import math
from typing import Any, NamedTuple

import numpy as np

from mxnet.metric.base import EvalMetric, Names, alias, paired, register
from remx.core.notices import warn_once

Pairs = list[tuple[np.ndarray, np.ndarray]]


def _ratio(part: float, whole: float, otherwise: float = 0.0) -> float:
    return float(part / whole) if whole else otherwise


def _classes(label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted class of each sample. Predictions may be scores along axis 1."""
    chosen = pred if pred.shape in (label.shape, (label.size,)) else pred.argmax(1)
    if chosen.size != label.size:
        raise ValueError(f"labels of {label.shape} do not match predictions of {pred.shape}")
    return label.ravel().astype(np.int64), chosen.ravel().astype(np.int64)


class _Outcomes(NamedTuple):
    """How a classifier of two classes fared. Class 1 is the positive one."""

    true_negatives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    true_positives: int = 0

    @classmethod
    def of(cls, pairs: Pairs) -> "_Outcomes":
        counts = np.zeros(4, np.int64)
        for pair in pairs:
            truth, guess = _classes(*pair)
            if len(found := np.unique(truth)) > 2:
                raise ValueError(f"this metric is for two classes, but the labels have {found}")
            counts += np.bincount(2 * (truth == 1) + (guess == 1), minlength=4)
        return cls(*counts.tolist())

    def merged(self, other: "_Outcomes") -> "_Outcomes":
        return _Outcomes(*map(sum, zip(self, other)))

    @property
    def total_examples(self) -> int:
        return sum(self)

    @property
    def precision(self) -> float:
        return _ratio(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return _ratio(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def fscore(self) -> float:
        return _ratio(2 * self.precision * self.recall, self.precision + self.recall)

    def matthewscc(self) -> float:
        return _class_correlation(np.reshape(self, (2, 2)), undefined=0.0)


def _class_correlation(confusion: np.ndarray, undefined: float) -> float:
    """Gorodkin's R_K, which for two classes is Matthews's coefficient."""
    counts = confusion.astype(np.float64)
    total, rows, columns = counts.sum(), counts.sum(1), counts.sum(0)
    spreads = [margin @ (total - margin) for margin in (rows, columns)]
    agreement = total * counts.trace() - rows @ columns
    return _ratio(agreement, math.sqrt(math.prod(spreads)), undefined)


class _Moments(NamedTuple):
    """The means of labels and predictions, and the sums of products of their deviations."""

    total_examples: int = 0
    means: np.ndarray = np.zeros(2)
    scatter: np.ndarray = np.zeros((2, 2))

    @classmethod
    def of(cls, pairs: Pairs) -> "_Moments":
        for label, pred in pairs:
            if label.squeeze().shape != pred.squeeze().shape:
                raise ValueError(f"labels of {label.shape} do not match predictions {pred.shape}")
        both = np.hstack([np.array([x.ravel() for x in pair], np.float64) for pair in pairs])
        if not both.size:
            return cls()
        means = both.mean(1)
        centered = both - means[:, None]
        return cls(both.shape[1], means, centered @ centered.T)

    def merged(self, other: "_Moments") -> "_Moments":
        # Chan's formula: raw sums of squares would cancel where the mean dwarfs the spread.
        total = self.total_examples + other.total_examples
        share, gap = _ratio(other.total_examples, total), other.means - self.means
        between = np.outer(gap, gap) * self.total_examples * share
        return _Moments(total, self.means + gap * share, self.scatter + other.scatter + between)


class _Pooled(EvalMetric):
    """With "macro" the batches' scores are averaged; with "micro" all samples are scored as one."""

    _statistics: Any
    # The statistics since the last local reset, and since the last full one.
    metrics: Any
    _overall: Any

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        if average not in ("macro", "micro"):
            warn_once(f"{average=} is neither 'macro' nor 'micro', and is taken as 'micro'")
            average = "micro"
        self.average = average
        super().__init__(name, output_names, label_names, has_global_stats=True, average=average)

    def _score(self, statistics: Any) -> float:
        raise NotImplementedError

    def _batches(self, pairs: Pairs) -> list[Pairs]:
        """What counts as one batch among the outputs of an update."""
        return [pairs]

    def _weighted(self, statistics: Any) -> tuple[float, int]:
        return self._score(statistics) * statistics.total_examples, statistics.total_examples

    def update(self, labels: Any, preds: Any) -> None:
        for batch in list(map(self._statistics.of, self._batches(paired(labels, preds)))):
            if self.average == "macro":
                self._record(self._score(batch), 1)
                continue
            self.metrics, self._overall = self.metrics.merged(batch), self._overall.merged(batch)
            self.sum_metric, self.num_inst = self._weighted(self.metrics)
            self.global_sum_metric, self.global_num_inst = self._weighted(self._overall)

    def reset(self) -> None:
        super().reset()
        self.metrics = self._overall = self._statistics()

    def reset_local(self) -> None:
        super().reset_local()
        self.metrics = self._statistics()


@register
class F1(_Pooled):
    """The harmonic mean of precision and recall, for two classes.

    `average` is "macro" for the mean over batches, or "micro" for the score of all samples.
    """

    _statistics = _Outcomes

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, statistics: _Outcomes) -> float:
        return statistics.fscore


@register
class MCC(_Pooled):
    """Matthews's correlation coefficient for two classes, or 0 if undefined. See F1 for `average`."""

    _statistics = _Outcomes

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, statistics: _Outcomes) -> float:
        return statistics.matthewscc()


@register
@alias("pearsonr")
class PearsonCorrelation(_Pooled):
    """The linear correlation of predictions with labels. See F1 for `average`."""

    _statistics = _Moments

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _batches(self, pairs: Pairs) -> list[Pairs]:
        return [[pair] for pair in pairs]

    def _score(self, statistics: _Moments) -> float:
        (first, joint), (_, second) = statistics.scatter
        return _ratio(joint, math.sqrt(first * second), math.nan)


@register
class PCC(EvalMetric):
    """Matthews's coefficient for any number of classes, over all samples; NaN if undefined.

    `lcm` and `gcm` are the local and the global confusion matrix, indexed by [prediction, label].
    """

    lcm: np.ndarray
    gcm: np.ndarray

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        self.k = 2
        super().__init__(name, output_names, label_names, has_global_stats=has_global_stats)

    def update(self, labels: Any, preds: Any) -> None:
        truth, guess = np.hstack([_classes(*pair) for pair in paired(labels, preds)])
        if min(truth.min(initial=0), guess.min(initial=0)) < 0:
            raise ValueError("PCC needs classes that are numbered from 0, but got a negative one")
        needed = int(max(truth.max(initial=0), guess.max(initial=0))) + 1
        if needed > self.k:
            self.lcm, self.gcm = (np.pad(x, (0, needed - self.k)) for x in (self.lcm, self.gcm))
            self.k = needed
        for confusion in (self.lcm, self.gcm):
            np.add.at(confusion, (guess, truth), 1)
        self.num_inst += 1
        self.global_num_inst += 1
        self.sum_metric = _class_correlation(self.lcm, math.nan) * self.num_inst
        self.global_sum_metric = _class_correlation(self.gcm, math.nan) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self.lcm = np.zeros((self.k, self.k))
        self.gcm = np.zeros((self.k, self.k))

    def reset_local(self) -> None:
        super().reset_local()
        self.lcm = np.zeros((self.k, self.k))
