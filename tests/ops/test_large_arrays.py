"""Operators that take another route, or a kernel, once their arrays are large."""

import numpy as np
import pytest
from ops.harness import assert_close, call, gradient

from mxnet import nd
from remx.backends import costs


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32)


@pytest.mark.needs("llvm")
@pytest.mark.parametrize(("dtype", "bits"), [("float32", "uint32"), ("float64", "uint64")])
def test_remainders_are_exact_at_any_ratio(dtype, bits, plans):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = np.array([0, 1, 3, 0.1, np.inf, np.nan, limits.max, limits.smallest_subnormal], dtype)
    parts = [
        random.integers(np.iinfo(bits).max, size=(2, 4000), dtype=bits).view(dtype),
        random.choice([*edges, *-edges], (2, 4000)),
        random.integers(-50, 50, (2, 130_001)).astype(dtype) / 10,
    ]
    a, b = np.hstack(parts)
    with np.errstate(all="ignore"):
        expected = np.where(b == 0, 0, np.mod(a, b))
    found = call("broadcast_mod", a, b)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()
    assert plans[0].steps[0].kernel_name.startswith("llvm")


def test_softrelu_is_accurate_in_its_tail():
    x = np.linspace(-80, 30, 20_000, dtype=np.float32)
    expected = np.logaddexp(x.astype(float), 0)
    np.testing.assert_allclose(call("Activation", x, act_type="softrelu"), expected, rtol=5e-7)


@pytest.mark.parametrize(("shape", "axis"), [((4100, 64), 0), ((3, 1301, 70), -2)])
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_boolean_mask(shape, axis, share, monkeypatch):
    monkeypatch.setattr(costs, "streamed_bytes", lambda: 0)
    data, chosen = normal(*shape), np.random.default_rng(0).random(shape[axis]) < share
    inputs, expected = (data, chosen * np.float32(-0.5)), data.compress(chosen, axis)
    np.testing.assert_array_equal(call("_contrib_boolean_mask", *inputs, axis=axis), expected)
    found = gradient("_contrib_boolean_mask", *inputs, head=expected, axis=axis)
    np.testing.assert_array_equal(found, data * chosen[:, None])


@pytest.mark.parametrize("key", [np.s_[1:, :, 1:-2], np.s_[::-2, 3:4, ::3], np.s_[:, ::-1, :]])
def test_a_slice_gives_its_gradient_among_zeros(key, backend_mix):
    data, expected = normal(12, 30, 61), np.zeros((12, 30, 61), np.float32)
    bounds = dict(zip(("begin", "end", "step"), zip(*[(x.start, x.stop, x.step) for x in key])))
    expected[key] = data[key]
    np.testing.assert_array_equal(call("slice", data, **bounds), data[key])
    np.testing.assert_array_equal(gradient("slice", data, head=data[key], **bounds), expected)


@pytest.mark.parametrize("positions", [(), (5,)])
def test_softmax_output(positions):
    data = normal(40, 500, *positions)
    label = np.random.default_rng(0).integers(-1, 502, (40, *positions)).astype(np.float32)
    chances = np.exp(data.astype(float))
    chances /= chances.sum(1, keepdims=True)
    assert_close(call("SoftmaxOutput", data, label, multi_output=True), chances, 1e-7)
    target = np.arange(500).reshape(-1, *[1] * len(positions)) == label[:, None]
    found = gradient("SoftmaxOutput", data, label, multi_output=True)
    assert_close(found, (chances - target) / np.prod(positions), 1e-6)


def test_a_matrix_of_few_values_becomes_csr():
    dense = normal(300, 260)
    dense[abs(dense) < 2] = 0
    matrix = nd.array(dense).tostype("csr")
    rows, columns = dense.nonzero()
    assert matrix.indices.asnumpy().tolist() == columns.tolist()
    assert matrix.data.asnumpy().tolist() == dense[rows, columns].tolist()
    assert np.diff(matrix.indptr.asnumpy()).tolist() == np.count_nonzero(dense, 1).tolist()
