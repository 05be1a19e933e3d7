"""Checks of the metrics and handlers that users pass."""

import math
from typing import Any

from mxnet import metric
from mxnet.gluon.contrib.estimator.events import EventHandler
from remx.core.notices import warn_once


def listed(given: Any, kind: type, what: str) -> list[Any]:
    """None, one object or several as a list, if all are of this kind."""
    items = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not isinstance(item, kind):
            raise ValueError(f"{what} must be of the class {kind.__name__}, but one is {item!r}")
    return items


def _check_metrics(metrics: Any) -> list[metric.EvalMetric]:
    """The metrics in a list, with composites taken apart."""
    found: list[metric.EvalMetric] = []
    for each in listed(metrics, metric.EvalMetric, "metrics"):
        is_composite = isinstance(each, metric.CompositeEvalMetric)
        found += _check_metrics(each.metrics) if is_composite else [each]
    return found


def _check_event_handlers(handlers: Any) -> list[Any]:
    return listed(handlers, EventHandler, "event handlers")


def check_fed(handler: EventHandler, fed: list[metric.EvalMetric]) -> None:
    """Refuses a handler that watches a metric which nothing will update."""
    for name, value in vars(handler).items():
        if "metric" in name or "monitor" in name:
            for each in value if isinstance(value, list | tuple) else [value]:
                if isinstance(each, metric.EvalMetric) and each not in fed:
                    raise ValueError(
                        f"{type(handler).__name__} watches the metric {each.name!r}, which is not "
                        "the estimator's; take one from its train_metrics or val_metrics"
                    )


_ERRORS = (
    *(metric.Loss, metric.MAE, metric.MSE, metric.RMSE),
    *(metric.CrossEntropy, metric.NegativeLogLikelihood, metric.Perplexity),
)


def direction_of(monitor: Any, mode: str) -> int:
    """1 if a higher value of the metric is better, and -1 if a lower one is."""
    if not isinstance(monitor, metric.EvalMetric) or isinstance(monitor.get()[0], list):
        raise ValueError(f"monitor must be a metric with one value, not {monitor!r}")
    if mode not in ("auto", "min", "max"):
        warn_once(f"{mode=} is not 'auto', 'min' or 'max', and is taken as 'auto'")
    elif mode != "auto":
        return 1 if mode == "max" else -1
    name = str(monitor.name).lower()
    return -1 if isinstance(monitor, _ERRORS) or "loss" in name or "err" in name else 1


def reading(monitor: metric.EvalMetric, estimator: Any) -> float:
    """The metric's value, with a warning if there is none."""
    name, value = monitor.get()
    if math.isnan(value):
        estimator.logger.warning("%s has no value; a validation metric needs val_data", name)
    return value
