"""With REMX_GPUS, gpu contexts hold arrays and train, and compute on the CPU."""

import os
import pickle
import struct
import subprocess
import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.contrib import amp
from mxnet.gluon.contrib.estimator import Estimator
from mxnet.ndarray import wrapping
from remx.core.settings import settings

GPUS = [mx.gpu(0), mx.gpu(1)]
rng = np.random.default_rng(0)
X, Y, W = (rng.normal(size=shape).astype("float32") for shape in [(6, 3), (6, 2), (2, 3)])
# One step of SGD at the rate 0.1, on the mean over the batch of half the squared error.
STEPPED = W - 0.1 * (X @ W.T - Y).T @ X / 6


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setattr(settings, "gpus", 2)
    yield
    wrapping._placements.clear()


def test_the_variable_provides_them():
    code = "import mxnet as mx; print(mx.context.num_gpus(), mx.nd.ones(1, mx.gpu(2)).context)"
    environment = os.environ | {"REMX_GPUS": "3"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed == "3 gpu(2)\n"


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize(
    "use",
    [
        lambda ctx: nd.ones(1, ctx),
        lambda ctx: mx.np.ones(1, ctx=ctx),
        lambda ctx: nd.ones(1).as_in_context(ctx),
        lambda ctx: mx.sym.ones(1, ctx=ctx),
        lambda ctx: mx.context.gpu_memory_info(ctx.device_id),
    ],
)
def test_a_missing_gpu_names_the_variable(monkeypatch, count, use):
    monkeypatch.setattr(settings, "gpus", count)
    with pytest.raises(mx.MXNetError, match=r"gpu\(2\).*REMX_GPUS"):
        use(mx.gpu(2))


def test_they_are_counted_and_share_the_memory():
    assert mx.context.num_gpus() == mx.npx.num_gpus() == len(mx.test_utils.list_gpus()) == 2
    free, total = mx.context.gpu_memory_info(1)
    assert 0 < free <= total == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def test_results_stay_and_copies_move():
    x = nd.array(X, GPUS[1])
    with GPUS[1]:
        made = [nd.zeros(2), nd.random.normal(shape=2), mx.np.arange(3)]
    results = [x + 1, x[1], x.T, x.tostype("csr"), mx.np.sin(x.as_np_ndarray()), x.copy(), *made]
    assert {result.context for result in results} == {GPUS[1]}
    assert x.as_in_context(GPUS[1]) is x
    for ctx in (mx.cpu(1), GPUS[0]):
        moved = x.as_in_context(ctx)
        moved[:] = 0
        assert moved.context == ctx
    np.testing.assert_array_equal(x.asnumpy(), X)


def test_saved_arrays_return_to_their_gpu_if_it_is_there(tmp_path, monkeypatch):
    x, path = nd.array(X, GPUS[1]), tmp_path / "arrays"
    arrays = [x, x.tostype("csr"), x.as_np_ndarray(), x.copyto(mx.cpu(1))]
    nd.save(path, arrays)
    pickled = pickle.dumps(arrays)
    assert struct.pack("<i2qii", 2, 6, 3, 2, 1) in path.read_bytes()  # the shape, then gpu(1)
    for count, ctx in [(2, GPUS[1]), (1, mx.cpu()), (0, mx.cpu())]:
        monkeypatch.setattr(settings, "gpus", count)
        for loaded in (nd.load(path), pickle.loads(pickled)):
            assert [array.context for array in loaded] == [ctx, ctx, ctx, mx.cpu()]
            assert all((array.asnumpy() == X).all() for array in loaded)


@pytest.mark.parametrize("hybridized", [False, True])
def test_the_cpu_and_a_gpu_of_one_number_have_their_own_parameters(hybridized):
    net = gluon.nn.Dense(1, in_units=1, use_bias=False)
    net.initialize(mx.init.One(), [mx.gpu(0), mx.cpu(0)])
    net.hybridize(hybridized)
    net.weight.data(mx.cpu())[:] = 5
    assert [net(nd.ones((1, 1), ctx)).asscalar() for ctx in (mx.gpu(), mx.cpu())] == [1, 5]
    net.collect_params().reset_ctx(mx.gpu())
    with pytest.raises(RuntimeError, match=r"not on cpu\(0\)"):
        net(nd.ones((1, 1)))


def test_a_block_creates_arrays_beside_its_input():
    block = gluon.nn.HybridLambda(lambda F, x: F.ones(2) + x)
    assert block(nd.ones(2, GPUS[1])).context == GPUS[1]
    assert mx.current_context() == mx.cpu()


@pytest.mark.parametrize("on_store", [False, True])
@pytest.mark.parametrize("store", ["local", "device", "nccl"])
def test_a_trainer_sums_the_gradients_of_all(store, on_store, tmp_path):
    net = gluon.nn.Dense(2, use_bias=False)
    net.initialize(mx.init.Constant(nd.array(W)), GPUS)
    net.hybridize()
    options = {"learning_rate": 0.1, "momentum": 0.9}
    trainer = gluon.Trainer(net.collect_params(), "sgd", options, store, None, on_store)
    parts = zip(*(gluon.utils.split_and_load(array, GPUS) for array in (X, Y)))
    with autograd.record():
        losses = [(net(x) - y) ** 2 / 2 for x, y in parts]
    autograd.backward(losses)
    trainer.step(6)
    trainer.save_states(str(tmp_path / "states"))
    trainer.load_states(str(tmp_path / "states"))
    net.save_parameters(str(tmp_path / "weights"))
    net.load_parameters(str(tmp_path / "weights"), GPUS)
    assert [loss.context for loss in losses] == [x.context for x in net.weight.list_grad()] == GPUS
    for weight in net.weight.list_data():
        np.testing.assert_allclose(weight.asnumpy(), STEPPED, rtol=1e-5)


@pytest.mark.parametrize("store", ["local", "device", "nccl"])
def test_a_module_sums_the_gradients_of_all(store):
    dense = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(dense, name="softmax"), context=GPUS)
    # That loss divides by the number of outputs.
    options = {"optimizer_params": {"learning_rate": 0.2}, "arg_params": {"fc_weight": nd.array(W)}}
    module.fit(mx.io.NDArrayIter(X, Y, 6), None, "mse", kvstore=store, num_epoch=1, **options)
    assert [output.context for output in module.get_outputs(False)[0]] == GPUS
    weight = module.get_params()[0]["fc_weight"]
    assert weight.context == mx.cpu()
    np.testing.assert_allclose(weight.asnumpy(), STEPPED, rtol=1e-5)


def test_groups_place_weights_and_outputs():
    layer = mx.sym.var("data")
    for name in "ab":
        with mx.AttrScope(ctx_group=name):
            layer = mx.sym.FullyConnected(layer, num_hidden=2, no_bias=True, name=name)
    groups = dict(zip("ab", GPUS))
    executor = mx.sym.Group([layer, layer * 2]).simple_bind(mx.cpu(), group2ctx=groups, data=(6, 3))
    executor.forward(data=X, a_weight=W, b_weight=np.eye(2))
    np.testing.assert_allclose(executor.outputs[0].asnumpy(), X @ W.T, rtol=1e-5)
    for bound in (executor, executor.reshape(data=(2, 3))):
        assert [x.context for x in bound.arg_arrays] == [mx.cpu(), *GPUS]
        assert [x.context for x in bound.outputs] == [GPUS[1]] * 2


@pytest.mark.parametrize("way", ["eager", "hybridized", "bound"])
def test_a_custom_operator_runs_in_its_inputs_context(way):
    seen = []

    class Spy(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            seen.extend([in_data[0].context, out_data[0].context, nd.ones(1).context])

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            seen.extend([out_grad[0].context, in_grad[0].context, nd.ones(1).context])

    @mx.operator.register("context_spy")
    class SpyProp(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            seen.append(ctx)
            return Spy()

    if way == "bound":
        symbol = mx.sym.Custom(mx.sym.var("x"), op_type="context_spy")
        symbol.simple_bind(GPUS[1], x=(2,)).backward()
    else:
        block = gluon.nn.HybridLambda(lambda F, x: F.Custom(x, op_type="context_spy"))
        block.hybridize()
        x = nd.ones(2, GPUS[1])
        x.attach_grad()
        with autograd.record():
            y = nd.Custom(x, op_type="context_spy") if way == "eager" else block(x)
        y.backward()
    assert seen == [GPUS[1]] * 7


def test_an_estimator_takes_the_first():
    net = gluon.nn.Dense(2, in_units=3)
    net.initialize(ctx=GPUS[0])
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    assert Estimator(net, gluon.loss.L2Loss(), trainer=trainer).context == [GPUS[0]]


def test_float16_mixed_precision_stays_in_float32(monkeypatch):
    monkeypatch.setattr(amp.amp, "_amp_initialized", False)
    amp.init()
    product = nd.FullyConnected(nd.array(X, GPUS[0]), nd.array(W, GPUS[0]), None, 2, True)
    np.testing.assert_allclose(product.asnumpy(), X @ W.T, rtol=1e-5)
