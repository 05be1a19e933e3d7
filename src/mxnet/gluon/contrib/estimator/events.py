"""The moments of training at which a handler can be called.

A handler derives from the classes of the moments that it wants. Handlers are called in the order
of their `priority`, lowest first; it is 0 if they have none.
"""

from typing import Any


class EventHandler:
    """The base of all handlers."""


class TrainBegin(EventHandler):
    """Called once, before the first epoch."""

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Prepare for a run."""


class TrainEnd(EventHandler):
    """Called once, after the last epoch."""

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Conclude a run."""


class EpochBegin(EventHandler):
    """Called before each pass over the data."""

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Prepare for an epoch."""


class EpochEnd(EventHandler):
    """Called after each pass over the data, even one that was cut short."""

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Return True to stop training."""
        return False


class BatchBegin(EventHandler):
    """Called before each batch."""

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Gets the keyword `batch`."""


class BatchEnd(EventHandler):
    """Called after each batch."""

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Gets `batch`, and lists by context `pred`, `label` and `loss`. True ends the epoch."""
        return False


class Periodic(TrainBegin, BatchEnd, EpochEnd):
    """Acts after every `batch_period` batches and every `epoch_period` epochs; None is never."""

    def __init__(self, epoch_period: int | None, batch_period: int | None) -> None:
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.current_epoch = self.current_batch = 0

    def _act(self, estimator: Any) -> None:
        """While it runs, the counters do not yet include the batch or epoch that has just ended."""
        raise NotImplementedError

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch = self.current_batch = 0

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.batch_period and (self.current_batch + 1) % self.batch_period == 0:
            self._act(estimator)
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.epoch_period and (self.current_epoch + 1) % self.epoch_period == 0:
            self._act(estimator)
        self.current_epoch += 1
