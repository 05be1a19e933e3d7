import copy
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon.contrib.nn import SparseEmbedding, SyncBatchNorm

TWO = [mx.cpu(0), mx.cpu(1)]


def weight():
    param = gluon.Parameter("w", shape=(2,))
    param.initialize("ones", TWO)
    return param


def step(param, trainer):
    with autograd.record():
        costs = [x * 1 for x in param.list_data()]
    autograd.backward(costs)
    trainer.step(1)
    return [x.asnumpy()[0] for x in param.list_data()]


def test_a_registered_store_does_the_summing(monkeypatch):
    monkeypatch.setattr(mx.kv.KVStoreBase, "kv_registry", {})

    @mx.kv.KVStoreBase.register
    class Averaging(mx.kv.TestStore):
        def pushpull(self, key, value, out=None, priority=0):
            super().pushpull(key, [x / len(value) for x in value], value)

    param = weight()
    assert step(param, gluon.Trainer([param], "sgd", {"learning_rate": 1}, "averaging")) == [0, 0]
    with pytest.raises(ValueError, match="has no optimizer"):
        step(param, gluon.Trainer([param], "sgd", kvstore=Averaging(), update_on_kvstore=True))


@pytest.mark.parametrize("make", [lambda: "local", mx.kv.create])
def test_new_values_are_used_and_momentum_is_kept(make):
    param = weight()
    trainer = gluon.Trainer([param], "sgd", {"learning_rate": 1, "momentum": 0.5}, make())
    assert step(param, trainer) == [-1, -1]
    param.set_data(nd.full(2, 10))
    assert step(param, trainer) == [7, 7]
    param.initialize("zeros", TWO, force_reinit=True)
    assert step(param, trainer) == [-3.5, -3.5]


def test_a_parameter_neither_keeps_nor_copies_its_trainer():
    param = weight()
    trainer = gluon.Trainer([param], "sgd")
    assert copy.deepcopy(param)._trainer is None
    reference = weakref.ref(trainer)
    del trainer
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("contexts", [TWO[:1], TWO])
@pytest.mark.parametrize("kind", ["table", "gradient", "hybridized"])
def test_sparse_embeddings_update_only_the_rows_in_use(kind, contexts, tmp_path):
    layer = SparseEmbedding(6, 2) if kind == "table" else gluon.nn.Embedding(6, 2, sparse_grad=True)
    layer.initialize(mx.init.One(), contexts)
    if kind == "hybridized":
        layer.hybridize()
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.5, "wd": 0.5})
    expected = np.ones((6, 2))
    for batches in ([[0, 2, 2], [2, 3, 3]], [[4, 4, 0], [0, 0, 0]]):
        with autograd.record():
            outputs = [layer(nd.array(ids, ctx)) for ids, ctx in zip(batches, contexts)]
        autograd.backward(outputs)
        assert_allclose(outputs[-1].asnumpy(), expected[batches[len(contexts) - 1]])
        assert layer.weight.list_grad()[0].stype == "row_sparse"
        trainer.step(1)
        rows, counts = np.unique(batches[: len(contexts)], return_counts=True)
        expected[rows] -= 0.5 * (counts[:, None] + 0.5 * expected[rows])
    layer.save_parameters(str(tmp_path / "p"))
    assert_allclose(nd.load(str(tmp_path / "p"))["weight"].asnumpy(), expected)
    layer.collect_params().zero_grad()
    assert layer.weight.list_grad()[0].indices.size == 0


def test_rows_pulled_twice_both_reach_the_gradient():
    layer = SparseEmbedding(3, 1)
    layer.initialize(mx.init.Constant(nd.array([[2], [3], [4]])))
    gluon.Trainer(layer.collect_params(), "sgd")
    with autograd.record():
        product = layer(nd.array([0])) * layer(nd.array([2]))
    product.backward()
    assert_array_equal(layer.weight.grad().asnumpy(), [[4], [0], [2]])


def test_misuse_of_a_sparse_parameter():
    param = gluon.Parameter("w", shape=(3, 2), stype="row_sparse")
    param.initialize()
    with pytest.raises(RuntimeError, match="use row_sparse_data"):
        param.data()
    with pytest.raises(RuntimeError, match="create a Trainer"):
        param.row_sparse_data(nd.array([0]))
    gluon.Trainer([param], "sgd", update_on_kvstore=False)
    with pytest.raises(ValueError, match="update_on_kvstore"):
        param.row_sparse_data(nd.array([0]))
    with pytest.raises(RuntimeError, match="already has a Trainer"):
        gluon.Trainer([param], "sgd")


@pytest.mark.parametrize("hybridized", [False, True])
def test_sync_batch_norm_on_one_context(hybridized):
    x, layer = np.random.default_rng(0).normal(2, 3, (8, 3, 5)), SyncBatchNorm()
    layer.initialize()
    layer.hybridize(hybridized)
    with autograd.record():
        y = layer(nd.array(x))
    mean, variance = x.mean((0, 2), keepdims=True), x.var((0, 2), keepdims=True)
    assert_allclose(y.asnumpy(), (x - mean) / np.sqrt(variance + 1e-5), atol=1e-5)
    assert_allclose(layer.running_var.data().asnumpy(), 0.9 + 0.1 * variance.ravel(), rtol=1e-5)
    vectors = [nd.ones(3) for _ in range(4)]
    with autograd.train_mode():
        found = nd.contrib.SyncBatchNorm(nd.array(x), *vectors, output_mean_var=True, key="k")
    assert_allclose(found[2].asnumpy(), variance.ravel(), rtol=1e-5)


@pytest.mark.parametrize("hybridized", [False, True])
def test_sync_batch_norm_predicts_on_several_and_names_the_engine_for_training(hybridized):
    layer, x = SyncBatchNorm(epsilon=3), nd.ones((2, 3), TWO[1])
    layer.initialize(ctx=TWO)
    layer.hybridize(hybridized)
    assert_allclose(layer(x).asnumpy(), 0.5)
    with autograd.record(), pytest.raises(mx.MXNetError, match="ThreadedEngine"):
        layer(x)


def test_sparse_training_resumes_exactly(tmp_path):
    def train(layer, trainer):
        with autograd.record():
            cost = layer(nd.array([1, 3])) ** 2
        cost.backward()
        trainer.step(1)
        return layer.weight.row_sparse_data(nd.arange(4)).asnumpy()

    first, second = SparseEmbedding(4, 2), SparseEmbedding(4, 2)
    first.initialize()
    trainer = gluon.Trainer(first.collect_params(), "adam")
    train(first, trainer)
    first.save_parameters(str(tmp_path / "p")), trainer.save_states(tmp_path / "s")
    second.load_parameters(str(tmp_path / "p"))
    successor = gluon.Trainer(second.collect_params(), "sgd")
    successor.load_states(tmp_path / "s")
    assert_array_equal(train(second, successor), train(first, trainer))


def test_sync_batch_norm_trains_on_several_under_the_threaded_engine(fresh_python):
    program = """
        from stores import synchronized_contexts as checks
        checks.blocks()
        checks.a_context_is_cut_off()
        checks.modules()
        checks.a_context_runs_far_ahead()
        checks.a_context_stays_away()
    """
    fresh_python(program, MXNET_ENGINE_TYPE="ThreadedEngine", REMX_GPUS="2")
