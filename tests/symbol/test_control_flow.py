import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon

RNG = np.random.default_rng(0)


class Traced(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, *arrays):
        return self.function(F, *arrays)


def results_and_gradients(function, values, way):
    arrays = [mx.nd.array(x, dtype="float64") for x in values]
    for array in arrays:
        array.attach_grad()
    block = Traced(function)
    if way == "file":
        inputs = [mx.sym.var(f"x{i}") for i in range(len(values))]
        text = mx.sym.Group(function(mx.sym, *inputs)).tojson()
        block = gluon.SymbolBlock(mx.sym.load_json(text), inputs)
    elif way == "hybridized":
        block.hybridize()
    with mx.autograd.record():
        outputs = block(*arrays)
    mx.autograd.backward(outputs)
    return [y.asnumpy() for y in outputs], [x.grad.asnumpy() for x in arrays]


WAYS = pytest.mark.parametrize("way", ["eager", "hybridized", "file"])


@WAYS
def test_foreach_with_a_captured_value(way):
    def running_sum(F, data, start, scale):
        doubled = scale * 2

        def step(item, total):
            total = total + item * doubled
            return total, total

        return list(F.contrib.foreach(step, data, start))

    data, start, scale = RNG.normal(size=(4, 3)), RNG.normal(size=3), RNG.normal(size=3)
    outputs, gradients = results_and_gradients(running_sum, [data, start, scale], way)
    totals, uses = start + np.cumsum(data * scale * 2, axis=0), np.arange(5, 1, -1)[:, None]
    for found, right in zip(
        outputs + gradients,
        [totals, totals[-1], uses * scale * 2, [5] * 3, (uses * data * 2).sum(0)],
        strict=True,
    ):
        np.testing.assert_allclose(found, right)


@WAYS
def test_nested_foreach(way):
    def total(F, data, start):
        def row(items, before):
            _, after = F.contrib.foreach(lambda x, s: ([], s + x), items, before)
            return after, after

        return list(F.contrib.foreach(row, data, start))

    data = RNG.normal(size=(3, 4, 2))
    outputs, _ = results_and_gradients(total, [data, np.zeros(2)], way)
    np.testing.assert_allclose(outputs[0], data.sum(1).cumsum(0))


@WAYS
def test_while_loop_stops_and_pads(way):
    def doubling(F, x, limit):
        steps, (last,) = F.contrib.while_loop(
            lambda value: value < limit, lambda value: (value, [value * 2]), [x], max_iterations=5
        )
        return [steps, last]

    outputs, gradients = results_and_gradients(doubling, [[1.5], [10.0]], way)
    np.testing.assert_array_equal(outputs[0].ravel(), [1.5, 3, 6, 0, 0])
    np.testing.assert_array_equal([outputs[1], *gradients], [[12], [15], [0]])


@WAYS
@pytest.mark.parametrize("sign", [1, -1])
def test_cond_runs_one_branch(way, sign):
    def branch(F, flag, x):
        return [F.contrib.cond(flag > 0, lambda: x * x, lambda: x * 3), flag + 0]

    outputs, gradients = results_and_gradients(branch, [[sign], [5.0, 7.0]], way)
    np.testing.assert_array_equal(outputs[0], [25, 49] if sign > 0 else [15, 21])
    np.testing.assert_array_equal(gradients[1], [10, 14] if sign > 0 else [3, 3])


def test_weights_in_a_body_are_inferred_and_statistics_move():
    def step(item, state):
        hidden = mx.sym.BatchNorm(mx.sym.FullyConnected(item, num_hidden=5, name="fc"), name="bn")
        return hidden + state, state

    outputs, _ = mx.sym.contrib.foreach(step, mx.sym.var("data"), mx.sym.var("state"))
    assert outputs.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    executor = outputs.simple_bind(mx.cpu(), data=(2, 4, 3))
    assert executor.arg_dict["fc_weight"].shape == (5, 3)
    executor.arg_dict["fc_bias"][:] = 1
    assert executor.forward(is_train=True)[0].shape == (2, 4, 5)
    np.testing.assert_allclose(executor.aux_dict["bn_moving_mean"].asnumpy(), 1 - 0.9**2, rtol=1e-6)


def test_mistakes_are_named():
    x = mx.sym.var("x")
    with pytest.raises(ValueError, match="max_iterations"):
        mx.sym.contrib.while_loop(lambda v: v, lambda v: ([], [v]), [x])
    with pytest.raises(ValueError, match="1 states"):
        mx.sym.contrib.foreach(lambda item, s: (item, [s, s]), x, x)
    with pytest.raises(mx.MXNetError, match="one length"):
        mx.nd.contrib.foreach(lambda item, s: ([], s), [mx.nd.ones(2), mx.nd.ones(3)], [])
