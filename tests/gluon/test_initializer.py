import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import initializer as init


def filled(initializer, shape=(1,), name="x_weight", **attrs):
    array = mx.nd.full(shape, 9)
    initializer(init.InitDesc(name, attrs), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    ("initializer", "variance"),
    [
        (init.Uniform(3), 3),
        (init.Normal(2), 4),
        (init.Xavier(), 1 / 270),
        (init.Xavier("gaussian", "in", 2), 2 / 180),
        (init.Xavier("uniform", "out", 6), 2 / 360),
        (init.MSRAPrelu(slope=1), 1 / 270),
    ],
)
def test_random_values_have_the_stated_variance(initializer, variance):
    mx.random.seed(0)
    values = filled(initializer, (40, 20, 3, 3))
    assert (values**2).mean() == pytest.approx(variance, rel=0.06)
    mx.random.seed(0)
    assert_array_equal(filled(init.create(initializer.dumps()), values.shape), values)


@pytest.mark.parametrize("shape", [(3, 2, 4), (8, 3)])
def test_orthogonal(shape):
    matrix = filled(init.Orthogonal(2), shape).reshape(shape[0], -1)
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), [2, 2, 2], rtol=1e-5)


def test_fixed_patterns():
    ramp = [0.25, 0.75, 0.75, 0.25]
    assert_allclose(filled(init.Bilinear(), (2, 1, 4, 4))[1, 0], np.outer(ramp, ramp))
    assert_array_equal(filled(init.LSTMBias(2), (8,)), [0, 0, 2, 2, 0, 0, 0, 0])
    constant = init.create(init.Constant(mx.nd.array([1, 2])).dumps())
    assert_array_equal(filled(constant, (2, 2)), [[1, 2], [1, 2]])


def test_names_and_attributes_choose_the_values():
    three = init.Constant(3)
    names = ("a_weight", "a_bias", "a_gamma", "a_beta", "a_moving_var")
    assert [filled(three, name=name)[0] for name in names] == [3, 0, 1, 0, 1]
    assert filled(three, name="a_bias", __init__="ones") == 1
    with pytest.raises(ValueError, match="a_thing"):
        filled(three, name="a_thing")


def test_load_and_mixed():
    load = init.Load({"arg:a_weight": mx.nd.array([5])}, default_init=init.One())
    mixed = init.Mixed(["[ab]"], [load])
    assert (filled(mixed, name="a_weight"), filled(mixed, name="b_weight")) == (5, 1)
    with pytest.raises(ValueError, match="no pattern"):
        filled(mixed, name="c_weight")
    with pytest.raises(AssertionError, match="saved as"):
        filled(load, (2,), "a_weight")


def test_a_registry_creates_from_every_description():
    class Base:
        def __init__(self, size=0):
            self.size = size

    mx.registry.get_alias_func(Base, "thing")("Box")(Base)
    create = mx.registry.get_create_func(Base, "thing")
    for description in ('["box", {"size": 2}]', '{"thing": "box", "size": 2}', Base(2)):
        assert create(description).size == 2
    assert create("BOX", 3).size == create(thing="box", size=3).size == 3
    assert mx.registry.get_registry(Base) == {"box": Base}
    with pytest.raises(AssertionError, match="there are box"):
        create("bag")
