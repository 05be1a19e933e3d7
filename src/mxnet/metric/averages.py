"""Metrics that average a score over samples or over batches."""

import math
import warnings
from typing import Any

import numpy as np

from mxnet.metric.base import (
    EvalMetric,
    Names,
    alias,
    as_arrays,
    check_label_shapes,
    paired,
    register,
)
from remx.ops.primitives.sorting import first_maxima


def _classes_and_scores(label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column of class numbers, and a row of scores for each."""
    if pred.ndim < 2 or pred.size != label.size * pred.shape[-1]:
        raise ValueError(f"labels of {label.shape} need a row of scores each, not {pred.shape}")
    return label.reshape(-1, 1).astype(np.int64), pred.reshape(-1, pred.shape[-1])


def _likelihoods(label: np.ndarray, pred: np.ndarray) -> np.ndarray:
    """The probability that was predicted for each sample's class."""
    classes, rows = _classes_and_scores(label, pred)
    return np.take_along_axis(rows, classes, 1).astype(np.promote_types(pred.dtype, np.float32))


class _Average(EvalMetric):
    def __init__(self, name: str, output_names: Names, label_names: Names, **settings: Any) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, **settings)

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        """The numbers that one output's batch adds to the average."""
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        # All are scored first, so that a bad output leaves the totals as they were.
        for scores in [self._scores(*pair) for pair in paired(labels, preds)]:
            self._record(scores.sum(), scores.size)


@register
@alias("acc")
class Accuracy(_Average):
    """The share of right classes. Predictions are classes, or scores along `axis`."""

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        are_classes = pred.shape in (label.shape, (label.size,))
        chosen = pred if are_classes else first_maxima(pred, self.axis)
        truth, guess = check_label_shapes(label.ravel(), chosen.ravel())
        return truth.astype(np.int64) == guess.astype(np.int64)


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(_Average):
    """The share of samples whose class is among the `top_k` with the highest scores."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {top_k}")
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        classes, rows = _classes_and_scores(label, pred)
        count = min(self.top_k, rows.shape[1])
        return (np.argpartition(rows, -count)[:, -count:] == classes).any(axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "name": self.name.removesuffix(f"_{self.top_k}")}


@register
@alias("ce")
class CrossEntropy(_Average):
    """The mean of `-log(p + eps)`, where p is the probability predicted for the right class."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        return -np.log(_likelihoods(label, pred) + self.eps)


@register
@alias("nll_loss")
class NegativeLogLikelihood(_Average):
    """CrossEntropy under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        return -np.log(_likelihoods(label, pred) + self.eps)


@register
class Perplexity(_Average):
    """The exponential of the cross-entropy, over the samples whose label is not `ignore_label`.

    The probabilities lie along `axis`, and count as at least 1e-10.
    """

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)
        self.ignore_label, self.axis = ignore_label, axis

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        counted = label.ravel() != self.ignore_label
        # An ignored label need not be a class.
        classes = np.where(counted, label.ravel(), 0)
        last = pred.shape[self.axis] - 1
        if ((classes < 0) | (classes > last)).any():
            warnings.warn(f"labels outside 0 to {last} count as the nearest class", stacklevel=2)
        chances = _likelihoods(classes.clip(0, last), np.moveaxis(pred, self.axis, -1)).ravel()
        return -np.log(np.maximum(chances[counted], 1e-10))

    def get(self) -> tuple[Any, Any]:
        return self.name, math.exp(super().get()[1])

    def get_global(self) -> tuple[Any, Any]:
        return self.name, math.exp(super().get_global()[1])


def _errors(label: np.ndarray, pred: np.ndarray) -> np.ndarray:
    truth, guess = (each[:, None] if each.ndim == 1 else each for each in (label, pred))
    return np.atleast_1d(np.subtract(truth, guess, dtype=np.float64))


def _mean_square(errors: np.ndarray) -> np.ndarray:
    return np.square(errors, out=errors).mean(keepdims=True)


@register
class MAE(_Average):
    """Each batch's mean absolute error, averaged over the batches."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        return abs(_errors(label, pred)).mean(keepdims=True)


@register
class MSE(_Average):
    """Each batch's mean squared error, averaged over the batches."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        return _mean_square(_errors(label, pred))


@register
class RMSE(_Average):
    """The root of each batch's mean squared error, averaged over the batches."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        return np.sqrt(_mean_square(_errors(label, pred)))


@register
class Loss(EvalMetric):
    """The mean of all elements of the predictions, which are losses already; labels are unused."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: Any, preds: Any) -> None:
        for losses in as_arrays(preds):
            self._record(losses.sum(dtype=np.float64), losses.size)


@register
class Torch(Loss):
    """Loss, under the name that Torch criteria were reported by."""

    def __init__(
        self, name: str = "torch", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """Loss, under the name that Caffe's loss layers were reported by."""

    def __init__(
        self, name: str = "caffe", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)
