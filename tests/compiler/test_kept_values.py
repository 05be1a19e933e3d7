"""A gradient depends only on its own forward pass, however little of that is kept."""

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.vision import BasicBlockV1
from remx.backends import costs
from remx.compiler import training
from remx.compiler.plan.plan import Plan

pytestmark = pytest.mark.needs("llvm")


def _network():
    mx.random.seed(3)
    net = nn.HybridSequential()
    net.add(BasicBlockV1(16, 1, downsample=True), *(BasicBlockV1(16, 1) for _ in range(2)))
    net.initialize(mx.init.Xavier())
    return net


def _recorded(net, seed):
    data = mx.nd.array(np.random.RandomState(seed).randn(2, 16, 12, 12))
    data.attach_grad()
    with mx.autograd.record():
        return data, net(data) * data.detach()


def _gradients(net, data, result, **options):
    result.backward(**options)
    weights = net.collect_params(".*weight").values()
    return np.concatenate([x.asnumpy().ravel() for x in (data.grad, *(w.grad() for w in weights))])


@pytest.mark.parametrize("budget", [0, 1 << 30])
def test_passes_that_overlap_or_repeat_give_the_eager_gradients(monkeypatch, budget):
    monkeypatch.setattr(costs, "recomputed_bytes", lambda kept, flops: budget)
    monkeypatch.setattr(costs, "resident_bytes", lambda: 1000)
    net = _network()
    expected = [_gradients(net, *_recorded(net, seed)) for seed in (0, 1)]
    net.hybridize()
    first, second = _recorded(net, 0), _recorded(net, 1)
    for number, recorded, retain in [(0, first, True), (1, second, False), (0, first, False)]:
        found = _gradients(net, *recorded, retain_graph=retain)
        np.testing.assert_allclose(found, expected[number], rtol=1e-3, atol=2e-3)


def test_activations_are_not_kept_if_there_is_time_to_compute_them_again(monkeypatch):
    sizes, allocate = [], training.allocate
    monkeypatch.setattr(training, "allocate", lambda n: sizes.append(n) or allocate(n))
    for budget in (0, 1 << 30):
        monkeypatch.setattr(costs, "recomputed_bytes", lambda kept, flops, n=budget: n)
        net = _network()
        net.hybridize()
        _recorded(net, 0)
    # Of six activations, only the second block's result stays.
    assert (sizes[0] - sizes[1]) // (2 * 16 * 12 * 12 * 4) >= 4


def test_a_backward_pass_that_was_interrupted_can_be_repeated(monkeypatch):
    net, run = _network(), Plan.run
    data = mx.nd.array(np.random.RandomState(0).randn(2, 16, 12, 12))
    data.attach_grad()
    net.hybridize()
    with mx.autograd.record():
        results = net(data), net(data)
    expected = _gradients(net, data, results[0], out_grad=data)

    def interrupted(*arguments, **options):
        run(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Plan, "run", interrupted)
        results[1].backward(data)
    found = _gradients(net, data, results[1], out_grad=data)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-3)
