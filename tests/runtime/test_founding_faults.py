"""The four kinds of program on which MXNet's MKL-DNN build failed."""

import numpy as np
import pytest
from compiler.ways import assert_close, check, normal, run

import mxnet as mx
from remx.core.settings import settings


@pytest.mark.parametrize("channels", [45, 64])
def test_batch_norm_trains_after_a_3d_convolution(backend_mix, channels):
    def function(F, clip, weight, *vectors):
        geometry = {"kernel": (1, 7, 7), "stride": (1, 2, 2), "pad": (0, 3, 3)}
        maps = F.Convolution(clip, weight, num_filter=channels, no_bias=True, **geometry)
        return [F.BatchNorm(maps, *vectors, fix_gamma=False)]

    values = normal((2, 3, 2, 12, 12), (channels, 3, 1, 7, 7), *[(channels,)] * 4)
    check(function, [*values[:-1], abs(values[-1])])


@pytest.mark.parametrize("request_", ["write", "add", "null"])
def test_a_bound_dense_layer_keeps_float64(request_):
    rng = np.random.default_rng(0)
    x, w, b, head = (rng.standard_normal(shape) for shape in [(5, 4), (3, 4), (3,), (5, 3)])
    arguments = [mx.nd.array(values, dtype="float64") for values in (x, w, b)]
    gradients = [mx.nd.ones_like(array) for array in arguments]
    layer = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=3)
    executor = layer.bind(mx.cpu(), arguments, gradients, request_)
    np.testing.assert_allclose(executor.forward(True)[0].asnumpy(), x @ w.T + b, rtol=1e-12)
    if request_ != "null":
        executor.backward(mx.nd.array(head, dtype="float64"))
    expected = {"write": head.T @ x, "add": head.T @ x + 1, "null": np.ones_like(w)}[request_]
    np.testing.assert_allclose(gradients[1].asnumpy(), expected, rtol=1e-12)


def test_six_dimensions_after_a_convolution(backend_mix):
    def convolve(F, x, w):
        return F.Convolution(x, w, kernel=(3, 3), num_filter=8, no_bias=True)

    def upscale(F, x, w):
        cells = F.reshape(convolve(F, x, w), (1, 2, 2, 2, 48, 50))
        return [F.reshape(F.transpose(cells, (0, 1, 4, 2, 5, 3)), (1, 2, 96, 100))]

    values = normal((1, 3, 50, 52), (8, 3, 3, 3))
    check(upscale, values)
    (maps,), (image,) = run(convolve, values, "eager"), run(upscale, values, "hybridized")
    assert_close(image[0, 1, 1::2, 0::2], maps[0, 6])


def train_and_validate(dtype):
    nn, net = mx.gluon.nn, mx.gluon.nn.HybridSequential()
    for channels, kernel, groups in [(16, 3, 1), (16, 3, 16), (8, 1, 1)]:
        net.add(nn.Conv2D(channels, kernel, groups=groups, use_bias=False), nn.BatchNorm())
        net.add(nn.HybridLambda(lambda F, x: F.clip(x, 0, 6)))
    net.add(nn.GlobalAvgPool2D(), nn.Dense(3))
    net.initialize()
    net(mx.nd.ones((1, 1, 8, 8)))
    for seed, parameter in enumerate(net.collect_params(".*weight").values()):
        parameter.set_data(mx.nd.array(normal(parameter.shape, seed=seed)[0]))
    net.cast(dtype)
    net.hybridize(dtype == "float32")
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9})
    images, history = mx.nd.array(normal((6, 1, 8, 8))[0], dtype=dtype), []
    for batch in (6, 4, 6, 4):
        with mx.autograd.record():
            cost = (net(images[:batch]) - 1).square().mean()
        cost.backward()
        trainer.step(1)
        history += [net(images[:size]).asnumpy() for size in (5, 1)]
    return history


def test_validation_between_training_steps_sees_the_trained_network(backend_mix):
    with settings.override(accelerate=False):
        plain = train_and_validate("float64")
    for found, expected in zip(train_and_validate("float32"), plain):
        assert_close(found, expected)
