"""Metrics made from users' functions."""

from collections.abc import Callable
from typing import Any

import numpy

from mxnet.metric.base import EvalMetric, Names, as_arrays, check_label_shapes, register
from mxnet.ndarray import NDArray


def _plain(value: Any) -> Any:
    """A Python number, unless the function gave several."""
    array = value.asnumpy() if isinstance(value, NDArray) else numpy.asarray(value)
    return array.item() if array.size == 1 else array


@register
class CustomMetric(EvalMetric):
    """Averages `feval(label, pred)`, which takes NumPy arrays and gives a score or (sum, count).

    With `allow_extra_outputs`, predictions beyond the last label are left out.
    """

    def __init__(
        self,
        feval: Callable[..., Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            own = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({own})" if "<" in own else own
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        labels, preds = ([x.copy() for x in as_arrays(given)] for given in (labels, preds))
        if not self._allow_extra_outputs:
            check_label_shapes(labels, preds)
        for score in list(map(self._feval, labels, preds)):
            total, count = map(_plain, score if isinstance(score, tuple) else (score, 1))
            self.sum_metric, self.num_inst = self.sum_metric + total, self.num_inst + count
            self.global_sum_metric += total
            self.global_num_inst += count

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("a CustomMetric holds a function, which no configuration can")


def np(
    numpy_feval: Callable[..., Any], name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """The CustomMetric of a function of NumPy arrays."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
