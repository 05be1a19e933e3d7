"""Gluon gives the same numbers on `mx.np` arrays as on classic ones."""

import json

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, np, npx
from mxnet.gluon import loss, nn, rnn
from mxnet.gluon.data.vision import transforms

ROWS, MAPS, SERIES = (3, 4), (2, 4, 4, 4), (3, 2, 4)


@pytest.fixture(autouse=True)
def _classic_afterwards():
    yield
    npx.reset_np()


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell, steps=3):
        super().__init__()
        self.cell, self.steps = cell, steps

    def hybrid_forward(self, F, x):
        return self.cell.unroll(self.steps, x, layout="TNC", merge_outputs=True)[0]


BLOCKS = {
    "dense": (lambda: nn.Dense(2, "relu"), ROWS),
    "convolution": (lambda: nn.Conv2D(2, 3), MAPS),
    "transposed": (lambda: nn.Conv2DTranspose(2, 2), MAPS),
    "pool": (nn.MaxPool2D, MAPS),
    "batch norm": (nn.BatchNorm, MAPS),
    "layer norm": (nn.LayerNorm, ROWS),
    "instance norm": (nn.InstanceNorm, MAPS),
    "swish": (nn.Swish, ROWS),
    "prelu": (nn.PReLU, ROWS),
    "shuffle": (lambda: gluon.contrib.nn.PixelShuffle2D(2), MAPS),
    "lstm": (lambda: rnn.LSTM(2, bidirectional=True), SERIES),
    "gru cell": (lambda: Unrolled(rnn.GRUCell(2)), SERIES),
    "one step": (lambda: Unrolled(rnn.LSTMCell(2), 1), (1, 2, 4)),
    "l2": (loss.L2Loss, (3,), (3,)),
    "huber": (loss.HuberLoss, ROWS, ROWS),
    "logistic": (loss.SigmoidBCELoss, ROWS, ROWS),
    "softmax": (loss.SoftmaxCELoss, ROWS, (3,)),
    "divergence": (loss.KLDivLoss, ROWS, ROWS),
    "poisson": (lambda: loss.PoissonNLLLoss(compute_full=True), ROWS, ROWS),
    "triplet": (loss.TripletLoss, ROWS, ROWS, ROWS),
    "cosine": (loss.CosineEmbeddingLoss, ROWS, ROWS, (3,)),
    "metric learning": (loss.SDMLLoss, ROWS, ROWS),
}


def outcome(make, shapes, numpy, hybridized):
    npx.set_np(numpy, numpy)
    mx.random.seed(0)
    rng, array = onp.random.default_rng(0), np.array if numpy else mx.nd.array
    inputs = [array(rng.integers(1, 7, shape) / 2, dtype="float32") for shape in shapes]
    block = make()
    block.initialize()
    block.hybridize(hybridized)
    inputs[0].attach_grad()
    with autograd.record():
        output = block(*inputs)
    output.backward()
    found = [output, inputs[0].grad, *(p.data() for p in block.collect_params().values())]
    assert {type(x) for x in found} == {np.ndarray if numpy else mx.nd.NDArray}
    return onp.concatenate([x.asnumpy().ravel() for x in found])


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks(name):
    make, *shapes = BLOCKS[name]
    expected = outcome(make, shapes, numpy=False, hybridized=False)
    for hybridized in (False, True):
        assert_allclose(outcome(make, shapes, True, hybridized), expected, rtol=1e-4, atol=1e-5)


def trained(numpy, optimizer, initializer):
    npx.set_np(numpy, numpy)
    mx.random.seed(0)
    onp.random.seed(0)
    net, x = nn.Dense(2), (np if numpy else mx.nd).ones(ROWS)
    net.initialize(initializer, ctx=[mx.cpu(0), mx.cpu(1)])
    trainer = gluon.Trainer(net.collect_params(), optimizer)
    for _ in range(2):
        with autograd.record():
            outputs = [
                net(part) for part in gluon.utils.split_and_load(x, net.bias.list_ctx(), 0, False)
            ]
        autograd.backward(outputs)
        trainer.step(3)
    return net.weight.data(mx.cpu(1)).asnumpy()


@pytest.mark.parametrize(
    ("optimizer", "initializer"),
    [("sgd", "xavier"), ("adam", "orthogonal"), ("lamb", "msraprelu"), ("adadelta", "normal")],
)
def test_training(optimizer, initializer):
    assert_allclose(trained(True, optimizer, initializer), trained(False, optimizer, initializer))


class Attention(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, flatten=False)

    def hybrid_forward(self, F, x):
        weights = F.npx.softmax(F.npx.batch_dot(x, self.dense(x), transpose_b=True) / 2)
        return F.npx.relu(weights[:, -1] - F.np.ones(2) / 2).sum()


def test_export_and_import(tmp_path):
    npx.set_np()
    net, x = Attention(), np.arange(24).reshape(SERIES) / 9
    net.initialize(mx.init.Normal(1))
    expected = net(x).item()
    net.hybridize()
    net(x)
    net.export(tmp_path / "net")
    graph = tmp_path / "net-symbol.json"
    operators = {node["op"] for node in json.loads(graph.read_text())["nodes"]}
    assert {"_npx_relu", "_npx_reshape", "_npi_subtract", "_np_sum"} <= operators
    again = gluon.SymbolBlock.imports(graph, "data", tmp_path / "net-0000.params")(x)
    assert type(again) is np.ndarray and again.shape == ()
    assert again.item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("hybridized", [False, True])
def test_outputs_must_be_of_one_kind(hybridized):
    npx.set_np()
    block = nn.HybridLambda(lambda F, x: (x + 1, x.as_nd_ndarray() + 1))
    block.hybridize(hybridized)
    with pytest.raises(TypeError, match=r"both mx\.np and classic"):
        block(np.ones(2))


@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 1}, {"num_workers": 1, "thread_pool": True}]
)
def test_batches(workers):
    npx.set_np()
    images = np.full((3, 4, 4, 3), 255, dtype="uint8")
    steps = transforms.Compose([transforms.CenterCrop(2), transforms.ToTensor()])
    dataset = gluon.data.ArrayDataset(images, [5, 6, 7], np.arange(3)).transform_first(steps)
    batch = next(iter(gluon.data.DataLoader(dataset, 2, **workers)))
    assert [(type(x), x.shape) for x in batch] == [
        (np.ndarray, s) for s in ((2, 3, 2, 2), (2,), (2,))
    ]
    assert [x.sum().item() for x in batch] == [24, 11, 1]


@pytest.mark.parametrize("name", ["acc", "f1", "mcc", "ce", "nll_loss", "pcc", "loss"])
def test_metrics(name):
    def measured(array):
        metric = mx.metric.create(name)
        metric.update([array([0, 1, 1])], [array([[0.3, 0.7], [0.1, 0.9], [0.6, 0.4]])])
        return metric.get()[1]

    expected = measured(mx.nd.array)
    npx.set_np()
    assert measured(np.array) == pytest.approx(expected)


def test_a_custom_operator_works_on_np_arrays():
    class Total(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            assert type(out_data[0]) is np.ndarray
            self.assign(out_data[0], req[0], in_data[0].cumsum())

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0][::-1].cumsum()[::-1])

    @mx.operator.register("running_total")
    class Properties(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Total()

    npx.set_np()
    x = np.array([1, 2, 3])
    x.attach_grad()
    with autograd.record():
        y = mx.nd.Custom(x, op_type="running_total")
    y.backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 3, 6], [3, 2, 1])
