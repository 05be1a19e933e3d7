"""Real Ctrl-C signals: each must arrive soon, and leave the model giving the right answers."""

import os
import random
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import mxnet as mx


def _network(layers: int, units: int) -> Any:
    net = mx.gluon.nn.HybridSequential()
    net.add(*(mx.gluon.nn.Dense(units, "tanh") for _ in range(layers)))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    return net


def _delay_of_ctrl_c(action: Callable[[], object], after: float) -> float:
    """Repeats the action until the signal has been raised as KeyboardInterrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent: list[float] = []

    def press() -> None:
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    ready = threading.Lock()
    ready.acquire()
    threading.Thread(target=lambda: (ready.acquire(), time.sleep(after), press())).start()
    try:
        ready.release()
        while not sent or time.monotonic() < sent[0] + 20:
            action()
    except KeyboardInterrupt:
        return time.monotonic() - sent[0]
    raise AssertionError("Ctrl-C was lost")


def long_call() -> str:
    net, x = _network(100, 512), mx.nd.random.normal(shape=(2048, 512))
    expected, start = net(x).asnumpy(), time.monotonic()
    net(x).wait_to_read()
    whole = time.monotonic() - start
    delay = _delay_of_ctrl_c(lambda: net(x).wait_to_read(), whole / 10)
    np.testing.assert_array_equal(net(x).asnumpy(), expected)
    report = f"a compiled call of {whole:.2f} s stopped {delay:.3f} s after Ctrl-C"
    assert delay < max(whole / 3, 0.1), report
    return report


def training_loop(presses: int = 300) -> str:
    net, x, rng = _network(3, 64), mx.nd.random.normal(shape=(256, 64)), random.Random(0)
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")

    def step() -> None:
        with mx.autograd.record():
            loss = (net(x) - x).square().mean()
        loss.backward()
        trainer.step(1)
        loss.wait_to_read()

    step()
    for _ in range(presses):
        _delay_of_ctrl_c(step, rng.uniform(0, 0.005))
        expected = x.asnumpy().astype("f8")
        for layer in net:
            weight, bias = layer.weight.data().asnumpy(), layer.bias.data().asnumpy()
            expected = np.tanh(expected @ weight.T + bias)
        np.testing.assert_allclose(net(x).asnumpy(), expected, atol=1e-4)
    return (
        f"{presses} Ctrl-C at random moments of training were all raised, and answers stayed right"
    )


CHECKS = {"interrupt-call": long_call, "interrupt-training": training_loop}
