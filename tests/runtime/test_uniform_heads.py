"""A backward pass from a large result reads one number for its ones, and shares no memory."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

SHAPE = (8, 40, 32, 32)
FUNCTIONS = {
    "passed on": lambda x, y: nd.add_n(x, y, x),
    "loop": lambda x, y: x * y,
    "view": lambda x, y: nd.Flatten(x),
    "reduced": lambda x, y: nd.broadcast_like(x[:1, :, :1, :1], y),
    "several results": lambda x, y: nd.split(x * y, 2),
    "on NumPy": lambda x, y: nd.pad(x, mode="reflect", pad_width=(0, 0, 0, 0, 1, 1, 2, 2)),
    "used twice": lambda x, y: [(z := x + y), z * x],
}


def variables(request="write"):
    arrays = [nd.array(np.random.default_rng(seed).normal(size=SHAPE)) for seed in range(2)]
    for array in arrays:
        array.attach_grad(request)
    return arrays


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_head_gradient_means_ones(name):
    found = []
    for is_given in (False, True):
        x, y = variables()
        with mx.autograd.record():
            results = FUNCTIONS[name](x, y)
        results = results if isinstance(results, list) else [results]
        mx.autograd.backward(results, [nd.ones(r.shape) if is_given else None for r in results])
        found.append([x.grad.asnumpy(), y.grad.asnumpy()])
    assert found[1][0].any()
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("grad_req", ["write", "add"])
@pytest.mark.parametrize(("factor", "given"), [(1, None), (1, 3), (2, 3)])
def test_variables_with_one_gradient_each_get_their_own(grad_req, factor, given):
    x, y = variables(grad_req)
    head = given and nd.full(SHAPE, given)
    with mx.autograd.record():
        total = x + y if factor == 1 else (x + y) * factor
    total.backward(head)
    x.grad[0] = 7
    y.grad[1] = 9
    expected = factor * (given or 1)
    assert (x.grad[1:].asnumpy() == expected).all() and (y.grad[0].asnumpy() == expected).all()
    assert head is None or (head.asnumpy() == given).all()
