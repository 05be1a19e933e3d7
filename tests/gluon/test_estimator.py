import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.contrib import estimator as est

X = np.random.default_rng(0).standard_normal((6, 2)).astype("float32")
Y = X @ np.float32([1, -2])
DATA = gluon.data.DataLoader(gluon.data.ArrayDataset(X, Y), batch_size=2)


def regression(rate=0.1, momentum=0.0, **options):
    net = gluon.nn.Dense(1, use_bias=False, prefix="line_")
    net.hybridize()
    net.initialize(mx.init.Zero(), options.get("context", mx.cpu()))
    settings = {"learning_rate": rate, "momentum": momentum}
    trainer = gluon.Trainer(net.collect_params(), "sgd", settings)
    loss = gluon.loss.L2Loss()
    return est.Estimator(net, loss, trainer=trainer, **options)


def weight_of(model):
    return model.net.weight.list_data()[0].asnumpy()[0]


@pytest.mark.parametrize("contexts", [1, 2])
@pytest.mark.parametrize(("length", "steps"), [({"epochs": 2}, 6), ({"batches": 4}, 4)])
def test_fit_is_the_plain_loop(length, steps, contexts, capsys):
    model, w = regression(context=list(map(mx.cpu, range(contexts)))), np.zeros(2)
    model.fit(DATA, DATA, **length)
    for step in range(steps):
        x, y = X.reshape(3, 2, 2)[step % 3], Y.reshape(3, 2)[step % 3]
        w -= 0.1 * (x @ w - y) @ x / 2
    assert_allclose(weight_of(model), w, rtol=1e-5)
    loss = np.mean((X @ w - Y) ** 2) / 2
    assert model.val_metrics[0].get() == ("validation l2loss", pytest.approx(loss, rel=1e-4))
    assert f"validation l2loss: {loss:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("unit", "first", "total", "periods"),
    [("epochs", 1, 3, (1, None)), ("batches", 3, 9, (1, None)), ("batches", 3, 9, (None, 1))],
)
def test_resuming_equals_never_stopping(tmp_path, unit, first, total, periods):
    options = dict(zip(("epoch_period", "batch_period"), periods), resume_from_checkpoint=True)
    for length in (first, total):
        model = regression(momentum=0.9)
        handler = est.CheckpointHandler(tmp_path, "a+b", max_checkpoints=2, **options)
        model.fit(DATA, event_handlers=handler, **{unit: length})
    straight = regression(momentum=0.9)
    straight.fit(DATA, **{unit: total})
    assert_allclose(weight_of(model), weight_of(straight), rtol=1e-6)
    assert len(list(tmp_path.glob("*.params"))) == 2
    assert "line_weight" in mx.sym.load(str(tmp_path / "a+b-symbol.json")).list_arguments()
    with pytest.raises(ValueError, match="ask for more"):
        model.fit(DATA, event_handlers=handler, **{unit: total})


@pytest.mark.parametrize(("rate", "epochs"), [(0.1, 5), (0, 3)])
def test_a_loss_is_best_when_lowest(tmp_path, rate, epochs):
    model = regression(rate)
    (loss,) = model.val_metrics
    early = est.EarlyStoppingHandler(loss, patience=2)
    saver = est.CheckpointHandler(tmp_path, monitor=loss, save_best=True)
    model.fit(DATA, DATA, epochs=5, event_handlers=[early, saver])
    assert (early.current_epoch, saver.best) == (epochs, loss.get()[1])
    best = mx.nd.load(str(tmp_path / "model-best.params"))["weight"]
    assert_allclose(best.asnumpy()[0], weight_of(model))


def test_only_parameters_without_values_are_initialized():
    net = gluon.nn.Dense(1, in_units=1)
    net.bias.initialize()
    net.bias.set_data(mx.nd.array([5]))
    with pytest.warns(UserWarning, match="No trainer"):
        est.Estimator(net, gluon.loss.L2Loss(), initializer=mx.init.Constant(2))
    assert net(mx.nd.ones((1, 1))).asscalar() == 7


def test_mistakes_are_refused():
    model, stranger = regression(), est.LoggingHandler(metrics=mx.metric.MSE())
    with pytest.raises(ValueError, match="not the estimator's"):
        model.fit(DATA, epochs=1, event_handlers=stranger)
    with pytest.raises(ValueError, match="one of"):
        model.fit(DATA, epochs=1, batches=1)
    with pytest.raises(ValueError, match="no batches"):
        model.fit(gluon.data.DataLoader([], batch_size=1), batches=1)
    with pytest.raises(AssertionError, match="only on the CPU"):
        est.Estimator(model.net, model.loss, context=mx.gpu())
