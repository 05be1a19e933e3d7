"""The handlers that end training."""

import math
from typing import Any

from mxnet.gluon.contrib.estimator.events import BatchEnd, EpochEnd, TrainBegin, TrainEnd
from mxnet.gluon.contrib.estimator.utils import direction_of, reading
from mxnet.metric import EvalMetric


class StoppingHandler(TrainBegin, BatchEnd, EpochEnd):
    """Stops after so many epochs or batches. Without limits of its own, it has those of `fit`."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch = max_epoch, max_batch
        self._follows_fit = max_epoch is None and max_batch is None
        self.current_epoch = self.current_batch = 0
        self.stop_training = False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self._follows_fit:
            self.max_epoch, self.max_batch = estimator.max_epoch, estimator.max_batch
        self.current_epoch = self.current_batch = 0
        self.stop_training = False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_batch += 1
        self.stop_training |= self.current_batch >= (self.max_batch or math.inf)
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_epoch += 1
        self.stop_training |= self.current_epoch >= (self.max_epoch or math.inf)
        return self.stop_training


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Stops once `monitor` has gone `patience` epochs without beating its best by `min_delta`.

    The first value to beat is `baseline`. `mode` says whether "min" or "max" is better; "auto"
    takes "min" for losses and errors.
    """

    def __init__(
        self,
        monitor: EvalMetric,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        self._direction = direction_of(monitor, mode)
        self.monitor, self.baseline = monitor, baseline
        self.min_delta, self.patience = min_delta, patience
        self._start_over()

    def _start_over(self) -> None:
        self.best = -self._direction * math.inf if self.baseline is None else self.baseline
        self.wait = self.current_epoch = self.stopped_epoch = 0
        self.stop_training = False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._start_over()

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        value = reading(self.monitor, estimator)
        if self._direction * (value - self.best) > self.min_delta:
            self.best, self.wait = value, 0
        elif not math.isnan(value):
            self.wait += 1
            if self.wait >= self.patience:
                self.stop_training, self.stopped_epoch = True, self.current_epoch
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            message = "[Epoch %d] Stopped early, since %s no longer improves"
            estimator.logger.info(message, self.stopped_epoch, self.monitor.name)
