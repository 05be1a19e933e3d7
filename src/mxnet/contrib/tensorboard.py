"""Writes a Module's metrics for TensorBoard. It needs the package mxboard."""

import importlib
from typing import Any

__all__ = ["LogMetricsCallback"]


class LogMetricsCallback:
    """A callback that records each metric under its name, or `prefix-name`, against the epoch."""

    def __init__(self, logging_dir: str, prefix: str | None = None) -> None:
        self.prefix = prefix
        self.summary_writer = importlib.import_module("mxboard").SummaryWriter(logging_dir)

    def __call__(self, param: Any) -> None:
        start = "" if self.prefix is None else f"{self.prefix}-"
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            self.summary_writer.add_scalar(start + name, value, global_step=param.epoch)
