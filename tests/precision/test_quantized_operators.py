"""Each operator on codes, against NumPy on the values that the codes stand for."""

import numpy as np
import pytest
from ops.samples import ON_CODES
from scipy.stats import entropy

import mxnet as mx
from remx.graph.op import find_op

C, RNG = mx.nd.contrib, np.random.default_rng(0)
X, Y = RNG.uniform(-2, 3, (2, 2, 4, 6, 6))
W, B, V = RNG.uniform(-1, 1, (5, 4, 1, 1)), RNG.uniform(-1, 1, 5), RNG.uniform(0.5, 1, (4, 4))


def coded(values, dtype="int8"):
    return C.quantize_v2(mx.nd.array(values), out_type=dtype)


def together(*groups):
    return [group[0] for group in groups] + [end for group in groups for end in group[1:]]


def column(vector):
    return vector[:, None, None]


CASES = {
    "quantize": (lambda: C.quantize(*map(mx.nd.array, (X, [-2], [3])), out_type="int8"), X),
    "quantize_v2": (lambda: coded(abs(X), "uint8"), abs(X)),
    "dequantize": (lambda: coded(X), X),
    "requantize": (
        lambda: C.requantize(
            *map(mx.nd.array, (X * 2**29, [-4], [4]), [None] * 3, ("i4", "f4", "f4"))
        ),
        X,
    ),
    "quantized_conv": (
        lambda: C.quantized_conv(*together(*map(coded, (X, W, B))), kernel=(1, 1), num_filter=5),
        np.einsum("nchw,fc->nfhw", X, W[..., 0, 0]) + column(B),
    ),
    "quantized_fully_connected": (
        lambda: C.quantized_fully_connected(
            *together(*map(coded, (V, W[..., 0, 0], B))), num_hidden=5
        ),
        V @ W[..., 0, 0].T + B,
    ),
    "quantized_pooling": (
        lambda: C.quantized_pooling(*coded(X), kernel=(2, 2), stride=(2, 2), pool_type="avg"),
        X.reshape(2, 4, 3, 2, 3, 2).mean((3, 5)),
    ),
    "quantized_act": (lambda: C.quantized_act(*coded(X), act_type="relu"), X.clip(0)),
    "quantized_flatten": (lambda: C.quantized_flatten(*coded(X)), X.reshape(2, -1)),
    "quantized_concat": (
        lambda: C.quantized_concat(*together(coded(X), coded(abs(Y) * 2, "uint8")), num_args=2),
        np.concatenate([X, abs(Y) * 2], 1),
    ),
    "quantized_elemwise_add": (
        lambda: C.quantized_elemwise_add(*together(coded(X), coded(Y))),
        X + Y,
    ),
    "quantized_elemwise_mul": (
        lambda: C.quantized_elemwise_mul(*together(coded(X), coded(Y))),
        X * Y,
    ),
    "quantized_batch_norm": (
        lambda: C.quantized_batch_norm(
            coded(X)[0], *map(mx.nd.array, V), *coded(X)[1:], fix_gamma=False, eps=0
        ),
        (X - column(V[2])) * column(V[0] / np.sqrt(V[3])) + column(V[1]),
    ),
    "quantized_embedding": (
        lambda: C.quantized_embedding(mx.nd.array([3, 0]), *coded(V), input_dim=4, output_dim=4),
        V[[3, 0]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_decoded_results(name):
    function, expected = CASES[name]
    found = C.dequantize(*function()).asnumpy()
    np.testing.assert_allclose(found, expected, 0, np.abs(expected).max() / 60)


def test_every_operator_on_codes_has_a_test():
    others = ("quantize_asym", "quantized_rnn", "calibrate_entropy")
    assert {find_op(f"_contrib_{name}") for name in (*CASES, *others)} == ON_CODES


def test_a_recurrent_layer_on_asymmetric_codes():
    data, weights, state = X[0, :, :, :2], RNG.uniform(-1, 1, 8 + 4), np.zeros((1, 6, 2))
    codes, *conversion = C.quantize_asym(mx.nd.array(data))
    assert (codes.min().asscalar(), codes.max().asscalar()) == (0, 255)
    found = C.quantized_rnn(
        *(codes, mx.nd.array(weights), mx.nd.array(state), None, None, *conversion),
        state_size=2,
        num_layers=1,
        mode="rnn_tanh",
    )
    of_data, of_state = weights[:8].reshape(2, 2, 2)
    for step, result in zip(data, found.asnumpy()):
        state = np.tanh(step @ of_data.T + state @ of_state.T + weights[8:10] + weights[10:])
        np.testing.assert_allclose(result, state[0], atol=0.05)


def test_the_entropy_threshold_minimises_the_divergence():
    counts, edges = np.histogram(RNG.laplace(size=20000), 200, (-10, 10))
    folded = (counts[100:] + counts[:100][::-1]).astype(float)
    folded[0] = folded[1]

    def divergence(kept):
        actual, model = folded[:kept].copy(), np.zeros(kept)
        actual[-1] += folded[kept:].sum()
        for level in range(8):
            own = slice(kept * level // 8, kept * (level + 1) // 8)
            model[own] = (
                (actual[own] > 0) * folded[own].sum() / max(1, np.count_nonzero(actual[own]))
            )
        return entropy(actual, model)

    best = min(range(8, 101), key=divergence)
    found = C.calibrate_entropy(mx.nd.array(counts), mx.nd.array(edges), num_quantized_bins=15)
    assert [x.asscalar() for x in found] == pytest.approx([best / 10, divergence(best)], rel=1e-5)


def test_float_data_is_refused():
    with pytest.raises(mx.MXNetError, match="data must be int8 or uint8, not float32"):
        C.quantized_flatten(mx.nd.array(X), *coded(X)[1:])
