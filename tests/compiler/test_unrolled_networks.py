"""Passes work once for equal nodes, and copy the result."""

import gc
from unittest import mock

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from remx.backends import selection
from remx.graph import builder


class Decoder(gluon.HybridBlock):
    """Its steps are alike but for a scalar, an operand that is read twice, and a blocked gradient."""

    def __init__(self, steps):
        super().__init__()
        self.steps, self.cell = steps, gluon.rnn.GRUCell(8, input_size=8)

    def hybrid_forward(self, F, memory):
        state = earlier = F.mean(memory, axis=1)
        for step in range(self.steps):
            scores = F.softmax(F.batch_dot(memory, state.expand_dims(2)) / (1 + step % 3), axis=1)
            context = F.broadcast_mul(memory, scores).sum(axis=1)
            other = (state, earlier, F.stop_gradient(earlier))[step % 3]
            earlier, state = state, self.cell(context + state * other, [state])[0]
        return state


def result_and_gradients(net, shape):
    memory = mx.nd.array(np.random.RandomState(0).randn(*shape))
    memory.attach_grad()
    with mx.autograd.record():
        result = net(memory)
    result.backward()
    gradients = [parameter.grad() for parameter in net.collect_params().values()]
    return [array.asnumpy() for array in (result, memory.grad, *gradients)]


def decoder(steps):
    net = Decoder(steps)
    net.initialize(mx.init.Xavier())
    return net


def test_steps_that_differ_slightly_are_not_taken_for_each_other():
    net, shapes = decoder(7), [(3, 5, 8), (4, 6, 8), (1, 6, 8), (4, 1, 8)]
    expected = [result_and_gradients(net, shape) for shape in shapes]
    net.hybridize()
    for shape, arrays in zip(shapes, expected):
        for found, array in zip(result_and_gradients(net, shape), arrays, strict=True):
            np.testing.assert_allclose(found, array, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("module", "name"), [(builder, "output_types"), (selection, "lower")])
def test_more_steps_need_hardly_more_type_rules_or_lowerings(module, name):
    def count(steps):
        net = decoder(steps)
        net.hybridize()
        with mock.patch.object(module, name, wraps=getattr(module, name)) as function:
            result_and_gradients(net, (3, 5, 8))
        return function.call_count

    assert count(24) < 1.25 * count(6)


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_it_was_found(enabled):
    symbol = mx.sym.var("a") + mx.sym.var("b")
    (gc.enable if enabled else gc.disable)()
    try:
        symbol.simple_bind(mx.cpu(), a=(2,)).forward()[0].wait_to_read()
        assert gc.isenabled() == enabled
        with pytest.raises(mx.MXNetError):
            symbol.simple_bind(mx.cpu(), a=(2,), b=(3,))
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


@pytest.mark.parametrize("shape", [(5,), (1, 5), (3, 5)])
def test_a_small_input_that_every_step_reads_gets_the_sum_of_their_gradients(shape):
    data, bias = mx.sym.var("data"), mx.sym.var("bias")
    state = data
    for _ in range(9):
        state = mx.sym.broadcast_add(state * 0.5, bias)
    arrays = {"data": mx.nd.zeros((3, 5)), "bias": mx.nd.ones(shape)}
    gradient, rng = mx.nd.zeros(shape), np.random.RandomState(0)
    executor = mx.sym.Group([state, bias]).bind(mx.cpu(), arrays, {"bias": gradient})
    heads = rng.randn(3, 5), rng.randn(*shape)
    executor.forward(is_train=True)
    executor.backward(list(map(mx.nd.array, heads)))
    through_steps = (2 - 0.5**8) * (heads[0] if shape == (3, 5) else heads[0].sum(0))
    np.testing.assert_allclose(gradient.asnumpy(), through_steps + heads[1], rtol=1e-5, atol=1e-6)


class Shared(gluon.HybridBlock):
    def __init__(self, width):
        super().__init__()
        self.layer = gluon.nn.Dense(width, in_units=6)

    def hybrid_forward(self, F, *steps):
        results = list(map(self.layer, steps))
        return F.stack(*results[::2]), F.stack(*results[1::2])


@pytest.mark.parametrize(("count", "rows", "width"), [(9, 3, 5), (21, 100, 1000)])
def test_a_shared_weight_gets_nothing_from_steps_whose_output_is_unused(count, rows, width):
    rng, net = np.random.RandomState(0), Shared(width)
    steps = rng.randn(count, rows, 6)
    steps[1::2], head = np.inf, rng.randn(len(steps[::2]), rows, width)
    net.initialize()
    net.hybridize()
    with mx.autograd.record():
        used, _ = net(*map(mx.nd.array, steps))
    used.backward(mx.nd.array(head))
    expected = np.einsum("trw,tri->wi", head, steps[::2]), head.sum((0, 1))
    for parameter, gradient in zip((net.layer.weight, net.layer.bias), expected):
        np.testing.assert_allclose(parameter.grad().asnumpy(), gradient, atol=2e-4)
