"""Products after a ReLU, which leave out the steps where their data is zero."""

import numpy as np
import pytest
from backends.terms import assert_within_terms
from compiler.ways import kernel_names, normal
from numpy.lib.stride_tricks import sliding_window_view

import mxnet as mx
from remx.backends.target import target

pytestmark = [
    pytest.mark.needs("llvm"),
    pytest.mark.skipif(target().width < 8, reason="only x86 skips zeros"),
]


def windows_of(data, side, stride):
    padded = np.pad(data.astype("f8"), [(0, 0)] * 2 + [(side // 2, side // 2)] * 2)
    return sliding_window_view(padded, (side, side), (2, 3))[:, :, ::stride, ::stride]


def convolved(data, weight, stride):
    return np.einsum("ncyxij,fcij->nfyx", windows_of(data, weight.shape[-1], stride), weight)


@pytest.mark.parametrize(
    ("shape", "filters", "side", "stride"),
    [((2, 70, 9, 7), 200, 1, 1), ((2, 100, 7, 6), 130, 3, 2), ((1, 900, 3, 1), 128, 1, 2)],
)
def test_a_convolution_has_all_its_terms(shape, filters, side, stride, plans):
    data, weight = normal(shape, (filters, shape[1], side, side))
    data = np.maximum(data - 0.7, 0)
    options = {"kernel": (side,) * 2, "stride": (stride,) * 2, "pad": (side // 2,) * 2}
    for in_data, in_weight in [(1, 1), (np.nan, 1), (np.inf, 1), (0, np.inf), (0, np.nan)]:
        data[-1, -1, 0, 0], weight[-1, -1, side // 2, side // 2] = in_data, in_weight
        arrays = map(mx.nd.array, (data, weight))
        found = mx.nd.Convolution(*arrays, num_filter=filters, no_bias=True, **options).asnumpy()
        with np.errstate(invalid="ignore"):
            expected, terms = convolved(data, weight, stride), convolved(data, abs(weight), stride)
        assert_within_terms(found, expected, terms, str((in_data, in_weight)), 1e-5)
    assert any(name.endswith("skipping zeros") for name in kernel_names(plans))


@pytest.mark.parametrize(
    ("shape", "filters", "side", "stride"),
    [((3, 270, 9, 7), 300, 1, 1), ((2, 40, 15, 9), 256, 3, 2)],
)
def test_a_weight_gradient_has_all_its_terms(shape, filters, side, stride):
    data = np.maximum(normal(shape)[0] - 0.3, 0)
    layer = mx.gluon.nn.Conv2D(filters, side, stride, side // 2, use_bias=False)
    layer.initialize()
    (maps,) = normal(layer(mx.nd.array(data)).shape)
    for in_data, in_maps in [(1, 1), (np.nan, 1), (0, np.inf), (0, np.nan)]:
        data[-1, -1, 2, 2], maps[-1, -1, 2 // stride, 2 // stride] = in_data, in_maps
        with mx.autograd.record():
            result = layer(mx.nd.array(data))
        result.backward(mx.nd.array(maps))
        windows = windows_of(data, side, stride)
        with np.errstate(invalid="ignore"):
            expected, terms = (
                np.einsum("ncyxij,nfyx->fcij", windows, x) for x in (maps, abs(maps))
            )
        found = layer.weight.grad().asnumpy()
        assert_within_terms(found, expected, terms, str((in_data, in_maps)), 1e-5)


def test_a_row_keeps_its_bits_however_sparse_the_others_are(plans):
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Activation("relu"), mx.gluon.nn.Dense(300, "tanh"))
    net.initialize()
    net.hybridize()
    (data,) = normal((40, 1700))
    data[0] -= 1
    others = (np.arange(40) > 0)[:, None]
    sparse, dense = (net(mx.nd.array(data + shift * others)).asnumpy() for shift in (-1, 9))
    weight = net[1].weight.data().asnumpy().astype("f8")
    np.testing.assert_allclose(sparse[0], np.tanh(weight @ np.maximum(data[0], 0)), atol=1e-6)
    np.testing.assert_array_equal(sparse[0], dense[0])
    assert any(name.endswith("skipping zeros") for name in kernel_names(plans))
