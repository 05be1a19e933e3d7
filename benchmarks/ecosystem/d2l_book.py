"""Trains the models of `d2l.mxnet` on made-up data, and prints a few numbers for each as JSON.

Weights and data come from NumPy's generator, so the output under MXNet 1.9.1 is comparable:

    MXNET_PYTHON benchmarks/ecosystem/d2l_book.py > theirs.json
    python benchmarks/ecosystem/d2l_book.py theirs.json
"""

import contextlib
import io
import json
import sys
import traceback
from unittest import mock

import numpy
from d2l import mxnet as d2l

import mxnet as mx
from mxnet import autograd, gluon, np, npx
from mxnet.gluon import nn

CASES = []
CPU = mx.cpu()
rng = numpy.random.default_rng(0)


def case(function):
    CASES.append(function)
    return function


def normal(*shape, scale=1.0):
    return np.array(rng.normal(0, scale, shape), dtype="float32")


def whole(high, *shape, low=0):
    return np.array(rng.integers(low, high, shape), dtype="float32")


def settle(model, *inputs):
    """Completes the shapes, then replaces the library's random weights with NumPy's."""
    model(*inputs)
    for name, parameter in model._collect_params_with_prefix().items():
        if "running" not in name:
            parameter.set_data(normal(*parameter.shape, scale=0.1) + ("gamma" in name))


class Batches(d2l.DataModule):
    def __init__(self, *arrays):
        super().__init__()
        self.arrays, self.batch_size = arrays, 4

    def get_dataloader(self, train):
        return self.get_tensorloader(self.arrays, train=False)


def fit(model, *arrays, **options):
    """Everything that the book would plot during two epochs."""
    plotted = []
    settle(model, *arrays[:-1])
    model.plot = lambda key, value, train: plotted.append(float(value))
    d2l.Trainer(max_epochs=2, **options).fit(model, Batches(*arrays))
    return plotted


def loader(*arrays):
    return d2l.load_array(arrays, 2, is_train=False)


@case
def linear_regression():
    scratch = d2l.LinearRegressionScratch(3, lr=0.1)
    scratch.w[:] = normal(3, 1)
    data = normal(8, 3), normal(8, 1)
    return fit(scratch, *data) + fit(d2l.LinearRegression(lr=0.1), *data)


@case
def classifiers():
    data = normal(8, 1, 28, 28), whole(10, 8)
    return fit(d2l.SoftmaxRegression(10, lr=0.01), *data) + fit(d2l.LeNet(), *data)


@case
def language_models():
    data, found = (whole(7, 8, 5), whole(7, 8, 5)), []
    vocab = d2l.Vocab(list("abcdef"))
    with mock.patch.object(d2l, "randn", normal):
        models = [d2l.RNNLMScratch(d2l.RNNScratch(7, 6, sigma=0.3), 7, lr=0.5)]
    models += [d2l.RNNLM(rnn, 7, lr=0.5) for rnn in (d2l.RNN(6), d2l.GRU(6, 2))]
    for model in models:
        found += fit(model, *data, gradient_clip_val=0.1)
        found += list(model.predict("ab", 3, vocab).encode())
    return found


class Decoder(d2l.Decoder):
    def __init__(self, attention):
        super().__init__()
        self.embedding, self.attention = nn.Embedding(9, 8), attention
        self.scores = nn.Dense(9, flatten=False)
        self.initialize()

    def init_state(self, encoded, lengths):
        return encoded[0].swapaxes(0, 1) if isinstance(encoded, tuple) else encoded, lengths

    def forward(self, tokens, state):
        memory, lengths = state
        return self.scores(self.attention(self.embedding(tokens), memory, memory, lengths)), state


@case
def translation():
    data, found = (whole(9, 8, 5), whole(9, 8, 4), whole(6, 8, low=1), whole(9, 8, 4)), []
    for encoder, attention in (
        (d2l.Seq2SeqEncoder(9, 4, 8, 2), d2l.AdditiveAttention(8, 0)),
        (d2l.TransformerEncoder(9, 8, 16, 2, 2, 0), d2l.MultiHeadAttention(8, 2, 0)),
    ):
        model = d2l.Seq2Seq(encoder, Decoder(attention), tgt_pad=0, lr=0.01)
        found += fit(model, *data, gradient_clip_val=1)
        found += model.predict_step(data, CPU, 2)[0].reshape(-1).tolist()
    return found


@case
def masked_loss():
    return d2l.MaskedSoftmaxCELoss()(normal(3, 4, 5), whole(5, 3, 4), np.array([4, 2, 0])).tolist()


@case
def bert():
    net = d2l.BERTModel(11, 8, 16, 2, 2, 0, max_len=6)
    net.initialize()
    inputs = whole(11, 2, 6), whole(2, 2, 6), np.array([6, 4]), whole(6, 2, 3)
    settle(net, *inputs)
    shards = [[x] for x in (*inputs, np.ones((2, 3)), whole(11, 2, 3), whole(2, 2))]
    with autograd.record():
        losses = d2l._get_batch_loss_bert(net, gluon.loss.SoftmaxCELoss(), 11, *shards)
    losses[2][0].backward()
    return [*(float(x[0]) for x in losses), float(abs(net.hidden.weight.grad()).sum())]


@case
def residual_network():
    net = nn.Sequential()
    net.add(d2l.Residual(4, True), d2l.ResNeXtBlock(4, 2, 1), nn.GlobalAvgPool2D(), nn.Dense(3))
    net.initialize()
    images, labels = normal(10, 2, 6, 6), whole(3, 10)
    settle(net, images)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9})
    batches, loss = loader(images, labels), gluon.loss.SoftmaxCELoss()
    d2l.train_ch13(net, batches, batches, loss, trainer, 1, [CPU])
    found = [d2l.evaluate_loss(net, batches, loss), d2l.evaluate_accuracy(net, batches)]
    d2l.train_ch6(net, batches, batches, 1, 0.1, CPU)  # draws weights of its own
    return found


@case
def optimizers_from_scratch():
    weights, features = [normal(3, 1), np.zeros(1)], normal(6, 3)
    for weight in weights:
        weight.attach_grad()
    for x, y in loader(features, normal(6)):
        with autograd.record():
            cost = d2l.squared_loss(d2l.linreg(x, *weights), y)
        cost.backward()
        d2l.sgd(weights, 0.1, 2)
    return weights[0].reshape(-1).tolist()


@case
def adversarial_networks():
    nets = [nn.Dense(1), nn.Dense(2)]
    real, noise, loss = normal(4, 2), normal(4, 2), gluon.loss.SigmoidBCELoss()
    for net in nets:
        net.initialize()
        settle(net, real)
    first, second = (gluon.Trainer(net.collect_params(), "adam") for net in nets)
    return [d2l.update_D(real, noise, *nets, loss, first), d2l.update_G(noise, *nets, loss, second)]


@case
def detection():
    anchors = d2l.multibox_prior(np.zeros((1, 1, 3, 4)), [0.7, 0.3], [1, 2])
    labels = np.array([[[0, 0.1, 0.12, 0.5, 0.9], [1, 0.55, 0.2, 0.93, 0.8]]])
    count = anchors.shape[1]
    scores = npx.softmax(normal(1, 3, count), axis=1)
    boxes = d2l.multibox_detection(scores, normal(1, 4 * count, scale=0.1), anchors)
    return [float(x.sum()) for x in (*d2l.multibox_target(anchors, labels), boxes)]


@case
def small_functions():
    image = whole(255, 8, 9, 3).astype("uint8")
    crops = d2l.voc_rand_crop(image, image, 4, 5)
    tensor = gluon.data.vision.transforms.ToTensor()(image)
    better, worse = normal(4, 1), normal(4, 1)
    costs = d2l.BPRLoss()(better, worse), d2l.HingeLossbRec()(better, worse)
    totals = (d2l.corr2d(normal(4, 4), normal(2, 2)), tensor, *costs)
    are_numpy = [type(x) is np.ndarray for x in (*crops, *totals)]
    return [*crops[0].shape, *are_numpy, *(float(x.sum()) for x in totals)]


def run_all():
    global rng
    npx.set_np()
    results = {}
    # Nothing is drawn or downloaded.
    stand_ins = {"Animator": mock.MagicMock(), "download": mock.Mock(side_effect=OSError)}
    with mock.patch.multiple(d2l, **stand_ins), contextlib.redirect_stdout(io.StringIO()):
        for function in CASES:
            rng = numpy.random.default_rng(0)
            try:
                results[function.__name__] = [float(x) for x in function()]
            except Exception:
                traceback.print_exc()
                results[function.__name__] = None
    return results


def agrees(ours, theirs):
    return bool(ours and theirs) and numpy.allclose(ours, theirs, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    found = run_all()
    if len(sys.argv) > 1:
        with open(sys.argv[1]) as file:
            expected = json.load(file)
        found = {name: agrees(values, expected[name]) for name, values in found.items()}
    print(json.dumps(found))
    sys.exit(not all(found.values()))
