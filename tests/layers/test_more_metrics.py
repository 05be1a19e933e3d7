import numpy as np
import pytest

from mxnet import metric, nd

RNG = np.random.default_rng(0)
LABELS, SCORES = RNG.integers(0, 2, (3, 20)), RNG.random((3, 20, 2))


def f1(truth, guess):
    return 2 * (truth & guess).sum() / (truth.sum() + guess.sum())


def correlation(truth, guess):
    return np.corrcoef(truth, guess)[0, 1]


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize(
    ("name", "score"), [("f1", f1), ("mcc", correlation), ("pearsonr", correlation)]
)
def test_batches_are_averaged_or_pooled(name, score, average):
    made = metric.create(**metric.create(name, average=average).get_config())
    guesses = SCORES.argmax(2)
    for i, preds in enumerate(guesses + 1e6 if name == "pearsonr" else SCORES):
        if i == 1:
            made.reset_local()
        made.update(nd.array(LABELS[i]), nd.array(preds))
    for (_, found), first in ((made.get(), 1), (made.get_global(), 0)):
        truth, guess = LABELS[first:], guesses[first:]
        pooled, each = score(truth.ravel(), guess.ravel()), list(map(score, truth, guess))
        assert type(found) is float
        assert found == pytest.approx(pooled if average == "micro" else np.mean(each))


def test_pcc_correlates_one_hot_classes():
    truth, guess = np.array([0, 1, 1, 3, 2, 2]), np.array([0, 1, 0, 3, 3, 2])
    made = metric.PCC()
    for part in (slice(3), slice(3, None)):
        made.update([nd.array(truth[part])], [nd.array(np.eye(4)[guess[part]])])
    x, y = (np.eye(4)[c] - np.eye(4)[c].mean(0) for c in (truth, guess))
    assert made.get()[1] == pytest.approx((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()))


def test_likelihoods():
    pred, made = nd.array([[0.5, 0.5], [0.875, 0.125], [1, 0]]), metric.Perplexity(9, axis=0)
    made.update([nd.array([0, 1, 9])], [pred.T])
    assert made.get() == made.get_global() == ("perplexity", pytest.approx(4))
    made = metric.create("nll_loss")
    made.update([nd.array([0, 1, 0])], [pred])
    assert made.get()[1] == pytest.approx(np.log(16) / 3)


def test_functions_are_metrics():
    made = metric.create([lambda y, p: (abs(y - p).sum(), y.size), "torch"])
    made.update([nd.array([1, 2])], [nd.array([2, 5])])
    assert made.get() == (["custom(<lambda>)", "torch"], [2.0, 3.5])
    assert type(made.get()[1][0]) is float
    lenient = metric.np(np.dot, allow_extra_outputs=True)
    lenient.update([nd.ones(2)], [nd.ones(2), nd.ones(5)])
    assert lenient.get() == ("dot", 2)


@pytest.mark.parametrize(
    ("name", "labels"), [("f1", [0, 1, 2]), ("pcc", [0, -1, 1]), ("pearsonr", [0, 1])]
)
def test_a_bad_batch_leaves_no_trace(name, labels):
    made = metric.create(name)
    with pytest.raises(ValueError):
        made.update([nd.array([0, 1]), nd.array(labels)], [nd.array([0, 1]), nd.array([0, 1, 1])])
    assert made.num_inst == 0


@pytest.mark.parametrize("classes", [2, 21, 300])
def test_the_accuracy_of_pixels(classes):
    random = np.random.default_rng(0)
    scores = random.choice([0, 1, 2, np.nan], (2, classes, 20, 30), p=[0.5, 0.4, 0.099, 0.001])
    labels, accuracy = random.integers(3, size=(2, 20, 30)), metric.Accuracy()
    accuracy.update([nd.array(labels)], [nd.array(scores)])
    assert accuracy.get()[1] == pytest.approx((scores.argmax(1) == labels).mean())


def test_a_custom_metric_may_write_to_its_arrays():
    array = nd.ones(3)
    metric.np(lambda label, pred: pred.fill(0) or 1).update([array], [array])
    assert array.asnumpy().tolist() == [1, 1, 1]


def test_the_error_of_single_numbers():
    error = metric.RMSE()
    error.update([np.array(1.0)], [np.array(4.0)])
    assert error.get()[1] == 3
