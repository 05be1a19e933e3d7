"""A word-level language model: an embedding, two LSTM layers and a decoder."""

from collections.abc import Callable
from typing import Any

import numpy as np

WORDS, UNITS, STEPS, BATCH, RATE = 10000, 650, 35, 32, 0.01


def _words() -> np.ndarray:
    return np.random.RandomState(0).randint(WORDS, size=(2, STEPS, BATCH))


def _weight(*shape: int) -> np.ndarray:
    """The same for both frameworks, so that their outputs can be compared."""
    return np.random.RandomState(sum(shape)).uniform(-0.05, 0.05, shape).astype(np.float32)


def with_gluon(training: bool) -> Callable[[], Any]:
    import mxnet as mx
    from mxnet import gluon

    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(WORDS, UNITS), gluon.rnn.LSTM(UNITS, 2, input_size=UNITS))
    net.add(gluon.nn.Dense(WORDS, flatten=False, in_units=UNITS))
    net.initialize()
    for parameter in net.collect_params().values():
        parameter.set_data(mx.nd.array(_weight(*parameter.shape)))
    loss, trainer = gluon.loss.SoftmaxCrossEntropyLoss(), gluon.Trainer(net.collect_params(), "sgd")
    trainer.set_learning_rate(RATE)
    for block in (net, loss):
        block.hybridize(static_alloc=True, static_shape=True)
    words, following = (mx.nd.array(part, dtype="float32") for part in _words())

    def call() -> Any:
        with mx.autograd.record() if training else mx.autograd.pause():
            scores = net(words)
            cost = loss(scores, following) if training else None
        if cost is not None:
            cost.backward()
            trainer.step(STEPS)
        mx.nd.waitall()
        return scores

    return call


def with_torch(training: bool) -> Callable[[], Any]:
    import torch

    layers = torch.nn.ModuleList(
        [
            torch.nn.Embedding(WORDS, UNITS),
            torch.nn.LSTM(UNITS, UNITS, 2),
            torch.nn.Linear(UNITS, WORDS),
        ]
    ).train(training)
    for parameter in layers.parameters():
        parameter.data.copy_(torch.from_numpy(_weight(*parameter.shape)))
    optimizer = torch.optim.SGD(layers.parameters(), RATE, fused=True)
    words, following = map(torch.from_numpy, _words())

    def call() -> Any:
        with torch.set_grad_enabled(training):
            scores = layers[2](layers[1](layers[0](words))[0])
        if training:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores.flatten(0, 1), following.flatten()).backward()
            optimizer.step()
        return scores.detach()

    return call
