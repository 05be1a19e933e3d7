"""SyncBatchNorm on parts of a batch against BatchNorm on all of it. It needs the threaded engine."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import SyncBatchNorm

GPUS = [mx.gpu(0), mx.gpu(1)]
rng = np.random.default_rng(0)
X, HEAD = rng.normal(2, 3, (2, 8, 3, 5))


def network(norm, contexts, hybridized=False):
    net = nn.HybridSequential()
    shared = norm(in_channels=3, gamma_initializer=mx.init.Constant(2))
    net.add(shared, nn.Activation("tanh"), norm(), nn.Activation("softsign"), shared)
    net.initialize(ctx=contexts)
    net.hybridize(hybridized)
    return net


def one_by_one(work, rows):
    for row in rows:
        work(*row)


def in_threads(work, rows):
    threads = [threading.Thread(target=work, args=row) for row in rows]
    for action in (threading.Thread.start, threading.Thread.join):
        one_by_one(action, zip(threads))


def passes(net, contexts, cuts, run=one_by_one):
    """The outputs, the gradients of the data and the weights, and the moving statistics."""
    xs, heads = (list(map(nd.array, np.split(array, cuts), contexts)) for array in (X, HEAD))
    ys = [None] * len(xs)

    def forward(i, x):
        x.attach_grad()
        with autograd.record():
            ys[i] = net(x)
        if run is in_threads:  # as GluonCV's DataParallelModel does
            ys[i].wait_to_read()

    run(forward, enumerate(xs))
    one_by_one(nd.NDArray.backward, zip(ys, heads))
    found = [np.concatenate([a.asnumpy() for a in parts]) for parts in (ys, [x.grad for x in xs])]
    for p in net.collect_params().values():
        is_learnt = p.grad_req != "null"
        found += [
            sum(g.asnumpy() for g in p.list_grad()) if is_learnt else p.list_data()[-1].asnumpy()
        ]
    return found


def agree(found, expected):
    for ours, right in zip(found, expected, strict=True):
        assert_allclose(ours, right, rtol=1e-4, atol=1e-4)


def blocks():
    whole = passes(network(nn.BatchNorm, mx.cpu()), [mx.cpu()], [])
    with mx.np_shape():
        agree(passes(network(SyncBatchNorm, GPUS), GPUS, [0]), whole)
    for hybridized in (False, True):
        agree(passes(network(SyncBatchNorm, GPUS, hybridized), GPUS, [3]), whole)
        net = network(SyncBatchNorm, GPUS, hybridized)
        net(nd.array(X, GPUS[0]))
        agree(passes(net, GPUS, [5], in_threads), whole)


def a_context_is_cut_off():
    def gradient(norm, contexts, cuts, hybridized=False):
        net = network(norm, contexts, hybridized)
        xs = list(map(nd.array, np.split(X, cuts), contexts))
        outs = list(map(nd.zeros_like, xs))
        for x, out in zip(xs, outs):
            x.attach_grad()
            with autograd.record():
                out[:] = net(x)
        with autograd.record():
            outs[0][:3] = 0
        one_by_one(nd.NDArray.backward, zip(outs, map(nd.array, np.split(HEAD, cuts), contexts)))
        return [np.concatenate([x.grad.asnumpy() for x in xs])]

    whole = gradient(nn.BatchNorm, [mx.cpu()], [])
    for hybridized in (False, True):
        agree(gradient(SyncBatchNorm, GPUS, [3], hybridized), whole)


def modules():
    def trained(norm, contexts, **options):
        net = norm(mx.sym.var("data"), fix_gamma=False, name="norm", **options).tanh()
        module = mx.mod.Module(mx.sym.LinearRegressionOutput(net, name="softmax"), context=contexts)
        module.fit(mx.io.NDArrayIter(X, HEAD, 4), eval_metric="mse", num_epoch=2)
        return [x.asnumpy() for part in module.get_params() for _, x in sorted(part.items())]

    found = trained(mx.sym.contrib.SyncBatchNorm, GPUS, ndev=2, key="norm")
    agree(found, trained(mx.sym.BatchNorm, mx.cpu()))


def a_context_runs_far_ahead():
    layer, sums = SyncBatchNorm(in_channels=1, epsilon=0), []
    layer.initialize(ctx=GPUS)
    for value, ctx in enumerate(GPUS):
        with autograd.train_mode():
            y = layer(nd.full((1, 1), value, ctx))
        for _ in range(1100):
            y = y + 1
        sums.append(y)
    assert [y.asscalar() for y in sums] == [1099, 1101]


def a_context_stays_away():
    net = network(SyncBatchNorm, GPUS)
    with autograd.record():
        y = net(nd.array(X, GPUS[0]))
    with pytest.raises(mx.MXNetError, match=r"needs 2 contexts, but only \[gpu\(0\)\] came"):
        y.asnumpy()
