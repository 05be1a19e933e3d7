"""Attention that is written out runs as one kernel, and means what its parts mean."""

import numpy as np
import pytest

import mxnet as mx
from remx.backends.threads import thread_count
from tests.compiler.ways import assert_close, kernel_names, normal, reference, run

pytestmark = pytest.mark.needs("llvm")

HEADS = 3


def attend(F, queries, keys, values, bias):
    def by_head(x):
        return x.reshape((0, 0, HEADS, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))

    scores = F.batch_dot(by_head(queries), by_head(keys), transpose_b=True) / 4
    scores = F.broadcast_add(scores.reshape((-4, -1, HEADS, 0, 0)), bias)
    return F.batch_dot(F.softmax(scores).reshape((-3, 0, 0)), by_head(values))


def softmax(scores):
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


def attend_in_numpy(queries, keys, values, bias):
    queries, keys, values = (
        x.astype(float).reshape(*x.shape[:2], HEADS, -1) for x in (queries, keys, values)
    )
    weights = softmax(np.einsum("bqhd,bkhd->bhqk", queries, keys) / 4 + bias)
    result = np.einsum("bhqk,bkhd->bhqd", weights, values)
    return result.reshape(-1, *result.shape[2:])


def hybridized(function):
    block = mx.gluon.nn.HybridLambda(function)
    block.hybridize()
    return lambda *arrays: block(*[mx.nd.array(x, dtype=x.dtype) for x in arrays])


def operands(queries, keys, bias, batch=2):
    return normal((batch, queries, 60), (batch, keys, 60), (batch, keys, 21), bias)


@pytest.mark.parametrize("bias", [(2, 1, 1, 301), (1, HEADS, 277, 301), (277, 1)], ids=str)
def test_masks_and_values_that_are_not_finite_reach_only_their_own_rows(bias, plans):
    queries, keys, values, bias = arrays = operands(277, 301, bias)
    bias[..., 5:40] = -np.inf
    bias[..., 3:4, :] = -np.inf
    queries[0, 76, 0] = keys[1, 300, 59] = np.nan
    values[0, 100, 8] = np.inf
    expected = attend_in_numpy(*arrays)
    assert 0.7 < np.isfinite(expected).mean() < 0.9
    assert_close(hybridized(attend)(*arrays).asnumpy(), expected)
    assert "llvm:attention" in kernel_names(plans)


def test_many_lengths_share_few_plans(plans):
    block = hybridized(attend)
    for length in (8, 9, *range(33, 70, 3)):
        arrays = operands(length, length + 2, (length + 2,), batch=1)
        assert_close(block(*arrays).asnumpy(), attend_in_numpy(*arrays))
    assert len(set(plans)) <= 4 and kernel_names(plans[-1:]) == ["llvm:attention"]


def test_a_long_sum_of_values_stays_accurate(plans):
    queries, keys, values = (np.ones((1, n, HEADS), "f4") for n in (32, 100_000, 100_000))
    found = hybridized(attend)(queries, keys, values, np.zeros(1, "f4")).asnumpy()
    np.testing.assert_allclose(found, 1, 1e-5)
    assert "llvm:attention" in kernel_names(plans)


def test_keys_beyond_a_length_are_left_out(plans):
    def within(F, x, values, lengths):
        scores = F.batch_dot(x, x, transpose_b=True)
        return F.batch_dot(F.softmax(scores, lengths, use_length=True), values)

    x, values = normal((2, 40, 5), (2, 40, 9))
    lengths = np.arange(80, dtype="i4").reshape(2, 40) % 43
    inside = np.arange(40) < lengths[..., None]
    weights = softmax(np.where(inside, x.astype(float) @ x.swapaxes(1, 2), -np.inf))
    expected = np.where(inside, weights, 0) @ values
    assert_close(hybridized(within)(x, values, lengths).asnumpy(), expected)
    assert "llvm:attention" in kernel_names(plans)


def test_weights_that_are_also_a_result_are_stored(plans):
    def shown(F, x):
        weights = F.softmax(F.batch_dot(x, x, transpose_b=True))
        return weights, F.batch_dot(weights, x)

    (x,) = normal((2, 40, 5))
    weights = softmax(x.astype(float) @ x.swapaxes(1, 2))
    for found, expected in zip(hybridized(shown)(x), (weights, weights @ x), strict=True):
        assert_close(found.asnumpy(), expected)
    assert "llvm:attention" not in kernel_names(plans)


def attend_with_dropout(F, queries, keys, values):
    weights = F.Dropout(F.softmax(F.batch_dot(queries, keys, transpose_b=True) / 4), 0.25)
    return [F.batch_dot(weights, values)]


@pytest.mark.parametrize("keys", [40, 390], ids=["kept", "recomputed"])
def test_gradients_and_what_is_kept_for_them(keys, plans):
    matrices = 2 * thread_count()
    arrays = normal((matrices, 90, 20), (matrices, keys, 20), (matrices, keys, 70))
    arrays[1][0, 7, 3] = np.nan
    found = run(attend_with_dropout, arrays, "hybridized", training=True, given=3)
    assert "llvm:attention:several products" in kernel_names(plans[-1:])
    assert (plans[0].bind(()).kept_bytes < 4 * matrices * 90 * keys) == (keys == 390)
    for pair in zip(found, reference(attend_with_dropout, arrays, training=True), strict=True):
        assert_close(*pair)


def test_a_learned_bias_gets_its_gradient():
    arrays = operands(33, 390, (1, HEADS, 33, 390))
    found = run(attend, arrays, "hybridized", training=True, given=3)
    for pair in zip(found, reference(attend, arrays, training=True), strict=True):
        assert_close(*pair)


def test_weights_that_mix_their_own_result_again():
    def twice(F, x):
        weights = F.softmax(F.batch_dot(x, x, transpose_b=True) / 4)
        return F.batch_dot(weights, F.tanh(F.batch_dot(weights, x)))

    (x,) = normal((2, 40, 5))
    weights = softmax(x.astype(float) @ x.swapaxes(1, 2) / 4)
    assert_close(hybridized(twice)(x).asnumpy(), weights @ np.tanh(weights @ x))
