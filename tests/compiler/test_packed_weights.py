"""A large weight is held only in its packed form, until something else needs it."""

import pickle
import weakref

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import nn
from remx.backends import costs

pytestmark = pytest.mark.needs("llvm")

LAYERS = {
    "1x1": (lambda: nn.Conv2D(210, 1), (1, 170, 5, 5)),
    "strided": (lambda: nn.Conv2D(70, 3, 2), (1, 66, 29, 29)),
    "Winograd": (lambda: nn.Conv2D(70, 3, padding=1), (1, 66, 14, 14)),
    "flipped": (lambda: nn.Conv2DTranspose(70, 3, padding=1), (1, 66, 14, 14)),
    "dense": (lambda: nn.Dense(210), (200, 170)),
}


def predicted_once(name):
    """The network, its input, the weight's values, and whether their memory is still held."""
    make, shape = LAYERS[name]
    net, rng = nn.HybridSequential(), np.random.default_rng(0)
    net.add(make(), nn.BatchNorm())
    net.initialize()
    data = mx.nd.array(rng.standard_normal(shape))
    net.infer_shape(data)
    for param in net.collect_params().values():
        param.set_data(mx.nd.array(rng.uniform(0.5, 1.5, param.shape)))
    values = rng.standard_normal(net[0].weight.shape).astype("float32")
    values.flat[:3] = -0.0, 1e-42, 0
    net[0].weight.set_data(mx.nd.array(values))
    held = weakref.ref(net[0].weight.data().tensor.read())
    net.hybridize()
    net(data).wait_to_read()
    return net, data, values, held() is not None


def agrees_with_eager(net, data):
    compiled = net(data).asnumpy()
    net.hybridize(False)
    np.testing.assert_allclose(compiled, net(data).asnumpy(), atol=5e-3)
    net.hybridize()


@pytest.mark.parametrize("name", LAYERS)
def test_every_bit_comes_back(name):
    net, data, values, is_held = predicted_once(name)
    assert not is_held
    agrees_with_eager(net, data)
    assert net[0].weight.data().asnumpy().tobytes() == values.tobytes()


def test_an_executor_holds_a_weight_once():
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) for shape in [(200, 170), (210, 170)])
    layer = mx.sym.FullyConnected(mx.sym.var("x"), mx.sym.var("w"), num_hidden=210, no_bias=True)
    executor = layer.bind(mx.cpu(), {"x": mx.nd.array(x), "w": mx.nd.array(w)})
    held = weakref.ref(executor.arg_dict["w"].tensor.read())
    for scale in (1, 2):
        np.testing.assert_allclose(
            executor.forward(x=scale * x)[0].asnumpy(), scale * x @ w.T, atol=1e-3
        )
        assert held() is None
    executor.arg_dict["w"] *= 3
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), 6 * x @ w.T, atol=1e-3)


def test_a_form_that_is_made_at_every_call_follows_its_weight(monkeypatch):
    monkeypatch.setattr(costs, "is_worth_repacking", lambda plain, packed: packed > plain)
    monkeypatch.setattr(costs, "repacked_bytes", lambda flops: flops)
    net, data = nn.Conv2D(32, 3, padding=1, in_channels=32), mx.nd.uniform(shape=(1, 32, 48, 48))
    net.initialize()
    net.hybridize()
    net(data).wait_to_read()
    assert net.weight.data().tensor.storage.derived is None
    net.weight.data()[:] *= -2
    agrees_with_eager(net, data)


def step(net, data):
    with mx.autograd.record(train_mode=False):
        loss = net(data).sum() * 0
    loss.backward()
    mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1, "wd": 0.5}).step(1)


USES = {
    "in place": (lambda net, data: net[0].weight.data().__imul__(2), 2),
    "through a view": (lambda net, data: net[0].weight.data().reshape(-1).__imul__(2), 2),
    "replaced": (lambda net, data: net[0].weight.set_data(mx.nd.zeros(net[0].weight.shape)), 0),
    "exported": (lambda net, data: net[0].weight.data().to_dlpack_for_write(), 1),
    "pickled": (lambda net, data: pickle.dumps(net[0].weight.data()), 1),
    "another shape": (lambda net, data: net(data.tile((2, 1, 1, 2))), 1),
    "trained": (step, 0.5),
}


@pytest.mark.parametrize("use", USES)
def test_a_packed_weight_is_an_ordinary_array(use):
    (net, data, values, _), (act, factor) = predicted_once("1x1"), USES[use]
    act(net, data)
    agrees_with_eager(net, data)
    np.testing.assert_allclose(net[0].weight.data().asnumpy(), values * factor, atol=1e-30)


def test_a_buffer_that_a_writer_has_is_not_dropped():
    net, data, values, _ = predicted_once("1x1")
    weight = net[0].weight.data()
    weight[:] = weight + 0
    mx.nd.waitall()
    weight.tensor.storage.was_unpacked = False
    row = weight.tensor.modify()[0]
    net(data).wait_to_read()
    row[...] = values[0] = 7
    np.testing.assert_array_equal(weight.asnumpy(), values)
