"""The RNN operator against one sequence at a time in plain NumPy, and its compiled kernels."""

import numpy as np
import pytest
from compiler.ways import assert_close, check, kernel_names, normal, reference, run
from scipy.special import expit

import mxnet as mx
from remx.backends.contention import throttle

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def operands(data, mode, state_size, num_layers=1, bidirectional=False, projection_size=None, **_):
    """The data, the list of weights and biases, and the initial states."""
    sides, width, rows = 1 + bidirectional, projection_size or state_size, GATES[mode] * state_size
    shapes = []
    for loop in range(num_layers * sides):
        shapes += [(rows, data[2] if loop < sides else sides * width), (rows, width)]
        shapes += [(width, state_size)] if projection_size else []
    shapes += [(rows,)] * (2 * num_layers * sides)
    widths = [width, state_size] if mode == "lstm" else [width]
    x, *states = normal(data, *[(num_layers * sides, data[1], n) for n in widths])
    return x, [w * np.float32(state_size**-0.5) for w in normal(*shapes, seed=1)], states


def flat(weights):
    return np.concatenate([w.ravel() for w in weights])


def one_sequence(x, weights, states, mode, num_layers, bidirectional, projection_size, bounds):
    loops, finals = num_layers * (1 + bidirectional), []
    matrices, biases = iter(weights), iter(weights[-2 * loops :])
    for _ in range(num_layers):
        sides = []
        for order in (1, -1)[: 1 + bidirectional]:
            wx, wh, bx, bh = next(matrices), next(matrices), next(biases), next(biases)
            squeeze = next(matrices) if projection_size else np.eye(wh.shape[1])
            h, c, ys = states[0][len(finals)], states[-1][len(finals)], []
            for row in x[::order]:
                a, b = (
                    (w @ v + k).reshape(GATES[mode], -1) for w, v, k in [(wx, row, bx), (wh, h, bh)]
                )
                s = expit(a + b)
                if mode == "lstm":
                    c = np.clip(s[1] * c + s[0] * np.tanh(a[2] + b[2]), *bounds)
                    h = squeeze @ (s[3] * np.tanh(c))
                elif mode == "gru":
                    h = s[1] * h + (1 - s[1]) * np.tanh(a[2] + s[0] * b[2])
                else:
                    h = np.tanh(a[0] + b[0]) if mode == "rnn_tanh" else (a[0] + b[0]).clip(0)
                ys.append(h)
            sides.append(np.reshape(ys[::order], (len(x), len(h))))
            finals.append((h, c))
        x = np.hstack(sides)
    return [x, *map(np.array, zip(*finals))]


@pytest.mark.parametrize("lengths", [None, [4, 0, 2]])
@pytest.mark.parametrize(
    ("mode", "projection", "bounds"),
    [*[(mode, None, None) for mode in GATES], ("lstm", 2, None), ("lstm", None, (-0.2, 0.3))],
)
def test_each_sequence_is_as_if_alone(mode, projection, bounds, lengths):
    stack = {"mode": mode, "num_layers": 2, "bidirectional": True, "projection_size": projection}
    x, weights, states = operands((4, 3, 5), state_size=6, **stack)
    low, high = bounds or (None, None)
    for n, length in enumerate(lengths or ()):
        x[length:, n] = np.nan
    found = mx.nd.RNN(
        *map(mx.nd.array, [x, flat(weights), *states, *([lengths] if lengths else [])]),
        **stack,
        state_size=6,
        state_outputs=True,
        lstm_state_clip_min=low,
        lstm_state_clip_max=high,
        use_sequence_length=lengths is not None,
    )
    for n, length in enumerate(lengths or [4] * 3):
        own = [state[:, n].astype(float) for state in states]
        y, *finals = one_sequence(x[:length, n], weights, own, **stack, bounds=bounds or (-99, 99))
        for ours, expected in zip(found, [np.pad(y, [(0, 4 - length), (0, 0)]), *finals]):
            assert_close(ours.asnumpy()[:, n], expected)


def layer(data, **attributes):
    """A function of the data, the states and the separate weights, as Gluon's layers are."""
    x, weights, states = operands(data, **attributes)
    attributes = {"num_layers": 1, "state_outputs": True} | attributes

    def function(F, x, *rest):
        parts = [w.reshape((-1,)) for w in rest[len(states) :]]
        joined = F._internal._rnn_param_concat(*parts, dim=0)
        return list(F.RNN(x, joined, *rest[: len(states)], **attributes))

    return function, [x, *states, *weights]


def check_wide_layer(mode, data=(3, 19, 9), units=133):
    check(*layer(data, mode=mode, state_size=units, bidirectional=True), ways=["hybridized"])


@pytest.mark.parametrize("mode", GATES)
def test_compiled_loops(mode, plans):
    check_wide_layer(mode)
    names = kernel_names(plans)
    assert {f"llvm:recurrence:{mode}", f"llvm:recurrence:{mode}:gradient"} <= set(names)


@pytest.mark.parametrize(("data", "units"), [((1, 1, 1), 1), ((4, 1, 3), 67), ((2, 25, 3), 17)])
def test_every_way_of_calling(data, units):
    clip = {"lstm_state_clip_min": -0.5, "lstm_state_clip_max": 0.7}
    function, values = layer(data, mode="lstm", state_size=units, num_layers=2, p=0.3, **clip)
    check(function, values, ways=["eager", "hybridized", "bound"])


@pytest.mark.parametrize("variables", [{"OMP_NUM_THREADS": "5"}, {"REMX_MAX_ISA": "AVX2"}], ids=str)
def test_other_threads_and_vector_widths(fresh_python, variables):
    program = """
        from ops.test_recurrent import check_wide_layer, throttle
        throttle.next_look = float("inf")
        for throttle.limit.value in (5, 2):
            check_wide_layer("lstm")
            check_wide_layer("gru", (2, 3, 4), 130)
    """
    fresh_python(program, OMP_WAIT_POLICY="passive", **variables)


def test_fewer_threads_give_the_same_bits(monkeypatch):
    function, values = layer((3, 19, 9), mode="lstm", state_size=133, bidirectional=True)
    monkeypatch.setattr(throttle, "next_look", float("inf"))
    many = run(function, values, "hybridized", training=True)
    monkeypatch.setattr(throttle.limit, "value", 1)
    for pair in zip(many, run(function, values, "hybridized", training=True)):
        np.testing.assert_array_equal(*pair)


def test_inference_neither_joins_nor_packs_weights_at_each_call(plans):
    function, values = layer((3, 19, 9), mode="lstm", state_size=133)
    run(function, values, "hybridized", given=3)
    sizes = [place.type.size for step in plans[-1].steps for place in step.outputs]
    assert max(sizes) < 4 * 133 * 133


def test_nan_stays_in_its_sequence_unless_it_is_clipped():
    for clips in (False, True):
        bounds = {"lstm_state_clip_min": -1, "lstm_state_clip_max": 1, "lstm_state_clip_nan": clips}
        function, values = layer((2, 3, 4), mode="lstm", state_size=5, **bounds)
        values[2][0, 1, 0] = np.nan
        found = run(function, values, "eager")[0]
        assert np.isnan(found).any(axis=(0, 2)).tolist() == [False, not clips, False]
        assert_close(found, reference(function, values)[0])


def test_dropout_acts_between_layers_and_only_in_training():
    def outputs(num_layers, p, training):
        stack = layer((3, 4, 5), mode="gru", state_size=6, num_layers=num_layers, p=p)
        return run(*stack, "eager", training=training)[:2]

    assert_close(outputs(1, 0.5, True)[0], outputs(1, 0, False)[0])
    assert_close(outputs(2, 0.5, False)[0], outputs(2, 0, False)[0])
    dropped, whole = outputs(2, 0.5, True)[1], outputs(2, 0, True)[1]
    assert_close(dropped[0], whole[0])
    assert not np.allclose(dropped[1], whole[1], atol=1e-2)


def test_gradients_in_predict_mode():
    x, weights, states = operands((3, 4, 5), "lstm", 6, num_layers=2)
    found = []
    for training in (True, False):
        arrays = [mx.nd.array(values) for values in (x, flat(weights), *states)]
        for array in arrays:
            array.attach_grad()
        with mx.autograd.record(train_mode=training):
            y = mx.nd.RNN(*arrays, mode="lstm", state_size=6, num_layers=2)
        y.backward(train_mode=training)
        found.append(flat([array.grad.asnumpy() for array in arrays]))
    assert found[0].all()
    assert_close(*found)


def test_both_directions_input_weights_are_inferred():
    parts = [mx.sym.var("left"), mx.sym.var("rest", shape=(2 * 9 * (3 + 2),)), mx.sym.var("right")]
    joined = mx.sym._internal._rnn_param_concat(*parts, dim=0)
    attributes = {"mode": "gru", "state_size": 3, "num_layers": 1, "bidirectional": True}
    y = mx.sym.RNN(mx.sym.var("x"), joined, **attributes)
    assert y.infer_shape(x=(4, 2, 5))[0] == [(4, 2, 5), (45,), (90,), (45,), (2, 2, 3)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state_size": 4}, "parameters must have shape"),
        ({"num_layers": 0}, "must be positive"),
        ({"projection_size": 2}, "only an LSTM"),
        ({"p": 1.5}, "between 0 and 1"),
        ({"mode": "lstm", "lstm_state_clip_min": 0}, "both"),
        ({"use_sequence_length": True, "sequence_length": [3, 1]}, "length must lie between"),
        ({"use_sequence_length": True, "sequence_length": [-1, 1]}, "length must lie between"),
    ],
)
def test_refusals(changes, message):
    x, weights, states = operands((2, 2, 5), "gru", 3)
    attributes = {"mode": "gru", "state_size": 3, "num_layers": 1} | changes
    if "sequence_length" in attributes:
        attributes["sequence_length"] = mx.nd.array(attributes["sequence_length"])
    with pytest.raises(mx.MXNetError, match=message):
        mx.nd.RNN(*map(mx.nd.array, (x, flat(weights), *states)), **attributes).asnumpy()
