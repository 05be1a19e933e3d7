"""GluonNLP drops weights out by swapping a parameter for a subclass that overrides `data`."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon

# What a stand-in takes over from the parameter that it replaces.
SHARED = ("_var", "_data", "_grad", "_ctx_list", "_ctx_map", "_trainer")


class Scaled(gluon.Parameter):
    factor = 1

    def data(self, ctx=None):
        return self._check_and_get(self._data, ctx) * self.factor


def replace_weight(layer):
    old = layer.weight
    new = Scaled(old.name, shape=old._shape, allow_deferred_init=old._allow_deferred_init)
    for name in SHARED:
        setattr(new, name, getattr(old, name))
    layer._params._params[old.name] = layer._reg_params["weight"] = new
    return new


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("in_units", [0, 3])
def test_data_is_asked_for_at_every_call(hybridize, in_units):
    layer, x = gluon.nn.Dense(2, in_units=in_units), mx.nd.array([[1, 2, 3]])
    weight = replace_weight(layer)
    layer.initialize("ones")
    layer.hybridize(hybridize)
    for weight.factor in (1, 2, 5):
        np.testing.assert_allclose(layer(x).asnumpy(), [[6 * weight.factor] * 2])
        with mx.autograd.record():
            y = layer(x)
        y.backward()
        np.testing.assert_allclose(weight.grad().asnumpy(), weight.factor * x.asnumpy()[[0, 0]])


def test_a_stand_in_takes_over_values_and_trainer():
    layer = gluon.nn.Dense(2, in_units=3)
    layer.initialize("ones")
    trainer = gluon.Trainer(layer.collect_params(), "sgd")
    weight = replace_weight(layer)
    assert weight._trainer is trainer
    np.testing.assert_array_equal(weight.data(mx.cpu()).asnumpy(), np.ones((2, 3)))
