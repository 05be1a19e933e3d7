import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd

X = np.array([0.5, -1.0, 2.0])


def variable(request="write"):
    x = nd.array(X, dtype="float64")
    x.attach_grad(request)
    return x


def modes():
    return autograd.is_recording(), autograd.is_training()


def test_scopes_nest_survive_errors_and_belong_to_their_thread():
    elsewhere = []
    with pytest.raises(KeyError), autograd.record():
        with autograd.pause():
            assert modes() == (False, False)
            with autograd.train_mode():
                assert modes() == (False, True)
        with autograd.predict_mode():
            assert modes() == (True, False)
        assert modes() == (True, True)
        thread = threading.Thread(target=lambda: elsewhere.append(modes()))
        thread.start()
        thread.join()
        raise KeyError
    assert elsewhere == [modes()] == [(False, False)]


@pytest.mark.parametrize("request_, factor", [("write", 1), ("add", 2), ("null", 0)])
def test_gradient_requests(request_, factor):
    x, y = variable(request_), variable()
    buffer = x.grad
    assert not y._fresh_grad
    for _ in range(2):
        with autograd.record():
            z = x * x * y
        z.backward()
    assert x.grad is buffer and y._fresh_grad
    assert_allclose(buffer, factor * 2 * X * X)


def test_marked_variables_with_several_heads():
    x, buffer = nd.array(X), nd.zeros((2, 3))
    autograd.mark_variables(x, buffer[1])
    with autograd.record():
        heads = [x * x, x.as_in_context(mx.cpu(1)).astype("float64").reshape(3, 1)]
    autograd.backward(heads, [nd.array([1, 2, 3]), None])
    assert_allclose(buffer, [[0, 0, 0], 2 * X * [1, 2, 3] + 1])


def test_going_backward_twice_needs_retain_graph():
    x = variable("add")
    with autograd.record():
        y = x.exp()
    y.backward(retain_graph=True)
    y.backward()
    assert_allclose(x.grad, 2 * np.exp(X))
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        y.backward()


def test_higher_orders_leave_the_attached_gradient_alone():
    x = variable()
    with autograd.record():
        y = x[::-1].sin()[[2, 1, 0]]
        for expected in (np.cos(X), -np.sin(X), -np.cos(X)):
            (y,) = autograd.grad(y, x, create_graph=True)
            assert_allclose(y, expected)
    assert not x.grad.asnumpy().any()
    y.backward()
    assert_allclose(x.grad, np.sin(X))


def test_a_linear_function_has_a_second_derivative_of_zero():
    x = variable()
    x.grad[:] = 7
    with autograd.record():
        (slope,) = autograd.grad(3 * x, x, create_graph=True)
    slope.backward()
    assert slope.asnumpy().tolist() == [3] * 3 and not x.grad.asnumpy().any()


def test_bad_requests():
    x = variable()
    with pytest.raises(ValueError, match="grad_req"):
        x.attach_grad("sum")
    with pytest.raises(mx.MXNetError, match="shape"):
        autograd.mark_variables([x], [nd.zeros(2)])
    with pytest.raises(mx.MXNetError, match="record"):
        (x * 2).backward()
    with autograd.record(), pytest.raises(mx.MXNetError, match="in-place"):
        x += 1
    assert_allclose(x, X)


class Exp(autograd.Function):
    def forward(self, x):
        assert not autograd.is_recording()
        self.save_for_backward(x.exp())
        return self.saved_tensors[0]

    def backward(self, dy):
        return dy * self.saved_tensors[0]


class Reverse(autograd.Function):
    def forward(self, x, scale):
        return x, x * scale

    def backward(self, first, second):
        first *= -1
        return first - second, None


def test_a_function_has_a_second_derivative_and_one_use():
    x, function = variable(), Exp()
    with autograd.record():
        (slope,) = autograd.grad(function(2 * x), x, create_graph=True)
    slope.backward()
    assert_allclose(x.grad, 4 * np.exp(2 * X))
    with pytest.raises(AssertionError, match="called before"):
        function(x)


def test_a_function_may_return_its_input_and_write_to_its_gradients():
    x, y = variable(), variable()
    with autograd.record():
        z = Reverse()(x, 3)[0] + y
    z.backward()
    assert x.grad.asnumpy().tolist() == [-1] * 3
    assert y.grad.asnumpy().tolist() == [1] * 3


@pytest.mark.parametrize("frozen", [False, True])
def test_a_repeated_tape_keeps_what_its_gradient_reads(frozen):
    """From the second pass on, small calls know what they may let go of."""
    values = np.arange(12.0).reshape(3, 4) / 10
    for _ in range(3):
        x, gate = mx.nd.array(values), mx.nd.array(values + 1)
        x.attach_grad()
        gate.attach_grad("null" if frozen else "write")
        with mx.autograd.record():
            squashed = mx.nd.tanh(x)
            total = (squashed * gate + x).sum(axis=0)
        squashed[:], gate[:], x[:] = 7, 7, 7
        total.backward()
        expected = (1 - np.tanh(values) ** 2) * (values + 1) + 1
        np.testing.assert_allclose(x.grad.asnumpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 1, 3), (3, 1, 3), (2, 2, 2)])
def test_a_small_product_of_zero_and_nan_is_nan(shape):
    zeros, nans = mx.nd.zeros(shape[:2]), mx.nd.full(shape[1:], np.nan)
    for product in (mx.nd.dot(zeros, nans), mx.nd.dot(nans.T, zeros.T)):
        assert np.isnan(product.asnumpy()).all()
