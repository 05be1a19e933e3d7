import itertools

import numpy as np
import pytest
from scipy import signal, special

import mxnet as mx
from mxnet.gluon import nn
from mxnet.gluon.contrib import nn as contrib


def sample(*shape):
    return np.random.RandomState(0).randn(*shape).astype("f4")


def run(layer, x):
    """The layer's output, which must be the same once it is hybridized."""
    layer.initialize(mx.init.Normal(1))
    eager = layer(mx.nd.array(x)).asnumpy()
    layer.hybridize()
    close(layer(mx.nd.array(x)).asnumpy(), eager)
    return eager


def close(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def value(parameter):
    return parameter.data().asnumpy()


@pytest.mark.parametrize("flatten", [True, False])
def test_dense(flatten):
    layer, x = nn.Dense(5, "tanh", flatten=flatten, bias_initializer="normal"), sample(2, 3, 4)
    got = run(layer, x)
    rows = x.reshape(2, -1) if flatten else x
    close(got, np.tanh(rows @ value(layer.weight).T + value(layer.bias)))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution(rank):
    layer = getattr(nn, f"Conv{rank}D")(3, 3, strides=2, padding=1, bias_initializer="normal")
    x = sample(1, 2, *[5] * rank)
    got = run(layer, x)
    padded = np.pad(x[0], [(0, 0)] + [(1, 1)] * rank)
    maps = [
        signal.correlate(padded, w, "valid") + b
        for w, b in zip(value(layer.weight), value(layer.bias))
    ]
    close(got, np.stack(maps, 1)[(..., *[slice(None, None, 2)] * rank)])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_transposed_convolution_is_the_adjoint(rank):
    window = {"kernel_size": 3, "strides": 2, "padding": 1, "groups": 2, "use_bias": False}
    forward = getattr(nn, f"Conv{rank}D")(6, **window)
    backward = getattr(nn, f"Conv{rank}DTranspose")(
        4, output_padding=1, params=forward.params, **window
    )
    x, y = sample(2, 4, *[6] * rank), sample(2, 6, *[3] * rank)
    left = (run(forward, x) * y).sum()
    close((backward(mx.nd.array(y)).asnumpy() * x).sum(), left)


def test_channels_last_convolution():
    first, last = nn.Conv2D(4, (2, 3), groups=2), nn.Conv2D(4, (2, 3), groups=2, layout="NHWC")
    x = sample(2, 6, 5, 5)
    want = run(first, x)
    last.initialize()
    last.weight.set_data(first.weight.data().transpose((0, 2, 3, 1)))
    close(last(mx.nd.array(x.transpose(0, 2, 3, 1))).asnumpy(), want.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("kind", "reduce"), [("Max", np.max), ("Avg", np.mean)])
def test_pooling(rank, kind, reduce):
    x = sample(2, 3, *[4] * rank)
    windows = reduce(x.reshape(2, 3, *[2, 2] * rank), tuple(range(3, 2 + 2 * rank, 2)))
    close(run(getattr(nn, f"{kind}Pool{rank}D")(), x), windows)
    whole = reduce(x, tuple(range(2, 2 + rank)), keepdims=True)
    close(run(getattr(nn, f"Global{kind}Pool{rank}D")(), x), whole)


def test_pooling_options():
    x = np.float32([[[1, 2, 3]]])
    close(run(nn.MaxPool1D(ceil_mode=True), x), [[[2, 3]]])
    close(run(nn.AvgPool1D(padding=1, count_include_pad=False), x), [[[1, 2.5]]])
    close(run(nn.AvgPool1D(padding=1), x), [[[0.5, 2.5]]])


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("build", "formula"),
    [
        (lambda: nn.Activation("softrelu"), lambda x: np.logaddexp(0, x)),
        (lambda: nn.LeakyReLU(0.1), lambda x: np.maximum(x, 0.1 * x)),
        (lambda: nn.PReLU(in_channels=4), lambda x: np.maximum(x, x / 4)),
        (lambda: nn.ELU(2), lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
        (nn.SELU, lambda x: 1.0507 * np.where(x > 0, x, 1.67326 * np.expm1(x))),
        (nn.GELU, lambda x: x * special.ndtr(x)),
        (lambda: nn.Swish(2), lambda x: x * special.expit(2 * x)),
        (nn.Flatten, lambda x: x.reshape(2, -1)),
        (lambda: nn.Dropout(0.5), lambda x: x),
        (lambda: nn.Dropout(0), lambda x: x),
        (contrib.Identity, lambda x: x),
        (lambda: nn.Lambda("tanh"), np.tanh),
        (lambda: nn.Lambda(lambda x: x + 1), lambda x: x + 1),
        (lambda: nn.HybridLambda("tanh"), np.tanh),
        (lambda: nn.HybridLambda(lambda F, x: F.abs(x)), abs),
        (nn.BatchNormReLU, lambda x: np.maximum(x, 0)),
        (nn.InstanceNorm, lambda x: standardised(x, (2, 3))),
        (lambda: nn.InstanceNorm(axis=-1), lambda x: standardised(x, (1, 2))),
        (lambda: nn.LayerNorm(axis=2), lambda x: standardised(x, 2)),
        (lambda: nn.GroupNorm(2), lambda x: standardised(x.reshape(2, 2, -1), 2).reshape(x.shape)),
        (lambda: nn.ReflectionPad2D(2), lambda x: np.pad(x, [(0,), (0,), (2,), (2,)], "reflect")),
    ],
)
def test_layer_matches_its_formula(build, formula):
    x = sample(2, 4, 3, 5)
    close(run(build(), x), formula(x))


def test_batch_norm_tracks_statistics_in_training():
    layer, x = nn.BatchNorm(axis=2, momentum=0.75, center=False), sample(8, 2, 3)
    layer.initialize()
    with mx.autograd.record():
        close(layer(mx.nd.array(x)).asnumpy(), standardised(x, (0, 1)))
    close(value(layer.running_mean), x.mean((0, 1)) / 4)
    assert [each.grad_req for each in layer.collect_params().values()] == ["write"] + ["null"] * 3
    layer.cast("float16")
    assert value(layer.running_var).dtype == np.float32


def test_embedding_follows_a_cast():
    layer = nn.Embedding(5, 3)
    got = run(layer, [[4, 0], [0, 2]])
    close(got, value(layer.weight)[[[4, 0], [0, 2]], :])
    layer.cast("float64")
    assert layer(mx.nd.array([1])).dtype == np.float64


@pytest.mark.parametrize("factors", [(3,), (2, 3), (2, 3, 2)])
def test_pixel_shuffle(factors):
    sides = (3, 4, 2)[: len(factors)]
    x = sample(2, 2 * np.prod(factors), *sides)
    want = np.empty((2, 2, *np.multiply(sides, factors)))
    for cell in itertools.product(*map(range, factors)):
        places = [slice(start, None, step) for start, step in zip(cell, factors)]
        want[(..., *places)] = x.reshape(2, 2, *factors, *sides)[(slice(None), slice(None), *cell)]
    close(run(getattr(contrib, f"PixelShuffle{len(factors)}D")(factors), x), want)


@pytest.mark.parametrize("kind", [contrib.Concurrent, contrib.HybridConcurrent])
def test_concurrent_and_its_slices_join_on_the_axis(kind):
    net, x = kind(axis=0), sample(2, 3)
    net.add(nn.Activation("tanh"), contrib.Identity(), nn.Activation("relu"))
    close(net[:2](mx.nd.array(x)).asnumpy(), np.vstack([np.tanh(x), x]))


@pytest.mark.parametrize("kind", [nn.Sequential, nn.HybridSequential])
def test_sequential_is_like_a_list(kind):
    net, layers = kind(), [nn.Dense(2, in_units=3), nn.Activation("relu"), nn.Flatten()]
    net.add(*layers)
    assert (list(net), len(net), net[-1], list(net[1:])) == (layers, 3, layers[2], layers[1:])
    rows = "  (0): Dense(3 -> 2, linear)\n  (1): Activation(relu)"
    assert repr(net[:2]) == f"{kind.__name__}(\n{rows}\n)"


def test_sequential_of_hybrid_blocks_gives_advice():
    net = nn.Sequential()
    net.add(nn.Flatten())
    with pytest.warns(UserWarning, match="HybridSequential"):
        net.hybridize()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Conv2D(4, (3, 3, 3)), "kernel_size"),
        (lambda: nn.Conv2D(4, 2.5), "kernel_size"),
        (lambda: nn.Conv2D(4, 3, layout="NCW"), "layout"),
        (lambda: nn.Conv1D(4, 3, groups=3), "groups"),
        (lambda: nn.MaxPool3D(strides=(1, 1)), "strides"),
        (lambda: nn.LeakyReLU(-1), "slope"),
        (lambda: nn.HybridLambda("no_such_operator"), "no_such_operator"),
        (lambda: nn.Lambda(3), "function"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
