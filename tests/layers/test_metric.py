import math

import pytest

from mxnet import metric, nd

SCORES = [[0.1, 0.6, 0.3], [0.5, 0.2, 0.3], [0.2, 0.1, 0.7], [0.3, 0.3, 0.4]]
CLASSES = [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("name", "options", "labels", "preds", "want"),
    [
        ("acc", {}, CLASSES, SCORES, 0.5),
        ("acc", {}, CLASSES, [1, 2, 1, 0], 0.75),
        ("accuracy", {"axis": 0}, [1, 0, 0], SCORES, 2 / 3),
        ("top_k_acc", {"top_k": 2}, CLASSES, SCORES, 0.75),
        ("top_k_acc", {"top_k": 9}, CLASSES, SCORES, 1),
        ("ce", {}, CLASSES, SCORES, -math.log(0.6 * 0.3 * 0.1 * 0.4) / 4),
        ("mae", {}, [1, 2], [[2], [5]], 2),
        ("mse", {}, [1, 2], [2, 5], 5),
        ("rmse", {}, [[1], [2]], [2, 5], math.sqrt(5)),
        ("loss", {}, [0], [[1, 2], [3, 6]], 3),
    ],
)
def test_value_is_a_python_float(name, options, labels, preds, want):
    original = metric.create(name, **options)
    measure = metric.create(original.get_config())
    assert math.isnan(measure.get()[1])
    measure.update(nd.array(labels), nd.array(preds))
    measure.update([nd.array(labels)], [nd.array(preds)])
    assert measure.get() == (original.name, pytest.approx(want))
    assert type(measure.get()[1]) is float


def test_global_totals_survive_a_local_reset():
    both = metric.create(["acc", "mae"])
    both.update(nd.array([1, 1]), nd.array([1, 1]))
    both.reset_local()
    both.update(nd.array([1, 1]), nd.array([3, 3]))
    assert both.get() == (["accuracy", "mae"], [0, 2])
    assert both.get_global_name_value() == [("accuracy", 0.5), ("mae", 1)]
    assert str(both) == "EvalMetric: {'accuracy': 0.0, 'mae': 2.0}"
    both.reset()
    assert math.isnan(both.get_metric(1).get_global()[1])
    with pytest.raises(ValueError, match="no metric 2"):
        both.get_metric(2)


def test_update_dict_selects_by_name():
    both = metric.CompositeEvalMetric()
    both.add(metric.MAE("near", output_names=["a"], label_names=["y"]))
    both.add(metric.MAE("far", output_names=["b"], label_names=["y"]))
    both.update_dict({"x": nd.ones(1), "y": nd.zeros(1)}, {"a": nd.ones(1), "b": nd.ones(1) * 7})
    assert both.get_name_value() == [("near", 1), ("far", 7)]


def test_a_mismatch_counts_nothing():
    accuracy = metric.Accuracy()
    with pytest.raises(ValueError, match="do not match"):
        accuracy.update([nd.ones(2), nd.ones(3)], [nd.ones(2), nd.ones((2, 4))])
    assert accuracy.num_inst == 0


def test_a_registered_subclass_is_created_by_name():
    @metric.register
    class BatchCount(metric.EvalMetric):
        def update(self, labels, preds):
            self.sum_metric, self.num_inst = self.sum_metric + 1, 1

    counter = metric.create("batchcount", "batches")
    counter.update(None, None)
    assert counter.get_global() == ("batches", 1)
