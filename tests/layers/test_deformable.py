"""Gluon's deformable convolutions."""

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon.contrib import cnn

each_layer = pytest.mark.parametrize(
    "kind", [cnn.DeformableConvolution, cnn.ModulatedDeformableConvolution]
)


@each_layer
@pytest.mark.parametrize("hybrid", [False, True])
def test_a_new_layer_is_a_plain_convolution_whose_offsets_learn(kind, hybrid):
    options = {"strides": (2, 1), "padding": 1, "groups": 2, "activation": "tanh"}
    layer, plain = (
        kind(4, 3, num_deformable_group=2, **options),
        mx.gluon.nn.Conv2D(4, 3, **options),
    )
    layer.initialize()
    plain.initialize()
    layer.hybridize(hybrid)
    x = mx.nd.array(np.random.default_rng(0).standard_normal((2, 4, 6, 5)))
    with mx.autograd.record():
        y = layer(x)
    y.backward()
    plain.weight.set_data(layer.deformable_conv_weight.data())
    np.testing.assert_allclose(y.asnumpy(), plain(x).asnumpy(), atol=1e-5)
    assert np.abs(layer.offset_weight.grad().asnumpy()).sum((1, 2, 3)).min() > 0


def test_parameter_names_and_description():
    layer = cnn.DeformableConvolution(4, 3, in_channels=2, use_bias=False, prefix="d_")
    assert {name: p.shape for name, p in layer.collect_params().items()} == {
        "d_offset_weight": (18, 2, 3, 3),
        "d_offset_bias": (18,),
        "d_deformable_conv_weight": (4, 2, 3, 3),
    }
    expected = "DeformableConvolution(2 -> 4, kernel_size=(3, 3), stride=(1, 1), bias=False)"
    assert repr(layer) == expected


@each_layer
@pytest.mark.parametrize("options", [{"layout": "NHWC"}, {"groups": 3}, {"adj": (1, 1)}])
def test_bad_arguments_are_refused(kind, options):
    with pytest.raises(ValueError):
        kind(4, 3, **options)
