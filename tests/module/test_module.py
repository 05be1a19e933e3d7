"""Modules are compared with least squares worked out in NumPy."""

import logging
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet.contrib.svrg_optimization.svrg_module import SVRGModule
from mxnet.io import DataBatch, NDArrayIter

S = mx.sym
RNG = np.random.RandomState(0)
X, Y, W = (RNG.randn(*shape).astype("float32") for shape in ((12, 3), (12, 1), (1, 3)))
SETTINGS = {"learning_rate": 0.1, "momentum": 0.5}
PLACES = [(1, "local"), (3, "local"), (2, "device")]


def close(got, expected):
    assert_allclose(got.asnumpy() if hasattr(got, "asnumpy") else got, expected, atol=2e-5)


def scores():
    return S.FullyConnected(S.var("data"), num_hidden=1, no_bias=True, name="fc")


def regression():
    return S.LinearRegressionOutput(scores(), name="softmax")


def batches(size=4):
    return NDArrayIter(X, Y, size)


def contexts(count):
    return [mx.cpu(i) for i in range(count)]


def gradient(w, rows=slice(None)):
    return (X[rows] @ w.T - Y[rows]).T @ X[rows] / len(X[rows])


def descended(epochs):
    w, velocity = W, 0
    for start in [0, 4, 8] * epochs:
        velocity = 0.5 * velocity - 0.1 * gradient(w, slice(start, start + 4))
        w = w + velocity
    return w


def fitted(module, epochs=1, **options):
    start = {"fc_weight": mx.nd.array(W)}
    options = {"optimizer_params": SETTINGS, "eval_metric": "mse", **options}
    module.fit(batches(), num_epoch=epochs, arg_params=start, **options)
    return module


def weight(module):
    return module.get_params()[0]["fc_weight"]


def ready(symbol=None, **options):
    module = mx.mod.Module(regression() if symbol is None else symbol, **options)
    module.bind(batches().provide_data, batches().provide_label)
    module.set_params({"fc_weight": W}, {}, allow_missing=True)
    return module


@pytest.mark.parametrize("in_store", "01")
@pytest.mark.parametrize(("count", "kvstore"), PLACES)
def test_fit_predict_and_score(count, kvstore, in_store, monkeypatch):
    monkeypatch.setenv("MXNET_UPDATE_ON_KVSTORE", in_store)
    module = fitted(mx.mod.Module(regression(), context=contexts(count)), 2, kvstore=kvstore)
    close(weight(module), w := descended(2))
    close(module.predict(batches(5)), X @ w.T)
    close(module.predict(X[:7]), X[:7] @ w.T)
    close(module.score(batches(6), "mse")[0][1], np.mean((X @ w.T - Y) ** 2))


@pytest.mark.parametrize("before", [1, 2])
@pytest.mark.parametrize("after", [1, 2])
@pytest.mark.parametrize("in_store", "01")
def test_training_resumes_on_any_contexts(tmp_path, before, after, in_store, monkeypatch):
    monkeypatch.setenv("MXNET_UPDATE_ON_KVSTORE", in_store)
    module = mx.mod.Module(regression(), context=contexts(before))
    fitted(
        module, epoch_end_callback=mx.callback.module_checkpoint(module, tmp_path / "m", 1, True)
    )
    resumed = mx.mod.Module.load(tmp_path / "m", 1, True, context=contexts(after))
    with pytest.warns(UserWarning, match="keeps its parameters"):
        fitted(resumed)
    close(weight(resumed), descended(2))


def test_optimizer_states_run_no_code(tmp_path):
    (tmp_path / "states").write_bytes(pickle.dumps({0: print}))
    with pytest.raises(mx.MXNetError, match="print"):
        fitted(mx.mod.Module(regression())).load_optimizer_states(tmp_path / "states")


def test_parameters_that_are_set_reach_the_store():
    module = ready(context=contexts(2))
    module.init_optimizer(optimizer_params={"learning_rate": 0.1})
    module.set_params({"fc_weight": 2 * W}, {})
    module.forward_backward(next(batches(12)))
    module.update()
    close(weight(module), 2 * W - 0.1 * 3 * gradient(2 * W))


def test_bad_parameters_change_nothing():
    net = S.FullyConnected(S.var("data"), num_hidden=1, name="fc")
    module = ready(S.LinearRegressionOutput(net, name="softmax"))
    for values in ({}, {"fc_bias": np.zeros(2)}):
        with pytest.raises(mx.MXNetError, match="fc_bias"):
            module.set_params({"fc_weight": 0 * W, **values}, {})
    with pytest.raises(ValueError, match="fc_bais"):
        module.set_params({"fc_bais": np.zeros(1)}, {}, allow_missing=True)
    with pytest.raises(mx.MXNetError, match="fc_weight"):
        module.forward(DataBatch([mx.nd.ones((4, 5))]))
    close(module.predict(X), X @ W.T)


def test_fixed_parameters_and_input_gradients():
    module = mx.mod.Module(regression(), context=contexts(2), fixed_param_names=["fc_weight"])
    module.bind(batches().provide_data, batches().provide_label, inputs_need_grad=True)
    fitted(module)
    assert_array_equal(weight(module).asnumpy(), W)
    close(module.get_input_grads()[0], (X[8:] @ W.T - Y[8:]) @ W)


def test_sharing_and_rebinding_keep_the_weights():
    trainer, server = ready(), mx.mod.Module(scores(), label_names=None)
    server.bind([("data", (1, 3))], for_training=False, shared_module=trainer)
    with pytest.warns(UserWarning):
        fitted(trainer)
    close(server.predict(X), X @ descended(1).T)
    trainer.bind([("data", (2, 3))], for_training=False, force_rebind=True)
    close(trainer.predict(X), X @ descended(1).T)


def test_only_parameters_are_compiled_as_weights():
    assert ready()._exec_group.execs[0]._function(False)._root.weights == {1}


def test_states_last_between_batches():
    module = mx.mod.Module(
        S.var("data") + S.var("sum"), ["data"], None, context=contexts(2), state_names=["sum"]
    )
    module.bind([("data", X.shape)], for_training=False)
    module.init_params()
    module.set_states(value=1)
    for merged in (True, False):
        module.forward(DataBatch([X]))
        module.set_states(module.get_outputs(merged))
    close(module.get_states()[0], 1 + 2 * X)


def test_prepare_fetches_sparse_rows():
    net = S.Embedding(S.var("data"), S.var("weight", stype="row_sparse"), 12, 3, sparse_grad=True)
    module = mx.mod.Module(S.make_loss(net), label_names=None)
    module.bind([("data", (2,))])
    module.set_params({"weight": X}, {})
    module.init_optimizer(mx.kv.create("local"), optimizer_params={"learning_rate": 2})
    batch, expected = DataBatch([mx.nd.array([1, 7])]), X.copy()
    for _ in range(2):
        module.prepare(batch, lambda batch: {"weight": batch.data[0]})
        module.forward_backward(batch)
        module.update()
        close(module.get_outputs()[0], expected[[1, 7]])
        expected[[1, 7]] -= 1
    assert module._exec_group.param_arrays[0][0].indices.asnumpy().tolist() == [1, 7]
    close(module.get_params()[0]["weight"], expected)


def test_buckets_share_weights_and_states_in_any_order(tmp_path):
    def network(key):
        a, b = S.var("a", shape=(1,)), S.var("b", shape=(1,))
        return S.make_loss((a + 3 * b if key == 1 else 3 * b + a) * S.var("data")), ["data"], None

    module = mx.mod.BucketingModule(network, 1)
    module.bind([("data", (1,))])
    module.init_params(arg_params={"a": np.zeros(1), "b": np.zeros(1)})
    module.init_optimizer(optimizer_params=SETTINGS)
    for key in (1, 2):
        batch = DataBatch([mx.nd.ones(1)], bucket_key=key, provide_data=[("data", (1,))])
        module.forward_backward(batch)
        module.update()
    module.save_checkpoint(tmp_path / "m", 1)
    loaded = mx.mod.BucketingModule.load(tmp_path / "m", 1, network, 1)
    loaded.bind([("data", (1,))], for_training=False)
    loaded.forward(batch)
    close(loaded.get_params()[0]["a"], [-0.25])
    close(loaded.get_outputs()[0], [-0.25 + 3 * -0.75])


def test_a_chain_with_a_python_loss():
    loss = mx.mod.PythonLossModule(grad_func=lambda out, label: (out - label).asnumpy())
    chain = mx.mod.SequentialModule().add(mx.mod.Module(scores(), label_names=None))
    chain.add(mx.mod.Module(S.identity(S.var("x")), ["x"], None), auto_wiring=True)
    fitted(chain.add(loss, take_labels=True, auto_wiring=True), 2)
    close(weight(chain), descended(2))
    close(chain.predict(batches(5)), X @ descended(2).T)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_feed_forward(tmp_path):
    start = {"fc_weight": mx.nd.array(W)}
    options = {"num_epoch": 3, "epoch_size": 2, "eval_metric": "mse", "eval_data": (X, Y)}
    model = mx.model.FeedForward.create(
        regression(), batches(), arg_params=start, **options, **SETTINGS
    )
    model.save(tmp_path / "m")
    loaded = mx.model.FeedForward.load(tmp_path / "m", 3, numpy_batch_size=5)
    close(loaded.predict(X), X @ descended(2).T)
    assert_array_equal(loaded.predict(batches(5), return_data=True)[2], Y)
    close(
        pickle.loads(pickle.dumps(loaded)).score(batches(), "mse"),
        np.mean((X @ descended(2).T - Y) ** 2),
    )


@pytest.mark.parametrize(("count", "kvstore"), PLACES)
def test_svrg(count, kvstore):
    module = SVRGModule(regression(), context=contexts(count), update_freq=2)
    fitted(module, 3, kvstore=kvstore, optimizer_params={"learning_rate": 0.1})
    w = W
    for epochs in (2, 1):
        snapshot = w
        for rows in [slice(0, 4), slice(4, 8), slice(8, 12)] * epochs:
            w = w - 0.1 * (gradient(w, rows) - gradient(snapshot, rows) + gradient(snapshot))
    close(weight(module), w)


def test_the_monitor_sees_outputs_gradients_and_weights():
    module, monitor = ready(), mx.mon.Monitor(2, lambda x: x.sum(), "fc")
    module.install_monitor(monitor)
    notes = []
    for _ in range(2):
        monitor.tic()
        module.forward_backward(next(batches(12)))
        notes.append({name: float(text) for _, name, text in monitor.toc()})
    assert notes[1] == {}
    expected = {
        "fc_output": X @ W.T,
        "fc_backward_output0": (X @ W.T - Y) @ W,
        "fc_backward_output1": 12 * gradient(W),
        "fc_weight": W,
    }
    assert notes[0] == pytest.approx({name: x.sum() for name, x in expected.items()}, abs=1e-4)


def test_log_lines(caplog):
    callbacks = [mx.callback.Speedometer(4, 2), mx.callback.ProgressBar(4, 4)]
    with caplog.at_level(logging.INFO):
        fitted(mx.mod.Module(regression()), eval_data=batches(), batch_end_callback=callbacks)
    error = np.mean((X @ descended(1).T - Y) ** 2)
    for part in ("Epoch[0] Batch [0-2]\tSpeed: ", "[==--] 50%", "Epoch[0] Train-mse="):
        assert part in caplog.text
    assert "nan" not in caplog.text
    close(float(caplog.messages[-1].removeprefix("Epoch[0] Validation-mse=")), error)


def test_steps_out_of_order_say_what_is_missing():
    with pytest.raises(AssertionError, match="call bind"):
        mx.mod.Module(regression()).init_params()
    with pytest.raises(mx.MXNetError, match="call init_optimizer"):
        ready().update()


@pytest.mark.parametrize("make", [S.shape_array, lambda x: S.argmax(x, axis=1)])
def test_a_gradient_that_is_never_read_may_have_any_shape(make):
    executor = S.Group([make(x := S.var("x")), 2 * x]).simple_bind(mx.cpu(), x=(2, 3))
    executor.forward(is_train=True)
    executor.backward([mx.nd.ones(9), mx.nd.ones((2, 3))])
    close(executor.grad_dict["x"], np.full((2, 3), 2))
    with pytest.raises(mx.MXNetError):
        executor.backward([mx.nd.ones(9), mx.nd.ones(9)])
