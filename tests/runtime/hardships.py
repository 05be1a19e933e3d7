"""Programs that meet threads, forks, Ctrl-C and a lack of memory, each for a process of its own."""

import faulthandler
import gc
import inspect
import itertools
import multiprocessing
import os
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiler.ways import assert_close, normal

import mxnet as mx
from mxnet.gluon import nn
from remx.core.memory import allocate

faulthandler.dump_traceback_later(280, exit=True)


def perceptron(hybridized=True):
    """Its parameters wait for the first call."""
    net = nn.HybridSequential()
    net.add(nn.Dense(32, "relu"), nn.Dense(32, "relu"), nn.Dense(32))
    net.initialize(mx.init.Xavier())
    net.hybridize(hybridized)
    return net


def expected(net, x):
    for layer in net:
        x = x @ layer.weight.data().asnumpy().T.astype("f8") + layer.bias.data().asnumpy()
        x = x if layer.act is None else np.maximum(x, 0)
    return x


def assert_predicts(net, rows=16):
    (x,) = normal((rows, 32), seed=rows)
    assert_close(net(mx.nd.array(x)).asnumpy(), expected(net, x))


def stepper(net):
    """A function that trains one step, and gives the loss."""
    x = mx.nd.array(normal((16, 32))[0])
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05})

    def step():
        with mx.autograd.record():
            loss = net(x).square().mean()
        loss.backward()
        trainer.step(1)
        return loss

    return step


def threads_share_a_model(calls=6):
    sys.setswitchinterval(1e-5)
    shared, trained, twin = perceptron(), perceptron(), perceptron()
    assert_predicts(trained)
    for source, target in zip(trained.collect_params().values(), twin.collect_params().values()):
        target.set_data(source.data())
    start, step = threading.Barrier(9), stepper(trained)

    def predict(number):
        inputs = [normal((16 + (number + i) % 3, 32), seed=number)[0] for i in range(calls)]
        start.wait()
        return [(x, shared(mx.nd.array(x)).asnumpy()) for x in inputs]

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(predict, range(8))
        start.wait()
        losses = [step().asscalar() for _ in range(calls)]
    for x, found in itertools.chain(*results):
        assert_close(found, expected(shared, x))
    step = stepper(twin)
    assert losses == [step().asscalar() for _ in range(calls)]
    sys.setswitchinterval(5e-3)


def fork_beside_a_busy_thread(forks=4):
    """The thread never pauses, and every call of it compiles, starting with the backends."""
    net, done = perceptron(), threading.Event()

    def compile_forever():
        for rows in itertools.count(16):
            net(mx.nd.ones((rows, 32)))
            mx.nd.dot(mx.nd.ones((2, rows)), mx.nd.ones((rows, 200)))
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(compile_forever)
        try:
            for _ in range(forks):
                done.wait(0.02)
                if (child := os.fork()) == 0:
                    signal.alarm(120)
                    try:
                        assert_predicts(net)
                        assert_predicts(net, rows=2)
                        os._exit(0)
                    finally:
                        os._exit(1)
                assert os.waitpid(child, 0)[1] == 0
                mx.nd.waitall()
        finally:
            done.set()
        busy.result()


def _call(net, x):
    return net(x)


def spawn_with_a_model():
    net, (x,) = perceptron(), normal((16, 32))
    assert_predicts(net)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_close(pool.apply(_call, (net, mx.nd.array(x))).asnumpy(), expected(net, x))


def interruptions(action):
    """Runs `action` with Ctrl-C at each point where Python could deliver it, yielding after each."""
    for point in itertools.count():
        passed, raised = itertools.count(), []

        def deliver(frame, event, function, point=point, passed=passed, raised=raised):
            is_entry = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
            # Since 3.14 the profiler sees `with` take a lock, where no signal may be handled.
            is_return = event == "c_return" and function.__name__ != "__enter__"
            if (is_entry or is_return) and next(passed) == point:
                raised.append(frame.f_code)
                raise KeyboardInterrupt

        gc.disable()  # other objects' finalizers are not on trial
        try:
            sys.setprofile(deliver)
            action()
            sys.setprofile(None)
        except KeyboardInterrupt:
            yield
        else:
            assert not raised, f"Ctrl-C was lost in {raised}"
            assert point > 20
            return
        finally:
            gc.enable()


def ctrl_c_at_any_point():
    net, x = perceptron(), mx.nd.ones((300, 32))
    assert_predicts(net, rows=300)
    weight = net[0].weight.data()

    def action():
        weight.__imul__(-1)
        net(x).wait_to_read()

    action()
    with ThreadPoolExecutor(1) as other_thread:
        for _ in interruptions(action):
            other_thread.submit(assert_predicts, net, 300).result(60)


def _limit_memory(spare):
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))


def allocations_that_cannot_be_met():
    net, column = perceptron(), mx.nd.ones((1 << 16, 1))
    outer = nn.HybridLambda(lambda F, x: F.tanh(F.broadcast_add(x, x.transpose())))
    outer.hybridize()
    assert_predicts(net)
    _limit_memory(512 << 20)
    attempts = [
        lambda: mx.nd.zeros((1 << 20, 1 << 20)),
        lambda: mx.nd.ones((1 << 31, 1 << 31, 4), dtype="int8"),
        lambda: mx.nd.random.uniform(shape=1 << 32),
        lambda: column + column.T,
        lambda: mx.nd.dot(column, column.T),
        lambda: mx.nd.tile(column.astype("float64"), (1, 1 << 16)),
        lambda: outer(column),
    ]
    for attempt in attempts:
        with pytest.raises(mx.MXNetError):
            attempt().wait_to_read()
        assert_predicts(net)
    # Memory that the pool keeps for one size is given up when another needs it.
    for megabytes in (260, 290):
        assert allocate(megabytes << 20).nbytes >= megabytes << 20
    mx.nd.waitall()


def results_that_had_no_memory():
    """Only the threaded engine hands such an array out."""
    lost = mx.nd.ones((1 << 16, 1)) + mx.nd.ones((1, 1 << 16))
    for use in (lambda: lost, lambda: lost, lost.sum, lambda: lost[5] * 2, lambda: lost[5]):
        with pytest.raises(MemoryError, match="memory"):
            use().asnumpy()
    assert_predicts(perceptron())
