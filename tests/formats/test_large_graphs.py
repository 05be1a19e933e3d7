"""Graphs far deeper and wider than Python's recursion limit."""

import numpy as np
import pytest

import mxnet as mx

S, COUNT = mx.sym, 1500


def chain(x):
    for i in range(COUNT):
        x = S.identity(x) if i % 2 else x + 1
    return x


def wide_sum(x):
    return S.add_n(*[x] * COUNT)


@pytest.mark.parametrize(
    ("build", "value", "slope"), [(chain, 2 + COUNT // 2, 1), (wide_sum, 2 * COUNT, COUNT)]
)
def test_load_bind_run_and_differentiate(build, value, slope):
    executor = S.load_json(build(S.var("x")).tojson()).simple_bind(mx.cpu(), x=(2, 4))
    np.testing.assert_array_equal(
        executor.forward(True, x=mx.nd.full((2, 4), 2))[0].asnumpy(), value
    )
    executor.backward(mx.nd.ones((2, 4)))
    np.testing.assert_array_equal(executor.grad_dict["x"].asnumpy(), slope)
