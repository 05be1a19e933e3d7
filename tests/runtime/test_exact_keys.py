"""Numbers that are equal but act differently never share a cached operator."""

import numpy as np
import pytest

from mxnet import autograd, gluon, nd
from remx.graph.op import find_op


def padded(F, x, value):
    return F.pad(x, mode="constant", pad_width=(0, 0, 0, 0, 1, 0, 0, 0), constant_value=value)


# The first element of each has the sign of `zero`.
FORMULAS = [
    lambda F, x, zero: x * zero,
    lambda F, x, zero: F._internal._mul_scalar(x, scalar=zero),
    lambda F, x, zero: 1 / (x * zero) - 1 / (x * -zero),
    lambda F, x, zero: F.broadcast_mul(x, F.full((1, 1, 1, 1), zero)),
    padded,
    lambda F, x, zero: 1 / padded(F, x, zero) - 1 / padded(F, x, -zero),
]


@pytest.mark.parametrize("size", [2, 130])
@pytest.mark.parametrize("hybridize", [False, True])
def test_zero_keeps_its_sign(hybridize, size):
    x = nd.ones((1, 1, size, size))
    for formula in FORMULAS:
        for zero in (0.0, -0.0, 0.0):
            block = gluon.nn.HybridLambda(lambda F, x, f=formula, zero=zero: f(F, x, zero))
            block.hybridize(hybridize)
            first = block(x).asnumpy().flat[0]
            assert not np.isnan(first)
            assert np.signbit(first) == np.signbit(zero)


def test_a_gradient_keeps_the_sign_of_zero():
    x = nd.ones(1)
    x.attach_grad()
    for zero, want in [(0.0, np.inf), (-0.0, -np.inf)]:
        with autograd.record():
            y = x / zero
        y.backward()
        assert x.grad.asscalar() == want


def test_operators_are_equal_only_if_they_act_alike():
    def plus(scalar):
        return find_op("_plus_scalar").parse({"scalar": scalar})

    assert plus(0.0) != plus(-0.0) == plus(1).with_scalars(-0.0)
    assert plus(-0.0).with_scalars(1.0) == plus(1) == plus(True)
    assert plus(float("nan")) == plus("nan")
    assert plus(2**60) != plus(2.0**60)
