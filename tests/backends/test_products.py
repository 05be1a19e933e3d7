"""Convolutions, matrix products and pooling: values and all gradients."""

import itertools
import math

import numpy as np
import pytest
from compiler.ways import assert_close, check, normal, reference, run

WAYS = ("eager", "hybridized")

# The data's shape, filters, kernel, and other attributes.
CONVOLUTIONS = [
    ((2, 3, 17), 5, (3,), {"stride": (2,), "pad": (1,)}),
    ((1, 16, 20), 16, (5,), {"num_group": 16, "dilate": (2,)}),
    ((2, 3, 19, 18), 17, (7, 7), {"stride": (2, 2), "pad": (3, 3)}),
    ((1, 1, 5, 5), 1, (5, 5), {}),
    ((3, 33, 1, 1), 15, (1, 1), {}),
    ((2, 48, 9, 7), 70, (1, 1), {"stride": (2, 2)}),
    ((2, 8, 4, 4), 8, (1, 1), {"pad": (1, 1)}),
    ((2, 17, 9, 9), 9, (1, 7), {"pad": (0, 3)}),
    ((2, 12, 10, 11), 18, (3, 2), {"num_group": 3, "dilate": (2, 3), "stride": (1, 2)}),
    ((2, 19, 9, 8), 19, (3, 3), {"num_group": 19, "pad": (1, 1)}),
    ((1, 32, 14, 14), 32, (3, 3), {"num_group": 32, "pad": (1, 1), "stride": (2, 2)}),
    ((1, 40, 9, 9), 40, (5, 5), {"num_group": 40, "pad": (4, 4), "dilate": (2, 2)}),
    ((2, 2, 1, 1), 2, (3, 3), {"num_group": 2, "pad": (1, 1)}),
    ((2, 5, 8, 8), 10, (3, 3), {"num_group": 5}),
    ((1, 32, 30, 29), 32, (3, 3), {"pad": (1, 1)}),
    ((2, 64, 14, 14), 65, (3, 3), {"pad": (1, 1)}),
    ((3, 130, 7, 7), 128, (3, 3), {"pad": (1, 1)}),
    ((1, 47, 13, 22), 96, (3, 3), {}),
    ((2, 32, 9, 40), 32, (3, 3), {"pad": (3, 5)}),
    ((2, 64, 15, 12), 48, (3, 3), {"pad": (1, 1), "stride": (2, 2)}),
    ((1, 3, 3, 10, 10), 45, (1, 7, 7), {"stride": (1, 2, 2), "pad": (0, 3, 3)}),
    ((2, 16, 4, 5, 6), 16, (3, 3, 3), {"num_group": 16, "pad": (1, 1, 1)}),
    ((1, 18, 5, 5, 4), 6, (2, 3, 1), {"num_group": 2, "dilate": (2, 1, 1)}),
]
DECONVOLUTIONS = [
    ((2, 5, 9), 3, (4,), {"stride": (2,), "pad": (1,)}),
    ((2, 17, 5, 6), 9, (3, 3), {"stride": (2, 2), "pad": (1, 1), "adj": (1, 1)}),
    ((1, 6, 4, 4), 4, (2, 1), {"stride": (3, 3), "num_group": 2}),
    ((1, 16, 6, 6), 16, (4, 4), {"stride": (2, 2), "pad": (1, 1), "num_group": 16}),
    ((2, 7, 5, 5), 3, (3, 3), {"dilate": (2, 2)}),
    ((1, 64, 14, 14), 48, (3, 3), {"pad": (1, 1)}),
    ((1, 4, 3, 4, 3), 5, (2, 3, 2), {"stride": (2, 1, 2)}),
]


def operator(name, **attributes):
    return lambda F, *arrays: [getattr(F, name)(*arrays, **attributes)]


def test_convolution(backend_mix):
    for shape, filters, kernel, others in CONVOLUTIONS:
        weight = (filters, shape[1] // others.get("num_group", 1), *kernel)
        function = operator("Convolution", num_filter=filters, kernel=kernel, **others)
        check(function, normal(shape, weight, (filters,)), WAYS)


def test_deconvolution(backend_mix):
    for shape, filters, kernel, others in DECONVOLUTIONS:
        weight = (shape[1], filters // others.get("num_group", 1), *kernel)
        attributes = {"num_filter": filters, "kernel": kernel, "no_bias": False, **others}
        check(operator("Deconvolution", **attributes), normal(shape, weight, (filters,)), WAYS)


def test_the_reference_convolution_against_plain_sums():
    x, w = normal((2, 3, 7, 6), (4, 3, 3, 2))
    patches = np.lib.stride_tricks.sliding_window_view(x.astype("f8"), (3, 2), (2, 3))[:, :, ::2]
    function = operator("Convolution", num_filter=4, kernel=(3, 2), stride=(2, 1), no_bias=True)
    (found,) = reference(function, [x, w])
    assert_close(found, np.einsum("nchwij,kcij->nkhw", patches, w))


def test_dense(backend_mix):
    for shape, units in [
        ((1, 1), 1),
        ((1, 300), 70),
        ((33, 17), 1),
        ((70, 130), 65),
        ((2, 5, 9), 16),
    ]:
        function = operator("FullyConnected", num_hidden=units, flatten=False)
        check(function, normal(shape, (units, shape[-1]), (units,)), WAYS)


@pytest.mark.parametrize(("name", "batch"), [("dot", ()), ("batch_dot", (1,)), ("batch_dot", (3,))])
def test_matrix_products(backend_mix, name, batch):
    sizes = [*itertools.product((1, 9), (1, 7), (1, 17)), (40, 70, 33)]
    for (m, k, n), a, b in itertools.product(sizes, (False, True), (False, True)):
        values = normal(batch + ((k, m) if a else (m, k)), batch + ((n, k) if b else (k, n)))
        check(operator(name, transpose_a=a, transpose_b=b), values, ["hybridized"], [True])


def test_a_product_over_nothing_is_zero(backend_mix):
    for way in WAYS:
        (found,) = run(operator("dot"), normal((3, 0), (0, 4)), way)
        np.testing.assert_array_equal(found, np.zeros((3, 4)))


POOLINGS = [
    ((2, 3, 11), {"kernel": (3,), "stride": (2,), "pad": (1,)}),
    ((2, 17, 9, 8), {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}),
    ((1, 64, 8, 8), {"kernel": (3, 3), "stride": (2, 2), "pooling_convention": "full"}),
    ((2, 1, 7, 7), {"kernel": (2, 1), "stride": (3, 3), "pooling_convention": "full"}),
    ((2, 5, 6, 6), {"kernel": (3, 3), "pad": (1, 1), "count_include_pad": False}),
    ((3, 33, 5, 4), {"kernel": (1, 1), "global_pool": True}),
    ((1, 16, 4, 5, 6), {"kernel": (2, 3, 2), "stride": (2, 1, 2), "pad": (0, 1, 1)}),
]


@pytest.mark.parametrize("kind", ["max", "avg", "sum"])
def test_pooling(backend_mix, kind):
    for shape, attributes in POOLINGS:
        check(operator("Pooling", pool_type=kind, **attributes), normal(shape), WAYS)


def test_max_pooling_with_ties_nan_and_infinity(backend_mix):
    x = np.round(normal((2, 17, 6, 6))[0])
    function = operator("Pooling", kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    check(function, [x], WAYS)
    x[0, 0], x[0, 1, 2, 2], x[1, 2, 3, 3] = -math.inf, math.nan, math.inf
    check(function, [x], WAYS)


@pytest.mark.parametrize("shape", [(6, 40), (3, 1, 7), (2, 5, 4, 17)])
def test_layer_norm(backend_mix, shape):
    check(operator("LayerNorm"), normal(shape, shape[-1:], shape[-1:]))


@pytest.mark.parametrize("name", ["relu", "clip"])
def test_an_activation_after_a_product_keeps_nan(backend_mix, name):
    def function(F, x, w):
        y = F.Convolution(x, w, kernel=(1, 1, 1), num_filter=4, num_group=2, no_bias=True)
        return [F.relu(y) if name == "relu" else F.clip(y, 0, 6)]

    values = normal((1, 4, 2, 3, 3), (4, 2, 1, 1, 1))
    values[0][0, 0, 0, 0, 0] = math.nan
    for way, training in itertools.product(WAYS, (False, True)):
        assert np.isnan(run(function, values, way, training=training)[0]).sum() == 2
