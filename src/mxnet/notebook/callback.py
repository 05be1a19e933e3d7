"""Callbacks for `fit` that fill pandas tables or draw Bokeh charts. Each needs its library."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from mxnet.model import BatchEndParam

__all__ = ["LiveBokehChart", "LiveLearningCurve", "LiveTimeSeries", "PandasLogger", "args_wrapper"]


def _readings(param: BatchEndParam) -> dict[str, Any]:
    return {} if param.eval_metric is None else dict(param.eval_metric.get_name_value())


class _Timed:
    def __init__(self) -> None:
        self._started = time.perf_counter()

    def elapsed(self) -> timedelta:
        """The time since it was made."""
        return timedelta(seconds=time.perf_counter() - self._started)


class PandasLogger(_Timed):
    """Keeps a row for every `frequent`-th batch, for each evaluation and for each epoch."""

    def __init__(self, batch_size: int, frequent: int = 50) -> None:
        import pandas

        super().__init__()
        self.batch_size, self.frequent = batch_size, frequent
        self._table = pandas.DataFrame
        self._rows: dict[str, list[dict[str, Any]]] = {"train": [], "eval": [], "epoch": []}
        self._last_row = self._last_epoch = self._started
        self._batches = 0

    train_df = property(lambda self: self._table(self._rows["train"]), doc="The batches' rows.")
    eval_df = property(lambda self: self._table(self._rows["eval"]), doc="The evaluations' rows.")
    epoch_df = property(lambda self: self._table(self._rows["epoch"]), doc="The epochs' rows.")

    @property
    def all_dataframes(self) -> dict[str, Any]:
        """The tables "train", "eval" and "epoch"."""
        return {name: self._table(rows) for name, rows in self._rows.items()}

    def append_metrics(self, metrics: Mapping[str, Any], df_name: str) -> None:
        """Add a row to one of the tables."""
        self._rows[df_name].append(dict(metrics))

    def _log(self, param: BatchEndParam, df_name: str) -> None:
        now = time.perf_counter()
        speed = self._batches / (now - self._last_row)
        self._last_row, self._batches = now, 0
        row = {"batches_per_sec": speed, "records_per_sec": speed * self.batch_size}
        place = {"elapsed": self.elapsed(), "minibatch_count": param.nbatch, "epoch": param.epoch}
        self.append_metrics(_readings(param) | row | place, df_name)

    def train_cb(self, param: BatchEndParam) -> None:
        """For the end of a training batch. After a row, the metric starts anew."""
        self._batches += 1
        if param.nbatch % self.frequent == 0:
            self._log(param, "train")
            if param.eval_metric is not None:
                param.eval_metric.reset_local()

    def eval_cb(self, param: BatchEndParam) -> None:
        """For the end of an evaluation."""
        self._batches += param.nbatch
        self._log(param, "eval")

    def epoch_cb(self, *_: Any) -> None:
        """For the end of an epoch."""
        now = time.perf_counter()
        took, self._last_epoch = timedelta(seconds=now - self._last_epoch), now
        self.append_metrics({"elapsed": self.elapsed(), "epoch_time": took}, "epoch")

    def callback_args(self) -> dict[str, Callable[..., None]]:
        """Keywords for `fit`."""
        return {
            "batch_end_callback": self.train_cb,
            "eval_end_callback": self.eval_cb,
            "epoch_end_callback": self.epoch_cb,
        }


class LiveBokehChart(_Timed):
    """The base of charts that are redrawn during training, at most every `display_freq` seconds.

    A subclass gives `setup_chart`, which returns Bokeh's notebook handle, and `update_chart_data`.
    Without a `pandas_logger`, one is made if `batch_size` is given.
    """

    def __init__(
        self,
        pandas_logger: PandasLogger | None,
        metric_name: str | None,
        display_freq: float = 10,
        batch_size: int | None = None,
        frequent: int = 50,
    ) -> None:
        super().__init__()
        if pandas_logger is None and batch_size is not None:
            pandas_logger = PandasLogger(batch_size, frequent)
        self.pandas_logger, self.metric_name = pandas_logger, metric_name
        self.display_freq, self.frequent = display_freq, frequent
        self._drawn = self._started
        self.handle = self.setup_chart()

    def setup_chart(self) -> Any:
        """Show the empty chart."""
        raise NotImplementedError(f"{type(self).__name__} must define setup_chart")

    def update_chart_data(self, *args: Any) -> None:
        """Give the chart the newest values."""
        raise NotImplementedError(f"{type(self).__name__} must define update_chart_data")

    def interval_elapsed(self) -> bool:
        """Whether it is time to redraw."""
        return time.perf_counter() - self._drawn > self.display_freq

    def _redraw(self) -> None:
        from bokeh.io import push_notebook

        if self.handle is not None:  # there is none outside a notebook
            push_notebook(handle=self.handle)
        self._drawn = time.perf_counter()

    def batch_cb(self, param: BatchEndParam) -> None:
        """For the end of a training batch."""
        if self.interval_elapsed():
            self.update_chart_data()
            self._redraw()

    def eval_cb(self, param: BatchEndParam) -> None:
        """For the end of an evaluation."""
        self.update_chart_data()
        self._redraw()

    def callback_args(self) -> dict[str, Callable[..., None]]:
        """Keywords for `fit`."""
        return {"batch_end_callback": self.batch_cb, "eval_end_callback": self.eval_cb}


class LiveTimeSeries(LiveBokehChart):
    """Values against the time at which they were given. The keywords are those of Bokeh's figure."""

    def __init__(self, **fig_params: Any) -> None:
        self.fig = _figure(**fig_params)
        super().__init__(None, None)

    def setup_chart(self) -> Any:
        """Show the empty chart."""
        self._line = self.fig.line([], [])
        return _shown(self.fig)

    def update_chart_data(self, value: float) -> None:
        """Add a point, and redraw."""
        self._line.data_source.stream({"x": [self.elapsed()], "y": [value]})
        self._redraw()


class LiveLearningCurve(LiveBokehChart):
    """One metric against time: for every `frequent`-th training batch, and for each evaluation."""

    def __init__(self, metric_name: str, display_freq: float = 10, frequent: int = 50) -> None:
        self.fig = _figure(y_axis_label=metric_name)
        self._waiting: dict[str, list[tuple[timedelta, float]]] = defaultdict(list)
        super().__init__(None, metric_name, display_freq, frequent=frequent)

    def setup_chart(self) -> Any:
        """Show the empty chart."""
        self._lines = {
            name: self.fig.line([], [], legend_label=name, line_color=color)
            for name, color in (("Training", "steelblue"), ("Validation", "darkorange"))
        }
        return _shown(self.fig)

    def _note(self, param: BatchEndParam, line: str) -> None:
        readings = _readings(param)
        if self.metric_name not in readings:
            raise ValueError(f"there is no metric {self.metric_name!r} among {list(readings)}")
        self._waiting[line].append((self.elapsed(), readings[self.metric_name]))

    def batch_cb(self, param: BatchEndParam) -> None:
        """For the end of a training batch."""
        if param.nbatch % self.frequent == 0:
            self._note(param, "Training")
        super().batch_cb(param)

    def eval_cb(self, param: BatchEndParam) -> None:
        """For the end of an evaluation."""
        self._note(param, "Validation")
        super().eval_cb(param)

    def update_chart_data(self) -> None:
        """Add the points noted since the last time."""
        while self._waiting:
            line, points = self._waiting.popitem()
            self._lines[line].data_source.stream(dict(zip("xy", map(list, zip(*points)))))


def _figure(**settings: Any) -> Any:
    from bokeh.plotting import figure

    return figure(**{"x_axis_type": "datetime", "x_axis_label": "Elapsed time", **settings})


def _shown(figure: Any) -> Any:
    from bokeh.io import show

    return show(figure, notebook_handle=True)


def args_wrapper(*args: Any) -> dict[str, list[Callable[..., None]]]:
    """Keywords for `fit` that run the callbacks of several loggers and charts."""
    joined: dict[str, list[Callable[..., None]]] = {}
    for source in args:
        for keyword, callback in source.callback_args().items():
            joined.setdefault(keyword, []).append(callback)
    return joined
