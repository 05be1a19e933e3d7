import numpy as np
import pytest

import mxnet as mx
from mxnet.notebook import callback


def fit(*watchers):
    """Two epochs of five batches, with a model that is right about three samples in four."""
    labels = np.tile([0, 0, 0, 1], 5)
    train, held_out = (mx.io.NDArrayIter(np.ones((20, 1)), labels, 4) for _ in range(2))
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
    mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax")).fit(
        train, held_out, initializer=mx.init.Zero(), num_epoch=2, **callback.args_wrapper(*watchers)
    )


@pytest.fixture
def no_display(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("bokeh.io"), "show", lambda *_, **__: None)


def test_the_logger_keeps_a_table_of_each_kind():
    pytest.importorskip("pandas")
    logger = callback.PandasLogger(4, frequent=2)
    fit(logger)
    train = logger.train_df
    assert train.minibatch_count.tolist() == [0, 2, 4] * 2
    assert train.epoch.tolist() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(train.records_per_sec, 4 * train.batches_per_sec)
    assert logger.eval_df.accuracy.tolist() == [0.75, 0.75]
    assert len(logger.all_dataframes["epoch"]) == 2


def test_a_learning_curve_has_both_lines(no_display):
    chart = callback.LiveLearningCurve("accuracy", frequent=2)
    fit(chart)
    lines = [line.data_source.data["y"] for line in chart.fig.renderers]
    assert lines == [[0.75] * 6, [0.75] * 2]
    with pytest.raises(ValueError, match="no metric 'loss'"):
        fit(callback.LiveLearningCurve("loss"))


def test_a_time_series_gains_points(no_display):
    chart = callback.LiveTimeSeries(title="Reward")
    for value in (3, 1):
        chart.update_chart_data(value)
    (line,) = chart.fig.renderers
    assert line.data_source.data["y"] == [3, 1]
