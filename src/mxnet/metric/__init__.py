"""Running measures of a model's quality."""

from mxnet import ndarray as ndarray  # GluonTS reaches it through this module
from mxnet.metric.averages import MAE, MSE, RMSE, Accuracy, CrossEntropy, Loss, TopKAccuracy
from mxnet.metric.base import (
    CompositeEvalMetric,
    EvalMetric,
    alias,
    check_label_shapes,
    create,
    register,
)

__all__ = [
    "MAE",
    "MSE",
    "RMSE",
    "Accuracy",
    "CompositeEvalMetric",
    "CrossEntropy",
    "EvalMetric",
    "Loss",
    "TopKAccuracy",
    "alias",
    "check_label_shapes",
    "create",
    "register",
]
