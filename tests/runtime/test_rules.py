"""Derived data follows its sources, and results belong to the caller."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiler.ways import Function, as_array, assert_close, normal, reference

import mxnet as mx
from remx.runtime.array import export

DATA = (2, 16, 5, 5)


def network(F, x, w, gamma, beta, mean, variance, dense):
    y = F.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=16, no_bias=True)
    y = F.BatchNorm(y, gamma, beta, mean, variance, fix_gamma=False, use_global_stats=True)
    return F.FullyConnected(F.tanh(y / 8) + x, dense, num_hidden=3, no_bias=True)


class Model:
    def __init__(self, hybridized=True):
        data, *weights = normal(DATA, (16, 16, 3, 3), *[(16,)] * 4, (3, 400))
        weights[4] = abs(weights[4]) + 0.5
        self.x = as_array(data)
        self.block = Function(network, [self.x, *map(as_array, weights)])
        self.block.hybridize(hybridized)

    def expected(self, x, training=False):
        values = [x.asnumpy(), *(weight.data().asnumpy() for weight in self.block.weights)]
        return reference(network, values, training=training)

    def assert_current(self):
        assert_close(self.block(self.x).asnumpy(), self.expected(self.x)[0])


WRITES = [
    lambda p: p.set_data(p.data() * 2),
    lambda p: p.data().__imul__(0.25),
    lambda p: mx.nd.sqrt(p.data().abs(), out=p.data()),
    lambda p: p.data().__setitem__(1, 3),
    lambda p: p.data().reshape(-1)[1:9].__iadd__(2),
    lambda p: (p.data() + 1).copyto(p.data()),
]


@pytest.mark.parametrize("hybridized", [False, True])
def test_every_write_reaches_folded_and_packed_weights(backend_mix, hybridized):
    model = Model(hybridized)
    model.assert_current()
    for weight in model.block.weights:
        for write in WRITES:
            write(weight)
            model.assert_current()


@pytest.mark.parametrize("hybridized", [False, True])
def test_exported_buffers_are_never_trusted(backend_mix, hybridized):
    model = Model(hybridized)
    for buffer in [export(weight.data().tensor, writable=True) for weight in model.block.weights]:
        model.assert_current()
        buffer *= 2
        model.assert_current()


def test_a_call_changes_neither_its_inputs_nor_earlier_results(backend_mix):
    model = Model()
    arrays = [model.x, *(weight.data() for weight in model.block.weights), model.block(model.x)]
    before = [array.asnumpy() for array in arrays]
    model.block(model.x + 1)
    for array, values in zip(arrays, before):
        np.testing.assert_array_equal(array.asnumpy(), values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_repeated_outputs_and_returned_inputs_share_nothing(dtype):
    def function(F, x):
        y = x + 1
        return [y, y, F.reshape(y, (-1,)), F.identity(x)]

    x = mx.nd.zeros((2, 3), dtype=dtype)
    results = Function(function, [x])(x)
    for number, result in enumerate(results):
        result += number + 1
    assert [array.asnumpy().mean() for array in (x, *results)] == [0, 2, 3, 4, 4]


def test_saved_values_survive_later_calls_and_a_retained_backward(backend_mix):
    model = Model()
    inputs = [model.x + shift for shift in range(3)]
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        results = [model.block(x) for x in inputs]
    model.block(model.x)
    head = as_array(np.random.default_rng(1).standard_normal((2, 3)))
    for retain in (True, False):
        for x, y in zip(inputs, results):
            x.grad[:] = 0
            y.backward(head, retain_graph=retain)
            assert_close(x.grad.asnumpy(), model.expected(x, training=True)[1])
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        results[0].backward()


def test_second_order_through_a_compiled_function():
    x = as_array(normal((4, 5))[0])
    x.attach_grad()
    with mx.autograd.record():
        (slope,) = mx.autograd.grad(Function(lambda F, x: F.sin(x), [x])(x), [x], create_graph=True)
    slope.backward()
    assert_close(x.grad.asnumpy(), -np.sin(x.asnumpy()))


@pytest.mark.parametrize("hybridized", [False, True])
def test_threads_share_a_model(backend_mix, hybridized):
    model = Model(hybridized)
    inputs = [model.x[: 1 + number % 2] + number for number in range(4)]
    model.assert_current()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: [model.block(x).asnumpy() for _ in range(30)], inputs))
    for x, found in zip(inputs, results):
        assert_close(np.array(found), np.array(model.expected(x) * 30))


def test_many_shapes_share_a_few_plans(plans):
    block = Function(lambda F, x: F.tanh(x), [])
    for length in range(1, 300):
        assert_close(block(mx.nd.ones(length)).asnumpy(), np.tanh(np.ones(length)))
    assert len(set(plans)) <= 5


@pytest.mark.parametrize("engine", ["NaiveEngine", "ThreadedEngine"])
def test_fork_after_computing(fresh_python, engine):
    program = """
        import faulthandler, os, signal
        from runtime.test_rules import Model, mx
        faulthandler.dump_traceback_later(60, exit=True)

        def work(model):
            model.assert_current()
            assert mx.nd.relu(mx.nd.ones((400, 400))).sum().asscalar() == 160000

        model = Model()
        work(model)
        pending = mx.nd.erf(mx.nd.ones((400, 400))).max(axis=0)  # its kernels are yet to be loaded
        if (child := os.fork()) == 0:
            signal.alarm(50)
            work(model)
            os._exit(0 if abs(pending[0].asscalar() - 0.8427) < 1e-4 else 1)
        work(model)
        assert os.waitpid(child, 0)[1] == 0
    """
    fresh_python(program, MXNET_ENGINE_TYPE=engine, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")
