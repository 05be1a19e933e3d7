import numpy as np
import pytest
from recurrent.plain import close, noise, randomize, run_stack

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import rnn

LAYERS = {
    "rnn_relu": rnn.RNN,
    "rnn_tanh": lambda *args, **options: rnn.RNN(*args, activation="tanh", **options),
    "lstm": rnn.LSTM,
    "lstm projected": lambda *args, **options: rnn.LSTM(*args, projection_size=2, **options),
    "gru": rnn.GRU,
}
X = noise(2, 4, 5)


def ready(layer):
    layer.initialize()
    layer(nd.array(X))
    return randomize(layer)


@pytest.mark.parametrize(("sides", "hybrid"), [("l", False), ("lr", True)])
@pytest.mark.parametrize("kind", LAYERS)
def test_layers_follow_their_equations(kind, sides, hybrid):
    layer = LAYERS[kind](3, 2, layout="NTC", bidirectional=sides == "lr", prefix="n_")
    layer.hybridize(hybrid)
    weights = ready(layer)
    outputs, states = layer(nd.array(X), layer.begin_state(2))
    close(layer(nd.array(X)), outputs)
    for i, sequence in enumerate(X):
        want, last = run_stack(kind.split()[0], weights, "n_", sequence, 2, sides)
        close(outputs[i], want)
        for state, value in zip(states, last, strict=True):
            close(state[:, i], value)


def test_sequence_lengths():
    layer = rnn.GRU(3, layout="NTC", bidirectional=True, input_size=5, use_sequence_length=True)
    layer.initialize()
    weights = randomize(layer)
    outputs = layer(nd.array(X), sequence_length=nd.array([2, 4]))
    close(outputs[0, :2], run_stack("gru", weights, layer.prefix, X[0, :2], 1, "lr")[0])


def test_clipping_bounds_the_memory():
    layer = rnn.LSTM(3, state_clip_min=-0.01, state_clip_max=0.01)
    ready(layer)
    close(layer(nd.array(X), layer.begin_state(4))[1][1].abs().max(), [0.01])


@pytest.mark.parametrize("kind", ["lstm", "rnn_relu"])
def test_unfused_cells_have_the_same_gradients(kind):
    layer, x = LAYERS[kind](3, 2, bidirectional=True), nd.array(X)
    ready(layer)
    cells, results = layer._unfuse(), []
    for forward in layer, lambda x: cells.unroll(2, x, layout="TNC", merge_outputs=True)[0]:
        with autograd.record():
            y = forward(x)
        y.backward(y.detach())
        results.append([y, *(p.grad().copy() for p in layer.collect_params().values())])
    for got, want in zip(*results):
        close(got, want)


def test_files_name_parameters_as_cells(tmp_path):
    layer, other = (rnn.GRU(3, bidirectional=True) for _ in range(2))
    ready(layer)
    layer.save_parameters(tmp_path / "gru.params")
    assert "_unfused.0.r_cell.h2h_bias" in nd.load(tmp_path / "gru.params")
    other.load_parameters(tmp_path / "gru.params")
    close(other(nd.array(X)), layer(nd.array(X)))


@pytest.mark.parametrize("nested", [False, True])
def test_export(tmp_path, nested):
    net, x = rnn.LSTM(3, 2), nd.array(X)
    names, inputs = ["data0", "data1", "data2"], [x, *net.begin_state(4)]
    if nested:
        layer, net, names, inputs = net, gluon.nn.HybridSequential(), ["data"], [x]
        net.add(layer)
    net.hybridize()
    ready(net)
    net.export(tmp_path / "m")
    files = str(tmp_path / "m-symbol.json"), str(tmp_path / "m-0000.params")
    close(gluon.SymbolBlock.imports(files[0], names, files[1])(*inputs), net(x))


def test_cast_reaches_the_states():
    layer = rnn.GRU(2)
    ready(layer)
    layer.cast("float64")
    assert layer(nd.array(X, dtype="float64"), layer.begin_state(4))[0].dtype == np.float64


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rnn.LSTM(2, layout="NCT"), "layout"),
        (lambda: rnn.RNN(2, activation="sigmoid"), "activation"),
        (lambda: rnn.GRU(2, 0), "0 recurrent layers"),
        (lambda: rnn.GRU(2)(nd.ones((2, 2))), "TNC"),
        (lambda: rnn.GRU(2)(nd.array(X), nd.zeros((1, 2, 2))), r"\(1, 4, 2\)"),
        (lambda: rnn.GRU(2)(mx.sym.var("x"), None, mx.sym.var("n")), "use_sequence_length"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
