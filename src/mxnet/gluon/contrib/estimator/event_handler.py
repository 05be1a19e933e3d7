"""The events of an Estimator, and the handlers that come with it."""

from mxnet.gluon.contrib.estimator.checkpoints import CheckpointHandler
from mxnet.gluon.contrib.estimator.events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    TrainBegin,
    TrainEnd,
)
from mxnet.gluon.contrib.estimator.events import EventHandler as EventHandler
from mxnet.gluon.contrib.estimator.progress import LoggingHandler
from mxnet.gluon.contrib.estimator.steps import (
    GradientUpdateHandler,
    MetricHandler,
    ValidationHandler,
)
from mxnet.gluon.contrib.estimator.stopping import EarlyStoppingHandler, StoppingHandler

__all__ = [
    "BatchBegin",
    "BatchEnd",
    "CheckpointHandler",
    "EarlyStoppingHandler",
    "EpochBegin",
    "EpochEnd",
    "GradientUpdateHandler",
    "LoggingHandler",
    "MetricHandler",
    "StoppingHandler",
    "TrainBegin",
    "TrainEnd",
    "ValidationHandler",
]
