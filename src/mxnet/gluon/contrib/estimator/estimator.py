"""A ready-made training loop, whose every step is a handler that can be replaced."""

import copy
import logging
import string
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from mxnet import metric
from mxnet.context import Context, cpu, gpu, num_gpus
from mxnet.gluon import Trainer
from mxnet.gluon.contrib.estimator import events
from mxnet.gluon.contrib.estimator.batch_processor import BatchProcessor
from mxnet.gluon.contrib.estimator.progress import LoggingHandler
from mxnet.gluon.contrib.estimator.steps import (
    GradientUpdateHandler,
    MetricHandler,
    ValidationHandler,
)
from mxnet.gluon.contrib.estimator.stopping import StoppingHandler
from mxnet.gluon.contrib.estimator.utils import (
    _check_event_handlers,
    _check_metrics,
    check_fed,
    listed,
)
from mxnet.gluon.data import DataLoader
from mxnet.gluon.loss import Loss, SoftmaxCrossEntropyLoss

__all__ = ["Estimator"]


class _Listeners(NamedTuple):
    """The handlers of each event, in the order in which they are called."""

    train_begin: list[Any]
    epoch_begin: list[Any]
    batch_begin: list[Any]
    batch_end: list[Any]
    epoch_end: list[Any]
    train_end: list[Any]

    def tell(self, event: str, estimator: "Estimator", **details: Any) -> bool:
        """Calls them all, and says whether any asked to stop."""
        answers = [getattr(each, event)(estimator, **details) for each in getattr(self, event)]
        return any(answers)


_EVENTS = (
    *(events.TrainBegin, events.EpochBegin, events.BatchBegin),
    *(events.BatchEnd, events.EpochEnd, events.TrainEnd),
)


class Estimator:
    """Trains and validates `net` under `loss`.

    Parameters that lack values get them from `initializer`. By default it trains with SGD on the
    CPU, reports the loss (and for a classifier the accuracy), and validates with the same net and
    loss and with copies of the training metrics. It reports through `logger`.
    """

    def __init__(
        self,
        net: Any,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Any = None,
        val_net: Any = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss = _demand(loss, Loss, "loss")
        self.val_loss = loss if val_loss is None else _demand(val_loss, Loss, "val_loss")
        processor = batch_processor or BatchProcessor()
        self.batch_processor = _demand(processor, BatchProcessor, "batch_processor")
        if trainer is not None:
            _demand(trainer, Trainer, "trainer")
        self.context = listed(context, Context, "contexts") or [gpu() if num_gpus() else cpu()]
        for each in self.context:
            if each.device_type == "gpu" and not 0 <= each.device_id < num_gpus():
                raise AssertionError(
                    f"{each} is not available: remx runs only on the CPU, and REMX_GPUS has it "
                    f"pretend {num_gpus()} GPUs"
                )
        training = _check_metrics(train_metrics) or _default_metrics(loss)
        validation = _check_metrics(val_metrics) or copy.deepcopy(training)
        # One object cannot keep the scores of both.
        validation = [copy.deepcopy(each) if each in training else each for each in validation]
        self._train_metrics = _labelled(training, "training")
        self._val_metrics = _labelled(validation, "validation")
        # Outside logging's hierarchy, so that estimators share no handlers.
        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis, self._is_validating = 0, False
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer specified: using SGD at a rate of 0.001", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = trainer

    def _initialize(self, initializer: Any) -> None:
        params = self.net.collect_params()
        bare = [param for param in params.values() if not _has_contexts(param)]
        if initializer is not None and not bare:
            message = "Network already fully initialized, so the initializer is not used"
            warnings.warn(message, stacklevel=3)
        default = {} if initializer is None else {"default_init": initializer}
        for param in bare:
            param.initialize(ctx=self.context, **default)

    @property
    def train_metrics(self) -> list[metric.EvalMetric]:
        """The metrics of the training data, over the present epoch."""
        return self._train_metrics

    @property
    def val_metrics(self) -> list[metric.EvalMetric]:
        """The metrics of the latest evaluation."""
        return self._val_metrics

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for a number of `epochs` or of `batches`.

        Handlers for the weights, metrics, validation and logging are added unless they are given.
        """
        _demand(train_data, DataLoader, "train_data")
        if val_data is not None:
            _demand(val_data, DataLoader, "val_data")
        if bool(epochs) == bool(batches) or (epochs or batches or 0) < 0:
            raise ValueError(f"give a positive number for one of {epochs=} and {batches=}")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        handlers = self._prepare_default_handlers(val_data, event_handlers)
        listeners = self._categorize_handlers(handlers)
        listeners.tell("train_begin", self)
        while not self._run_epoch(train_data, self.batch_processor.fit_batch, listeners):
            pass
        listeners.tell("train_end", self)

    def evaluate(
        self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None
    ) -> None:
        """Score the validation net on this data; the results are in `val_metrics`."""
        _demand(val_data, DataLoader, "val_data")
        defaults = MetricHandler(self.val_metrics), LoggingHandler(metrics=self.val_metrics)
        listeners = self._categorize_handlers(self._completed(event_handlers, *defaults))
        for each in self.val_metrics:
            each.reset()
        outer = self.batch_axis, self._is_validating
        self.batch_axis, self._is_validating = batch_axis, True
        try:
            self._run_epoch(val_data, self.batch_processor.evaluate_batch, listeners)
        finally:
            self.batch_axis, self._is_validating = outer

    def _run_epoch(self, data: Any, process: Callable[..., Any], listeners: _Listeners) -> bool:
        """One pass over the data. Says whether a handler asked to stop training."""
        listeners.tell("epoch_begin", self)
        batch = None
        for batch in data:
            listeners.tell("batch_begin", self, batch=batch)
            _, label, pred, loss = process(self, batch, self.batch_axis)
            if listeners.tell("batch_end", self, batch=batch, pred=pred, label=label, loss=loss):
                break
        if batch is None and not self._is_validating:
            raise ValueError("train_data gave no batches")
        return listeners.tell("epoch_end", self)

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[Any]:
        defaults: list[Any] = [GradientUpdateHandler(), MetricHandler(self.train_metrics)]
        if val_data is not None:
            defaults.append(ValidationHandler(val_data, self.evaluate))
        defaults.append(LoggingHandler(metrics=self.train_metrics))
        # It comes after the users' handlers, since resuming a checkpoint lowers its limits.
        return self._completed(event_handlers, *defaults, always=[StoppingHandler()])

    def _completed(self, given: Any, *defaults: Any, always: Any = ()) -> list[Any]:
        """The given handlers and the defaults of other classes than theirs, by priority."""
        handlers = _check_event_handlers(given)
        for handler in handlers:
            check_fed(handler, self.train_metrics + self.val_metrics)
        lacking = [x for x in defaults if not any(isinstance(own, type(x)) for own in handlers)]
        return sorted([*handlers, *lacking, *always], key=lambda x: getattr(x, "priority", 0))

    def _categorize_handlers(self, event_handlers: list[Any]) -> _Listeners:
        return _Listeners(*([x for x in event_handlers if isinstance(x, kind)] for kind in _EVENTS))


def _demand(value: Any, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be a Gluon {kind.__name__}, not {type(value).__name__}")
    return value


def _has_contexts(param: Any) -> bool:
    """Whether it was initialized, even if its values still wait for a shape."""
    try:
        return bool(param.list_ctx())
    except RuntimeError:
        return False


def _default_metrics(loss: Loss) -> list[metric.EvalMetric]:
    mean = metric.Loss(loss.name.rstrip(string.digits))
    return [metric.Accuracy(), mean] if isinstance(loss, SoftmaxCrossEntropyLoss) else [mean]


def _labelled(metrics: list[metric.EvalMetric], phase: str) -> list[metric.EvalMetric]:
    for each in metrics:
        each.name = f"{phase} {str(each.name).removeprefix('training ').removeprefix(phase + ' ')}"
    return metrics
