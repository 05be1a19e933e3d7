"""The metric protocol, the registry of metrics, and metrics made of others."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import registry
from mxnet.ndarray import NDArray
from remx.core.sparse import densified
from remx.runtime.array import read

Names = Sequence[str] | None


def check_label_shapes(
    labels: Any, preds: Any, wrap: bool = False, shape: bool = False
) -> tuple[Any, Any]:
    """Both arguments, if their lengths (or with `shape`, their shapes) agree.

    With `wrap`, a lone NDArray comes back in a list.
    """
    left, right = (each.shape if shape else len(each) for each in (labels, preds))
    if left != right:
        raise ValueError(f"labels of size {left} do not match predictions of size {right}")
    first, second = (
        [each] if wrap and isinstance(each, NDArray) else each for each in (labels, preds)
    )
    return first, second


def as_arrays(given: Any) -> list[np.ndarray]:
    """One array or several, as a list of NumPy arrays that may only be read, and only now."""
    listed = [given] if isinstance(given, NDArray | np.ndarray) else given
    return [densified(read(x.tensor)) if isinstance(x, NDArray) else np.asarray(x) for x in listed]


def paired(labels: Any, preds: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each output's labels with its predictions."""
    return list(zip(*check_label_shapes(as_arrays(labels), as_arrays(preds))))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _selected(arrays: Mapping[str, Any], names: Names) -> dict[str, Any]:
    return dict(arrays) if names is None else {name: arrays[name] for name in names}


class EvalMetric:
    """A running average, `sum_metric / num_inst`, which a subclass feeds in `update`.

    With `has_global_stats=True` it also feeds `global_sum_metric` and `global_num_inst`, which
    survive `reset_local`. `output_names` and `label_names` choose what `update_dict` uses.
    """

    def __init__(
        self, name: Any, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name: Any = str(name)
        self.output_names, self.label_names = output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def update(self, labels: Any, preds: Any) -> None:
        """Take in a batch: a list of label arrays and a list of as many predictions."""
        raise NotImplementedError(f"{type(self).__name__} must define update(labels, preds)")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """Take in a batch of arrays by name."""
        labels, outputs = _selected(label, self.label_names), _selected(pred, self.output_names)
        self.update(list(labels.values()), list(outputs.values()))

    def _record(self, total: Any, count: int) -> None:
        self.sum_metric += float(total)
        self.global_sum_metric += float(total)
        self.num_inst += count
        self.global_num_inst += count

    def reset(self) -> None:
        """Forget everything."""
        self.sum_metric: Any = 0.0
        self.num_inst: Any = 0
        self.global_sum_metric, self.global_num_inst = 0.0, 0

    def reset_local(self) -> None:
        """Start `get` afresh, but not `get_global`."""
        self.sum_metric, self.num_inst = 0.0, 0

    def get(self) -> tuple[Any, Any]:
        """The name and the value, which is NaN before any update."""
        return self.name, self.sum_metric / self.num_inst if self.num_inst else math.nan

    def get_global(self) -> tuple[Any, Any]:
        """The name and the value since the last full reset."""
        if not self._has_global_stats:
            return self.get()
        count = self.global_num_inst
        return self.name, self.global_sum_metric / count if count else math.nan

    def get_name_value(self) -> list[tuple[str, Any]]:
        """`get` as a list of (name, value) pairs."""
        return list(zip(*map(_listed, self.get())))

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """`get_global` as a list of (name, value) pairs."""
        return list(zip(*map(_listed, self.get_global())))

    def get_config(self) -> dict[str, Any]:
        """What `create` needs to make this metric again."""
        names = {"output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, "name": self.name, **names}

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")
_create = registry.get_create_func(EvalMetric, "metric")


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """A metric from its name, its configuration, a function or itself; a list gives a composite."""
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return _create("custommetric", metric, *args, **kwargs)
    return _create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics that are updated and read together."""

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []  # the base's constructor resets; children must not be
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics += map(create, metrics or ())

    def add(self, metric: Any) -> None:
        """Append anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """The child at `index`."""
        if not -len(self.metrics) <= index < len(self.metrics):
            raise ValueError(f"there is no metric {index} among {len(self.metrics)}")
        return self.metrics[index]

    def _each(self, method: str, *args: Any) -> list[Any]:
        return [getattr(child, method)(*args) for child in self.metrics]

    def _joined(self, method: str) -> tuple[list[str], list[Any]]:
        pairs = [pair for child in self._each(method) for pair in child]
        return [name for name, _ in pairs], [value for _, value in pairs]

    def update(self, labels: Any, preds: Any) -> None:
        self._each("update", labels, preds)

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        self._each(
            "update_dict", _selected(labels, self.label_names), _selected(preds, self.output_names)
        )

    def reset(self) -> None:
        self._each("reset")

    def reset_local(self) -> None:
        self._each("reset_local")

    def get(self) -> tuple[Any, Any]:
        return self._joined("get_name_value")

    def get_global(self) -> tuple[Any, Any]:
        return self._joined("get_global_name_value")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": self._each("get_config")}
