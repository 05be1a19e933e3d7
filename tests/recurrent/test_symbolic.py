import numpy as np
import pytest
from recurrent.plain import close, correlate, noise, run, run_stack

import mxnet as mx
from mxnet import nd, rnn, sym

X = noise(2, 4, 3)


def unrolled(cell, x=X):
    """The graph of the merged outputs, and random weights for it."""
    graph = cell.unroll(x.shape[1], sym.var("x"), merge_outputs=True)[0]
    shapes = enumerate(zip(graph.list_arguments(), graph.infer_shape(x=x.shape)[0]))
    return graph, {n: nd.array(noise(*shape, seed=i)) for i, (n, shape) in shapes if n != "x"}


def evaluate(graph, weights, x=X):
    return graph.eval(x=nd.array(x), **weights)[0]


def plain(weights):
    return {name: array.asnumpy() for name, array in weights.items()}


@pytest.mark.parametrize("sides", ["l", "lr"])
@pytest.mark.parametrize("mode", ["rnn_relu", "rnn_tanh", "lstm", "gru"])
def test_checkpoints_pass_between_fused_and_plain_cells(tmp_path, mode, sides):
    fused = rnn.FusedRNNCell(2, 2, mode, sides == "lr", dropout=0.5, prefix="n_")
    graph, packed = unrolled(fused)
    prefix, stack = str(tmp_path / "m"), fused.unfuse()
    save = rnn.do_rnn_checkpoint([fused], prefix, period=2)
    for epoch in range(3):
        save(epoch, graph, packed, {})
    assert [path.name for path in tmp_path.glob("*.params")] == ["m-0002.params"]

    weights = rnn.load_rnn_checkpoint(stack, prefix, 2)[1]
    want = [run_stack(mode, plain(weights), "n_", sequence, 2, sides)[0] for sequence in X]
    close(evaluate(graph, packed), want)
    close(evaluate(unrolled(stack)[0], weights), want)
    close(fused.pack_weights(stack.unpack_weights(weights))["n_parameters"], packed["n_parameters"])


def test_modifiers_and_shared_weights():
    first = rnn.GRUCell(3)
    stack = rnn.SequentialRNNCell()
    stack.add(rnn.ResidualCell(first))
    stack.add(rnn.ZoneoutCell(rnn.GRUCell(3, "again_", first.params), 0.5, 0.5))
    graph, weights = unrolled(stack)
    assert weights.keys() == stack.pack_weights(stack.unpack_weights(weights)).keys()

    def once(sequence):
        return run("gru", plain(weights), "gru_", sequence)[0]

    want = np.array([once(once(sequence) + sequence) for sequence in X])
    close(evaluate(graph, weights), want)
    stack.reset()
    step, _ = stack(sym.var("x"), stack.begin_state())
    close(evaluate(step, weights, X[:, 0]), want[:, 0])


@pytest.mark.parametrize(("mode", "name"), [("rnn_tanh", "RNN"), ("lstm", "LSTM"), ("gru", "GRU")])
def test_convolutional_cells(mode, name):
    x, row = noise(2, 3, 2, 1, 5), {"h2h_kernel": (1, 3), "i2h_kernel": (1, 3), "i2h_pad": (0, 1)}
    cell = getattr(rnn, f"Conv{name}Cell")((2, 2, 1, 5), 3, activation="tanh", **row)
    graph, weights = unrolled(cell, x)
    rows = {key: value.squeeze() for key, value in plain(weights).items()}
    want = [run(mode, rows, f"Conv{name}_", sequence, correlate)[0] for sequence in x[:, :, :, 0]]
    close(evaluate(graph, weights, x)[:, :, :, 0], want)


def test_names_of_steps_and_states():
    cell = rnn.LSTMCell(2)
    with pytest.warns(UserWarning, match="deprecated"):
        outputs, states = rnn.rnn_unroll(cell, 2, None, cell.begin_state(sym.var), "in_")
    assert [x.name for x in outputs + states[1:]] == ["lstm_t0_out", "lstm_t1_out", "lstm_t1_state"]
    assert {"in_t1_data", "lstm_begin_state_1"} < set(outputs[1].list_arguments())


@pytest.mark.parametrize(("own", "weight"), [(None, 1), (mx.init.Constant(2), 2)])
def test_fused_initializer(own, weight):
    vector = nd.full(8 * (3 + 2 + 2), 9)
    attrs = {"__init__": mx.init.FusedRNN(own, 2, 1, "lstm", forget_bias=5).dumps()}
    mx.init.One()(mx.init.InitDesc("lstm_parameters", attrs), vector)
    close(vector, [weight] * 40 + [0, 0, 5, 5, 0, 0, 0, 0] * 2)


def test_mistakes_are_explained():
    fused = rnn.FusedRNNCell(2)
    with pytest.raises(ValueError, match="not the parameters"):
        fused.unpack_weights({"lstm_parameters": nd.ones(57)})
    with pytest.raises(KeyError, match="lstm_l0_i2h_i_weight"):
        fused.pack_weights({})
    with pytest.raises(NotImplementedError, match="use unroll"):
        fused(sym.var("x"), fused.begin_state())
    with pytest.raises(ValueError, match="step by step"):
        rnn.ZoneoutCell(fused, 0.1)
