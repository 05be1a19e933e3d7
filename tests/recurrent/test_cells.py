import numpy as np
import pytest
from recurrent.plain import close, correlate, noise, randomize, run, run_stack

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import rnn
from mxnet.gluon.contrib import rnn as extra

CELLS = {
    "rnn_tanh": lambda: rnn.RNNCell(3, prefix="c_"),
    "rnn_relu": lambda: rnn.RNNCell(3, "relu", prefix="c_"),
    "lstm": lambda: rnn.LSTMCell(3, prefix="c_"),
    "lstm projected": lambda: extra.LSTMPCell(3, 2, prefix="c_"),
    "gru": lambda: rnn.GRUCell(3, prefix="c_"),
}
X = noise(2, 4, 3)


def ready(cell, x=X):
    cell.initialize()
    cell.unroll(x.shape[1], nd.array(x))
    return randomize(cell)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("kind", CELLS)
def test_cells_follow_their_equations(kind, hybrid):
    cell = CELLS[kind]()
    cell.hybridize(hybrid)
    weights = ready(cell)
    outputs, states = cell.unroll(4, nd.array(X), merge_outputs=True)
    for i, sequence in enumerate(X):
        want, last = run(kind.split()[0], weights, "c_", sequence)
        close(outputs[i], want)
        assert len(states) == len(last)
        for state, value in zip(states, last):
            close(state[i], value)


@pytest.mark.parametrize("merge", [None, True, False])
@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("layout", ["NTC", "TNC"])
def test_padded_sequences_run_as_they_would_alone(layout, as_list, merge):
    stack = rnn.SequentialRNNCell()
    for layer in range(2):
        stack.add(rnn.BidirectionalCell(*(rnn.LSTMCell(2, prefix=f"{s}{layer}_") for s in "lr")))
        stack.add(rnn.DropoutCell(0.5))
    weights, lengths = ready(stack), [3, 1]
    x = nd.array(X if layout == "NTC" else X.swapaxes(0, 1))
    x = [nd.array(X[:, t]) for t in range(4)] if as_list else x
    outputs, states = stack.unroll(4, x, None, layout, merge, nd.array(lengths))
    assert isinstance(outputs, list) == (merge is False)
    outputs = (
        nd.stack(*outputs, axis=1) if merge is False else outputs.swapaxes(layout.index("N"), 0)
    )
    for i, length in enumerate(lengths):
        want, last = run_stack("lstm", weights, "", X[i, :length], 2, "lr")
        close(outputs[i], np.pad(want, ((0, 4 - length), (0, 0))))
        close(nd.stack(*states[1::2])[:, i], last[1])


def test_an_empty_sequence_keeps_its_first_states():
    cell, first = rnn.GRUCell(3), nd.array(noise(2, 3))
    ready(cell)
    outputs, (last,) = cell.unroll(4, nd.array(X), [first], valid_length=nd.array([0, 2]))
    close(last[0], first[0])
    close(outputs[0], np.zeros((4, 3)))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(("mode", "name"), [("rnn_tanh", "RNN"), ("lstm", "LSTM"), ("gru", "GRU")])
def test_convolutional_cells(mode, name, last):
    x = noise(2, 3, 2, 5)
    given, shape, layout = (x.swapaxes(2, 3), (5, 2), "NWC") if last else (x, (2, 5), "NCW")
    make = getattr(extra, f"Conv1D{name}Cell")
    cell = make(shape, 3, 3, 5, i2h_pad=1, conv_layout=layout, prefix="c_")
    weights = ready(cell, given)
    outputs = cell.unroll(3, nd.array(given), merge_outputs=True)[0].asnumpy()
    if last:
        weights = {k: w.swapaxes(1, 2) if w.ndim == 3 else w for k, w in weights.items()}
        outputs = outputs.swapaxes(2, 3)
    close(outputs, [run(mode, weights, "c_", sequence, correlate)[0] for sequence in x])


def test_convolutional_state_shape():
    cell = extra.Conv3DGRUCell((2, 7, 8, 9), 4, (3, 2, 1), 3, i2h_dilate=2, h2h_dilate=2)
    cell.initialize()
    output, _ = cell(nd.ones((1, 2, 7, 8, 9)), cell.begin_state(1))
    assert output.shape == cell.state_info(1)[0]["shape"] == (1, 4, 3, 6, 9)


def test_residual_adds_only_within_each_sequence():
    cell = rnn.ResidualCell(CELLS["gru"]())
    weights = ready(cell)
    outputs, _ = cell.unroll(4, nd.array(X), valid_length=nd.array([4, 2]))
    want = np.array([run("gru", weights, "c_", sequence)[0] for sequence in X]) + X
    want[1, 2:] = 0
    close(outputs, want)
    close(cell(nd.array(X[:, 0]), cell.begin_state(nd.zeros, batch_size=2))[0], want[:, 0])


@pytest.mark.parametrize("hybrid", [False, True])
def test_zoneout_repeats_the_last_output_in_training(hybrid):
    mx.random.seed(1)
    cell = rnn.ZoneoutCell(rnn.RNNCell(50, prefix="c_"), zoneout_outputs=0.5)
    cell.hybridize(hybrid)
    weights = ready(cell)
    fresh = np.array([run("rnn_tanh", weights, "c_", sequence)[0] for sequence in X])
    close(cell.unroll(4, nd.array(X), merge_outputs=True)[0], fresh)
    with autograd.train_mode():
        outputs = cell.unroll(4, nd.array(X), merge_outputs=True)[0].asnumpy()
    before = np.pad(outputs[:, :-1], ((0, 0), (1, 0), (0, 0)))
    close(outputs, np.where(outputs == before, before, fresh))
    assert 0.4 < (outputs == before).mean() < 0.6


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("drop_states", [0, 0.2])
def test_variational_masks_last_for_one_sequence(drop_states, hybrid):
    mx.random.seed(1)
    cell = rnn.HybridSequentialRNNCell()
    cell.add(extra.VariationalDropoutCell(rnn.RNNCell(40), 0.2, drop_states, 0.5))
    cell.hybridize(hybrid)
    ready(cell)
    with autograd.train_mode():
        unrolled = cell.unroll(4, nd.array(X), merge_outputs=True)[0]
        cell.reset()
        states = cell.begin_state(2, nd.zeros)
        stepped = nd.stack(*(cell(nd.array(X[:, t]), states)[0] for t in range(4)), axis=1)
    masks = [outputs.asnumpy() == 0 for outputs in (unrolled, stepped)]
    for mask in masks:
        assert mask.any() and (mask == mask[:, :1]).all()
    assert (masks[0] != masks[1]).any()


class Unroller(gluon.HybridBlock):
    def __init__(self, dynamic):
        super().__init__()
        self.cell, self.dynamic = rnn.LSTMCell(3, prefix="c_"), dynamic

    def hybrid_forward(self, F, x, states, lengths=None):
        if self.dynamic:
            loop = extra.rnn_cell.dynamic_unroll
            return loop(self.cell, x, states, layout="NTC", valid_length=lengths)
        return self.cell.unroll(4, x, states, merge_outputs=True, valid_length=lengths)


@pytest.mark.parametrize("lengths", [None, [2, 3]])
@pytest.mark.parametrize(("dynamic", "hybrid"), [(False, True), (True, False), (True, True)])
def test_every_way_to_unroll_has_the_same_gradients(dynamic, hybrid, lengths):
    def results(net):
        net.initialize()
        arguments = nd.array(X), net.cell.begin_state(2), lengths and nd.array(lengths)
        net(*arguments)
        randomize(net)
        with autograd.record():
            outputs, states = net(*arguments)
            loss = outputs.square().sum() + states[1].sum()
        loss.backward()
        return [outputs, *states, *(p.grad() for p in net.collect_params().values())]

    net = Unroller(dynamic)
    net.hybridize(hybrid)
    for got, want in zip(results(net), results(Unroller(False)), strict=True):
        close(got, want)


def test_first_states_take_the_dtype_of_the_inputs():
    cell = rnn.LSTMCell(2, activation=gluon.nn.LeakyReLU(0.1))
    cell.cast("float64")
    cell.initialize()
    assert cell.unroll(4, nd.array(X, dtype="float64"))[1][1].dtype == np.float64


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rnn.GRUCell(2).unroll(3, nd.array(X)), "3 steps over 4"),
        (lambda: rnn.GRUCell(2).unroll(4, nd.array(X), layout="NCT"), "layout"),
        (lambda: rnn.LSTMCell(2)(mx.sym.var("x"), [mx.sym.var("h")]), "has 2 states"),
        (lambda: rnn.DropoutCell(1.5), "between 0 and 1"),
        (lambda: rnn.ZoneoutCell(rnn.BidirectionalCell(rnn.GRUCell(1), rnn.GRUCell(1))), "each"),
        (lambda: extra.Conv2DRNNCell((1, 4, 4), 2, 3, 2), "odd"),
        (lambda: extra.Conv1DRNNCell((1, 4), 2, 5, 3), "does not fit"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
