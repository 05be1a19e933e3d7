"""Calls that need a kernel of every family between them. Their results are never looked at."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from remx.backends import selection
from remx.backends.threads import set_limit, set_thread_count
from remx.imaging import programs
from remx.imaging.picture import Picture

nn = mx.gluon.nn


def _pooled_convolution() -> Any:
    block = nn.HybridSequential()
    block.add(nn.Conv2D(64, 3, padding=1, activation="relu"), nn.MaxPool2D(4))
    return block


# A layer, the shape of its input, and whether its gradients are wanted.
_LAYERS: list[tuple[Callable[[], Any], Sequence[int], bool]] = [
    (lambda: nn.Conv2D(64, 3, padding=1), (2, 64, 24, 24), True),
    (lambda: nn.Conv2D(70, 1, activation="relu"), (1, 48, 9, 9), True),
    (lambda: nn.Conv2D(64, 3, 2, 1), (1, 3, 32, 32), True),
    (lambda: nn.Conv2D(32, 3, groups=32), (1, 32, 16, 16), True),
    (lambda: nn.Conv2D(12, 5, groups=2), (1, 6, 32, 32), True),
    (lambda: nn.Conv1D(32, 19, groups=32), (2, 32, 45), False),
    (_pooled_convolution, (2, 32, 12, 16), True),
    (lambda: nn.Conv2D(1, 5), (1, 1, 64, 64), False),
    (lambda: nn.Conv2DTranspose(3, 4, 2), (1, 64, 16, 16), False),
    (lambda: nn.Conv2D(64, 4, 2, 1), (4, 64, 32, 32), True),
    (lambda: nn.Conv2D(64, 2, 4), (1, 64, 14, 14), False),
    (lambda: nn.Conv1D(2, 1), (2, 64, 512), True),
    (lambda: nn.MaxPool2D(2, 3), (8, 64, 5, 5), False),
    (lambda: nn.Dense(64, activation="tanh"), (1, 256), False),
    (lambda: nn.AvgPool2D(2), (1, 1, 64, 64), False),
    (lambda: nn.LayerNorm(), (64, 70), False),
    (lambda: nn.Dropout(0.5), (64, 1024), True),
    (lambda: nn.Embedding(100, 64), (32, 32), False),
    (lambda: mx.gluon.rnn.GRU(32), (4, 8, 16), False),
]
# A function of `F` and an array, and that array's shape.
_FUNCTIONS: list[tuple[Callable[..., Any], Sequence[int]]] = [
    (lambda F, x: F.contrib.BilinearResize2D(x, height=40, width=40), (1, 16, 16, 16)),
    (lambda F, x: F.batch_dot(F.softmax(F.batch_dot(x, x, transpose_b=True)), x), (4, 64, 32)),
    (lambda F, x: F.dot(F.slice_axis(x, 0, 0, 4), x, transpose_b=True), (5000, 16)),
    (lambda F, x: F.transpose(x), (300, 300)),
    (lambda F, x: F.slice(x, (0, 0), (None, None), (1, 3)), (300, 300)),
    (lambda F, x: F.ROIPooling(x, F.zeros((8, 5)), (4, 4), 1), (1, 32, 16, 16)),
    (lambda F, x: F.broadcast_mod(x, x + 2), (64, 300)),
    (lambda F, x: x.astype("int32") + F.contrib.arange_like(x).astype("int32"), (64, 300)),
    (lambda F, x: F.cumsum(x, axis=1), (64, 300)),
    (lambda F, x: F.linalg.trsm(x, x), (64, 8, 8)),
    (lambda F, x: F.contrib.box_nms(x), (2, 300, 6)),
    (lambda F, x: F.broadcast_sub(x, F.arange(3)), (4096, 3)),
    (lambda F, x: F.sort(x), (64, 300)),
    (lambda F, x: F.pick(x, F.zeros((4096,))), (4096, 30)),
    (lambda F, x: F.BilinearSampler(x, F.zeros((2, 2, 32, 32))), (2, 16, 32, 32)),
    (lambda F, x: F.contrib.BilinearResize2D(x, height=160, width=160), (1, 3, 64, 64)),
    (lambda F, x: F.CTCLoss(x, F.ones((4, 5))), (30, 4, 20)),
    (lambda F, x: F.erf(F.exp(x.astype("float64"))).astype("float16"), (64, 1001)),
]


def _call(block: Any, shape: Sequence[int], trains: bool = False, dtype: str = "float32") -> None:
    block.initialize(mx.init.One())
    block.cast(dtype)
    block.hybridize()
    data = mx.nd.array(np.ones(shape), dtype=dtype)
    data.attach_grad()
    with mx.autograd.record() if trains else mx.autograd.pause():
        result = block(data)
    if trains:
        result.backward()


def _narrow_products() -> None:
    _call(nn.Conv2D(64, 3, 2), (1, 32, 17, 17), dtype="bfloat16")
    weight, ends = mx.nd.ones((64, 128), dtype="int8"), [mx.nd.array([end]) for end in (-1, 1)]
    for dtype in ("uint8", "int8"):
        inputs = mx.nd.ones((48, 128), dtype=dtype), weight, None, *ends, *ends
        mx.nd.contrib.quantized_fully_connected(*inputs, num_hidden=64, no_bias=True)


def _outside_plans() -> None:
    layer = nn.Dense(256, in_units=256)
    _call(layer, (48, 256), trains=True)
    mx.gluon.Trainer(layer.collect_params(), "adam").step(1)
    mx.nd.sparse.dot(mx.nd.array(np.eye(512)).tostype("csr"), mx.nd.ones((512, 64)))
    mx.nd.histogram(mx.nd.random.uniform(shape=1 << 16), 10, (0, 2))
    mx.nd.random.multinomial(mx.nd.ones((64, 1024)) / 1024, 16)
    selection.peak_gflops(steps=1, runs=1)
    kernels = selection.data_kernels()
    assert kernels is not None
    kernels.read_many(0, 8, [0])
    kernels.read_decimals(b"\n1.5\n", ord(","))
    image = mx.nd.array(np.ones((64, 64, 3)), dtype="uint8")
    mx.image.imresize(image, 40, 40)
    programs.warps()[0].run(Picture(image.asnumpy()), [1, 0, 0, 0, 1, 0])


def run_all() -> None:
    set_thread_count(2)
    set_limit(1)  # the pool is compiled, but not started
    for make, shape, trains in _LAYERS:
        _call(make(), shape, trains)
    for function, shape in _FUNCTIONS:
        _call(nn.HybridLambda(function), shape)
    _narrow_products()
    _outside_plans()
    mx.nd.waitall()
