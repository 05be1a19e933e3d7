"""What GluonCV and gluoncv2 ask of MXNet beyond its documented use. Neither library is needed."""

import subprocess
import sys

import numpy as np
import pytest

import mxnet as mx


def test_operators_can_be_found_in_and_removed_from_a_namespace_dictionary():
    # In a new process, as using an operator also puts it there.
    program = """
import mxnet as mx
for contrib in (mx.nd.contrib, mx.sym.contrib):
    assert "box_decode" in contrib.__dict__ and "no_such_operator" not in contrib.__dict__
    assert contrib.__dict__.pop("box_encode").__name__ == "box_encode"
    assert "box_encode" not in contrib.__dict__
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_operator_takes_an_initializer_among_its_attributes():
    attr = {"__init__": mx.init.Constant(3), "__depth__": 2}
    layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc", attr=attr)
    assert layer.attr("__depth__") == "2"
    module = mx.mod.Module(mx.sym.load_json(layer.tojson()), label_names=[])
    module.bind([("data", (1, 4))])
    module.init_params()
    assert (module.get_params()[0]["fc_weight"].asnumpy() == 3).all()


def test_pooling_takes_the_same_padding_repeated_for_every_side():
    mask = mx.nd.zeros((1, 1, 4, 4))
    mask[0, 0, 0, 1] = 1
    expected = np.zeros((4, 4))
    expected[:2, :3] = 1
    grown = mx.nd.Pooling(mask, kernel=(3, 3), pad=(1, 1, 1, 1))
    np.testing.assert_array_equal(grown[0, 0].asnumpy(), expected)
    with pytest.raises(mx.MXNetError, match="pad must have 2 values"):
        mx.nd.Pooling(mask, kernel=(3, 3), pad=(1, 1, 0, 0))


def test_a_region_of_no_picture_pools_to_zeros_and_passes_no_gradient():
    # Feature pyramids mask the regions of other levels with -1, and add the levels up.
    features, pooled = mx.nd.ones((1, 1, 8, 8)), mx.nd.full((2, 1, 2, 2), 7)
    regions = mx.nd.array([[0, 0, 0, 4, 4], [-1] * 5])
    mx.nd.contrib.ROIAlign(features, regions, (2, 2), 1.0, sample_ratio=2, out=pooled)
    np.testing.assert_allclose(pooled.asnumpy().ravel(), [1] * 4 + [0] * 4, rtol=1e-6)
    features.attach_grad()
    with mx.autograd.record():
        total = mx.nd.contrib.ROIAlign(features, regions, (2, 2), 1.0, sample_ratio=2).sum()
    total.backward()
    assert features.grad.sum().asscalar() == pytest.approx(4)
