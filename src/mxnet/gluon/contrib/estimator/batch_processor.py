"""What an Estimator does with one batch."""

from typing import Any

from mxnet import autograd
from mxnet.gluon.utils import split_and_load

__all__ = ["BatchProcessor"]


class BatchProcessor:
    """Runs a net on a batch of (data, label). Subclass it for other kinds of batch or model.

    Both methods return the data, labels, predictions and losses, each as a list by context.
    """

    def _get_data_and_label(self, batch: Any, ctx: Any, batch_axis: int = 0) -> tuple[Any, Any]:
        data, label = (split_and_load(part, ctx, batch_axis) for part in (batch[0], batch[1]))
        return data, label

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> Any:
        """The forward pass of the validation net."""
        inputs, truths = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        return _forward(estimator.val_net, estimator.val_loss, inputs, truths)

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> Any:
        """The forward and backward passes. GradientUpdateHandler then changes the weights."""
        inputs, truths = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            results = _forward(estimator.net, estimator.loss, inputs, truths)
        autograd.backward(results[-1])
        return results


def _forward(net: Any, loss: Any, inputs: Any, truths: Any) -> tuple[Any, Any, Any, Any]:
    outputs = list(map(net, inputs))
    return inputs, truths, outputs, list(map(loss, outputs, truths))
