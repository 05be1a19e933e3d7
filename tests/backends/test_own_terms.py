"""Kernels other than Winograd's on hard data, and on very long sums."""

import numpy as np
import pytest
from backends.terms import check_convolution, hard_cases
from compiler.ways import run

import mxnet as mx

TENTH = float(np.float32(0.1))


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "stride"),
    [(8, 8, 1, 1), (3, 20, 1, 2), (19, 19, 19, 1), (16, 16, 16, 2), (24, 36, 6, 1), (4, 6, 2, 2)],
)
def test_a_convolution_s_element_depends_only_on_its_terms(
    backend_mix, channels, filters, groups, stride
):
    result = (2, filters, 8 // stride + 1, 10 // stride + 1)
    shapes = (2, channels, 9, 11), (filters, channels // groups, 3, 3), result
    for name, *arrays in hard_cases(np.random.default_rng(0), shapes):
        check_convolution(*arrays, name, pad=1, stride=stride, groups=groups)


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "side"),
    [(1, 1, 1, 1), (8, 8, 2, 3), (2, 2, 2, 3), (16, 16, 1, 3)],
)
def test_a_weight_gradient_over_many_pixels(channels, filters, groups, side):
    size = 2048 // channels**0.5
    data = mx.nd.full((1, channels, int(size), int(size)), TENTH)
    weight = mx.nd.ones((filters, channels // groups, side, side))
    weight.attach_grad()
    with mx.autograd.record():
        options = {"num_filter": filters, "num_group": groups, "no_bias": True}
        out = mx.nd.Convolution(data, weight, kernel=(side, side), **options)
    out.backward()
    np.testing.assert_allclose(weight.grad.asnumpy(), TENTH * out[0, 0].size, 5e-5)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 8), (8, 1), (2, 2), (16, 3)])
def test_a_product_over_many_terms(backend_mix, rows, columns):
    depth = 1 << 18
    for transposed in (False, True):
        lhs = mx.nd.full((depth, rows) if transposed else (rows, depth), TENTH)
        found = mx.nd.dot(lhs, mx.nd.ones((depth, columns)), transpose_a=transposed)
        np.testing.assert_allclose(found.asnumpy(), TENTH * depth, 5e-5)


def test_windows_of_many_cells(backend_mix):
    image = np.full((1, 2, 512, 512), TENTH, "f4")

    def function(F, x):
        whole = {"kernel": (512, 500), "pool_type": "avg"}
        ones = F.ones_like(x)
        return [
            F.Pooling(x, **whole),
            F.contrib.AdaptiveAvgPooling2D(x, output_size=1),
            F.Convolution(x, ones, kernel=(512, 512), num_filter=1, no_bias=True) / image.size,
            F.softmax(x.reshape((1, -1))) * (image.size * TENTH),
        ]

    for found in run(function, [image], "hybridized"):
        np.testing.assert_allclose(found, TENTH, 5e-5)


def test_batch_norm_of_data_with_a_large_mean(backend_mix):
    x = np.random.default_rng(0).standard_normal((2, 3, 256, 256), "f4") + np.float32(1000)
    norm = mx.gluon.nn.BatchNorm(in_channels=3)
    norm.initialize()
    norm.hybridize()
    with mx.autograd.record():
        found = norm(mx.nd.array(x)).asnumpy()
    centred = x - x.mean((0, 2, 3), np.float64, keepdims=True)
    expected = centred / np.sqrt(centred.var((0, 2, 3), keepdims=True) + 1e-5)
    np.testing.assert_allclose(found, expected, atol=2e-4)


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("first", [1e6, -1e18])
def test_the_variance_of_data_with_a_large_mean(axes, first):
    x = (np.random.default_rng(0).standard_normal((1 << 15, 19)) + 1e6).astype("f4")
    x[0, 0] = first
    mean, variance = run(lambda F, x: F.moments(-x, axes=axes), [x], "hybridized")
    np.testing.assert_allclose(-mean, x.mean(axes, np.float64), 1e-6)
    np.testing.assert_allclose(variance, x.astype("f8").var(axes), 1e-5)
