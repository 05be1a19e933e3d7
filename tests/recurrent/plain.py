"""Recurrences in NumPy, one sequence and one step at a time."""

import numpy as np

import mxnet as mx


def noise(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-0.7, 0.7, shape).astype("float32")


def close(got, want):
    got, want = (x.asnumpy() if hasattr(x, "asnumpy") else np.asarray(x) for x in (got, want))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def randomize(block):
    """Gives every parameter values, and returns them by name."""
    params = block.collect_params()
    values = {name: noise(*p.shape, seed=i + 1) for i, (name, p) in enumerate(params.items())}
    for name, value in values.items():
        params[name].set_data(mx.nd.array(value))
    return values


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def run(mode, weights, prefix, sequence, product=np.dot):
    """The outputs and the last states for one sequence, from zeros."""

    def mapped(source, x):
        y = product(weights[f"{prefix}{source}_weight"], x)
        return (y.T + weights[f"{prefix}{source}_bias"]).T

    gates = {"lstm": 4, "gru": 3}.get(mode, 1)
    c = 0 * np.split(mapped("i2h", sequence[0]), gates)[0]
    projection = weights.get(f"{prefix}h2r_weight")
    h, outputs = c if projection is None else projection @ c, []
    for x in sequence:
        a, b = np.split(mapped("i2h", x), gates), np.split(mapped("h2h", h), gates)
        s = np.add(a, b)
        if mode == "lstm":
            c = sigmoid(s[1]) * c + sigmoid(s[0]) * np.tanh(s[2])
            h = sigmoid(s[3]) * np.tanh(c)
            h = h if projection is None else projection @ h
        elif mode == "gru":
            h = h + (1 - sigmoid(s[1])) * (np.tanh(a[2] + sigmoid(s[0]) * b[2]) - h)
        else:
            h = np.tanh(s[0]) if mode == "rnn_tanh" else np.maximum(s[0], 0)
        outputs.append(h)
    return np.array(outputs), [h, c] if mode == "lstm" else [h]


def run_stack(mode, weights, prefix, sequence, layers, sides):
    """The same for layers named l0, r0, l1 and so on, with the states stacked."""
    last = []
    for layer in range(layers):
        halves = []
        for side, order in zip(sides, (1, -1)):
            outputs, states = run(mode, weights, f"{prefix}{side}{layer}_", sequence[::order])
            halves.append(outputs[::order])
            last.append(states)
        sequence = np.concatenate(halves, axis=1)
    return sequence, [np.array(states) for states in zip(*last)]


def correlate(weight, x):
    """A convolution over (channels, width) that keeps the width."""
    reach = weight.shape[2] // 2
    padded = np.pad(x, ((0, 0), (reach, reach)))
    return sum(weight[:, :, k] @ padded[:, k : k + x.shape[1]] for k in range(weight.shape[2]))
