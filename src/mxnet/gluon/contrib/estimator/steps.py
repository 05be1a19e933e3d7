"""The handlers that do the work of training: updating weights and metrics, and validating."""

from collections.abc import Callable
from typing import Any

from mxnet.gluon.contrib.estimator.events import BatchEnd, EpochBegin, Periodic
from mxnet.gluon.contrib.estimator.utils import _check_metrics
from mxnet.metric import Loss


class GradientUpdateHandler(BatchEnd):
    """Takes the trainer's step after each batch, before any other handler runs."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        losses = kwargs["loss"]
        estimator.trainer.step(sum(map(len, losses)) if isinstance(losses, list) else len(losses))


class MetricHandler(EpochBegin, BatchEnd):
    """Feeds each batch to the metrics, and resets them when an epoch begins."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = _check_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for each in self.metrics:
            each.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for each in self.metrics:
            each.update(kwargs["label"], kwargs["loss" if isinstance(each, Loss) else "pred"])


class ValidationHandler(Periodic):
    """Calls `eval_fn`, usually the estimator's `evaluate`, every so many epochs or batches."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        super().__init__(epoch_period, batch_period)
        self.val_data, self.eval_fn = val_data, eval_fn
        self.priority, self.event_handlers = priority, event_handlers

    def _act(self, estimator: Any) -> None:
        axis, handlers = estimator.batch_axis, self.event_handlers
        self.eval_fn(val_data=self.val_data, batch_axis=axis, event_handlers=handlers)
