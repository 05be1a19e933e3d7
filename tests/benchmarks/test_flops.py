import itertools
import json

import pytest

import mxnet as mx
from benchmarks import flops, networks
from benchmarks.export import shapes_of


def counts_of(symbol, shape):
    return flops.count(json.loads(symbol.tojson())["nodes"], shapes_of(symbol, shape))


def test_training_needs_no_gradient_of_the_image():
    first = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=6, num_group=2)
    counts = counts_of(mx.sym.FullyConnected(first, num_hidden=7), (1, 4, 5, 5))
    convolution, dense = 2 * (6 * 3 * 3) * (2 * 3 * 3), 2 * 54 * 7
    assert flops.total(counts, training=False) == convolution + dense
    assert flops.total(counts, training=True) == 2 * convolution + 3 * dense


def test_an_encoder_layer_counts_its_projections_and_its_attention():
    counts = counts_of(networks.EncoderLayer()(mx.sym.var("data")), (1, 128, 768))
    assert flops.total(counts, training=False) == 24 * 128 * 768**2 + 4 * 128**2 * 768


@pytest.mark.parametrize(
    "x, w, y, terms",
    [
        ((16, 16, 8, 8), (16, 16, 3, 3), (16, 16, 4, 4), 144),
        ((2, 32, 8, 8), (32, 1, 3, 3), (2, 32, 8, 8), 9),
    ],
)
def test_a_convolution_and_its_gradients_cost_the_same(x, w, y, terms):
    for shapes in itertools.permutations((x, w, y)):
        assert flops.of_kernel("convolution", shapes) == 2 * terms * y[0] * y[1] * y[2] * y[3]


def test_a_product_is_counted_whether_or_not_both_factors_are_batched():
    for right in ((4, 3, 5), (3, 5)):
        assert flops.of_kernel("matmul", [(4, 2, 3), right, (4, 2, 5)]) == 2 * 4 * 2 * 3 * 5
