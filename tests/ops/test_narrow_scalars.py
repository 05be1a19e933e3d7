"""A scalar meets a 16-bit array as that array would store it."""

import operator

import numpy as np
import pytest

from mxnet import autograd, gluon, nd
from remx.core.dtypes import as_dtype

NAMES = ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "truediv", "mod")


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_comparisons_and_arithmetic(dtype, hybridized):
    dtype, functions = as_dtype(dtype), [getattr(operator, name) for name in NAMES]
    block = gluon.nn.HybridLambda(lambda F, x: [f(x, s) for s in (0.1, -9999) for f in functions])
    block.hybridize(hybridized)
    values = np.tile([0.1, 0.3, -9999, 1], 5000).astype(dtype)
    stored = np.array([0.1, -9999]).astype(dtype).astype("f")
    with np.errstate(over="ignore"):
        expected = [f(values.astype("f"), s).astype(dtype) for s in stored for f in functions]
    for found, right in zip(block(nd.array(values, dtype=dtype)), expected, strict=True):
        np.testing.assert_array_equal(found.asnumpy().astype("f"), right.astype("f"))


def test_arithmetic_keeps_a_scalar_that_float16_cannot_hold():
    data = nd.array([0, 0.25], dtype="float16")
    assert (data * 2.0**17).asnumpy().tolist() == [0, 2**15]
    assert (data == 1e-9).asnumpy().tolist() == [1, 0]


@pytest.mark.parametrize("function", [lambda x: x.clip(0.1, 1), lambda x: nd.maximum(x, 0.1)])
def test_a_value_at_a_bound_has_a_gradient(function):
    data = nd.array([0.1, 0.05], dtype="float16")
    data.attach_grad()
    with autograd.record():
        output = function(data)
    output.backward()
    assert data.grad.asnumpy().tolist() == [1, 0]
