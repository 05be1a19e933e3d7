"""Convolutions, pooling, products and normalisation against loops and textbook formulas."""

import numpy as np
import pytest
from ops.harness import assert_close, call
from scipy import special

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 4, 5, 6))
GAMMA, BETA = RNG.standard_normal((2, 4))
GEOMETRIES = [((1, 1), (0, 0), (1, 1)), ((2, 3), (1, 0), (1, 1)), ((2, 2), (1, 1), (2, 2))]


def _taps(small, kernel, large, stride, pad, dilate):
    """Each (position in the small map, position in the kernel, position in the large map)."""
    for at in np.ndindex(*small):
        for tap in np.ndindex(*kernel):
            there = np.multiply(at, stride) + np.multiply(tap, dilate) - pad
            if ((there >= 0) & (there < large)).all():
                yield (..., *at), (..., *tap), (..., *there)


@pytest.mark.parametrize("stride, pad, dilate", GEOMETRIES)
def test_convolution_and_deconvolution(stride, pad, dilate):
    weight = np.random.default_rng(1).standard_normal((4, 2, 3, 2))
    full = np.zeros((4, 4, 3, 2))
    full[:2, :2], full[2:, 2:] = weight[:2], weight[2:]
    geometry = {"stride": stride, "pad": pad, "dilate": dilate}
    options = {"kernel": (3, 2), "num_filter": 4, "num_group": 2, "no_bias": False, **geometry}
    reach = np.multiply(dilate, (2, 1)) + 1 - np.multiply(pad, 2)

    expected = np.zeros((2, 4, *(X.shape[2:] - reach) // stride + 1)) + BETA[:, None, None]
    for at, tap, there in _taps(expected.shape[2:], (3, 2), X.shape[2:], **geometry):
        expected[at] += X[there] @ full[tap].T
    assert_close(call("Convolution", X, weight, BETA, **options), expected)

    expected = np.zeros((2, 4, *np.multiply((4, 5), stride) + reach)) + BETA[:, None, None]
    for at, tap, there in _taps(X.shape[2:], (3, 2), expected.shape[2:], **geometry):
        expected[there] += X[at] @ full[tap]
    assert_close(call("Deconvolution", X, weight, BETA, **options), expected)


@pytest.mark.parametrize("kind, reduce", [("max", np.max), ("sum", np.sum), ("avg", np.mean)])
def test_pooling(kind, reduce):
    options = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "count_include_pad": False}
    found = call("Pooling", X, pool_type=kind, **options)
    assert found.shape == (2, 4, 3, 3)
    for y, x in np.ndindex(3, 3):
        window = X[..., max(2 * y - 1, 0) : 2 * y + 2, max(2 * x - 1, 0) : 2 * x + 2]
        assert_close(found[..., y, x], reduce(window, (2, 3)))


def test_products():
    a, b = X[0], X[1]
    expected = np.einsum("nij,oij->no", a, b) + BETA
    assert_close(call("FullyConnected", a, b.reshape(4, 30), BETA, num_hidden=4), expected)
    assert_close(call("dot", a, b.T), np.einsum("abk,dck->abcd", a, b))
    assert_close(call("batch_dot", a, b, transpose_b=True), np.einsum("nik,njk->nij", a, b))


def _standard(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def test_normalisation():
    gamma, beta = GAMMA[:, None, None], BETA[:, None, None]
    assert_close(call("LayerNorm", X, GAMMA, BETA, axis=1), _standard(X, 1, 1e-5) * gamma + beta)
    assert_close(call("InstanceNorm", X, GAMMA, BETA), _standard(X, (2, 3), 1e-3) * gamma + beta)
    found = call("BatchNorm", X, GAMMA, BETA, BETA, GAMMA**2, fix_gamma=False)
    assert_close(found, (X - beta) / np.sqrt(gamma**2 + 1e-3) * gamma + beta)
    assert_close(call("L2Normalization", X, mode="channel"), X / np.linalg.norm(X, axis=1)[:, None])
    assert_close(call("softmax", X, axis=1, temperature=2), special.softmax(X / 2, 1))
    assert_close(call("log_softmax", X * 1000), special.log_softmax(X * 1000, -1))
