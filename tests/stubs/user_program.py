"""A user's program, for type checkers. They must refuse the lines marked `wrong`, and no other."""

import numpy

import mxnet as mx
from mxnet import nd, np, npx
from mxnet.ndarray import contrib, softmax


def classic() -> mx.nd.NDArray:
    x = mx.nd.random.normal(shape=(2, 3, 8, 8), ctx=mx.cpu())
    weight = nd.ones((4, 3, 3, 3))
    y = mx.nd.Convolution(x, weight, kernel=(3, 3), num_filter=numpy.int64(4), no_bias=True)
    y = nd.Pooling(y, kernel=[2, 2], pool_type="max").relu().sum(axis=(2, 3))
    left, right = mx.nd.split(y, num_outputs=2, axis=1)
    gram = mx.nd.linalg.gemm2(left, right, transpose_b=True)
    joined = nd.concat(gram, 2 * gram + 1, dim=0).clip(0, 1).astype("float64")
    rows = mx.nd.sparse.zeros("row_sparse", (2, 2))
    mx.nd.sparse.retain(rows, mx.nd.array([0]))
    contrib.BilinearResize2D(x, height=4, width=4)
    mx.nd.image.flip_left_right(x[0].transpose((1, 2, 0)))
    mx.random.seed(0)
    mx.random.uniform(0, 1, (2,)).asnumpy()
    return softmax(nd.slice(joined, begin=(None, 0), end=(2, None)), axis=-1)


def symbolic() -> mx.sym.Symbol:
    data = mx.sym.Variable("data")
    hidden = mx.sym.FullyConnected(data, num_hidden=8, name="hidden", lr_mult=0.5)
    hidden = mx.sym.Activation(hidden, "relu") + mx.sym.random.normal(shape=(1, 8))
    return mx.symbol.SoftmaxOutput(mx.sym.contrib.div_sqrt_dim(hidden).exp(), name="softmax")


def numpy_style() -> np.ndarray:
    a = mx.np.arange(6, dtype=np.float32).reshape(2, 3) * np.pi
    first, second = np.split(a, 2)
    norm = mx.np.linalg.norm(np.concatenate([first, second], axis=0) @ a.T)
    return npx.relu(np.random.uniform(size=(2,)) - norm).mean(axis=0, keepdims=True)


def gluon() -> mx.gluon.Block:
    net = mx.gluon.nn.Dense(2)
    net.initialize(mx.init.Xavier())
    return net


def mistakes(x: mx.nd.NDArray, s: mx.sym.Symbol, a: np.ndarray) -> None:
    mx.ndd.zeros(2)  # wrong
    mx.nd.no_such_operator(x)  # wrong
    mx.nd.sum(x, axes=1)  # wrong
    mx.nd.sum(x, axis="rows")  # wrong
    mx.nd.relu(s)  # wrong
    mx.nd.dot(x)  # wrong
    mx.nd.FullyConnected(x, x, x)  # wrong
    mx.nd.Activation(x, act_type="rleu")  # wrong
    mx.nd.contrib.box_nms(x, threshold=0.5)  # wrong
    mx.nd.linalg.potrff(x)  # wrong
    mx.nd.random.randint(0)  # wrong
    x.summ()  # wrong
    x.topk(kk=2)  # wrong
    (x + 1).exp().asnumpyy()  # wrong
    mx.sym.relu(x)  # wrong
    mx.sym.Convolution(s, kernel=(3, 3))  # wrong
    mx.sym.exp(s, nmae="e")  # wrong
    s.mean(axis=0).list_argumentss()  # wrong
    mx.np.zeros()  # wrong
    mx.np.sum(a, axes=1)  # wrong
    mx.np.linalg.invert(a)  # wrong
    mx.np.random.normal(shape=3)  # wrong
    mx.np.ones(3).cumsumm()  # wrong
    a.mean(axes=0)  # wrong
    mx.npx.softmax(a, axis=0.5)  # wrong
