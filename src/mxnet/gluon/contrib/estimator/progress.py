"""The handler that reports on training. Its lines keep MXNet's form, which scripts parse."""

import math
from time import perf_counter
from typing import Any

from mxnet.gluon.contrib.estimator import events
from mxnet.gluon.contrib.estimator.utils import _check_metrics


class LoggingHandler(
    events.TrainBegin,
    events.TrainEnd,
    events.EpochBegin,
    events.EpochEnd,
    events.BatchBegin,
    events.BatchEnd,
):
    """Writes times and metrics to `estimator.logger`, after all other handlers have run.

    It reports each epoch, and if `log_interval` is a number, also every so many batches.
    """

    def __init__(
        self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf
    ) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise ValueError(f"log_interval must be 'epoch' or above 0, not {log_interval!r}")
        self.log_interval, self.priority = log_interval, priority
        self.metrics = _check_metrics(metrics)
        self._start_over()

    def _start_over(self) -> None:
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.train_start = self.epoch_start = self.batch_start = perf_counter()
        self.log_interval_time = 0.0

    def _scores(self) -> list[str]:
        pairs = (pair for each in self.metrics for pair in each.get_name_value())
        return [f"{name}: {value:.4f}" for name, value in pairs]

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._start_over()
        kind, rate = type(estimator.trainer.optimizer).__name__, estimator.trainer.learning_rate
        epochs, batches, log = estimator.max_epoch, estimator.max_batch, estimator.logger.info
        log(f"Training begin: using optimizer {kind} with current learning rate {rate:.4f}")
        log(f"Train for {epochs or batches} {'epochs' if epochs else 'batches'}.")

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.epoch_start = perf_counter()
        if estimator._is_validating:
            estimator.logger.info("Validation Begin")
        else:
            rate = f"current learning rate: {estimator.trainer.learning_rate:.4f}"
            estimator.logger.info(f"[Epoch {self.current_epoch}] Begin, {rate}")

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.batch_start = perf_counter()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.log_interval, int):
            self.log_interval_time += perf_counter() - self.batch_start
            self.processed_samples += kwargs["batch"][0].shape[estimator.batch_axis]
            if self.batch_index % self.log_interval == 0:
                estimator.logger.info(
                    f"[Epoch {self.current_epoch}][Batch {self.batch_index}]"
                    f"[Samples {self.processed_samples}] "
                    f"time/interval: {self.log_interval_time:.3f}s {', '.join(self._scores())}"
                )
                self.log_interval_time = 0.0
        self.batch_index += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        lead = f"[Epoch {self.current_epoch}] Finished in {perf_counter() - self.epoch_start:.3f}s"
        estimator.logger.info(", ".join([lead, *self._scores()]))
        self.current_epoch, self.batch_index = self.current_epoch + 1, 0

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = int(perf_counter() - self.train_start)
        lead = f"Train finished using total {seconds}s with {self.current_epoch} epochs."
        estimator.logger.info(f"{lead} {', '.join(self._scores())}")
