"""Reductions and fused loops at sizes that threads share."""

import itertools

import numpy as np
import pytest
from compiler.ways import check, normal, run

import mxnet as mx

AXES = [axes for n in (1, 2, 3) for axes in itertools.combinations(range(3), n)]


def check_reductions(shape):
    def function(F, x):
        return [getattr(F, name)(x * 2, axis=axes) for name in ("sum", "max") for axes in AXES]

    check(function, normal(shape), ["hybridized", "hybridized channels-last"], [False])


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 17, 5), (2, 1, 33)])
def test_reductions_over_all_axes(shape):
    check_reductions(shape)


def test_reductions_shared_among_threads(fresh_python):
    program = """
        from backends.test_loops import check_reductions
        for shape in (2, 17, 1001), (5000, 2, 5):
            check_reductions(shape)
    """
    fresh_python(program, OMP_NUM_THREADS="3", OMP_WAIT_POLICY="passive")


@pytest.mark.parametrize("name", ["max", "min", "sum", "mean", "softmax", "log_softmax"])
def test_nan_and_infinity_in_reductions(backend_mix, name):
    (x,) = normal((7, 19))
    x[0, 18], x[1, 0], x[2, 3], x[3], x[4, :2] = np.nan, np.inf, -np.inf, -np.inf, (np.inf, -np.inf)
    for axis in (0, 1):
        check(lambda F, x, a=axis: [getattr(F, name)(x, axis=a)], [x], ["hybridized"], [False])


def test_statistics_of_data_far_from_zero():
    x, vectors = normal((64, 3, 40))[0] + 1000, [np.ones(3, "f4")] * 4
    found = run(lambda F, *xs: F.BatchNorm(*xs), [x, *vectors], "hybridized", training=True)[0]
    np.testing.assert_allclose(found.std((0, 2)), 1, atol=1e-3)


SHORT_ROWS = {
    "broadcasts": lambda F, x: [F.broadcast_div(x, F.exp(x.sum(-1, keepdims=True) / 8))],
    "softmax": lambda F, x: [F.softmax(x), F.log_softmax(x)],
    "extremes": lambda F, x: [x.max(-1), x.argmax(-1), x.argmin(1)],
    "norms": lambda F, x: [x.norm(axis=-1), x.norm(ord=1, axis=1), x.norm()],
    "running sums": lambda F, x: [F.cumsum(x, axis=2)],
    "moments": lambda F, x: [*F.moments(x, axes=(2,))],
}


@pytest.mark.parametrize("shape", [(1, 9001, 2), (3, 4100, 3), (50, 101, 6)])
@pytest.mark.parametrize("name", SHORT_ROWS)
def test_many_short_rows(name, shape):
    check(SHORT_ROWS[name], normal(shape), ["eager", "hybridized"])


@pytest.mark.parametrize("shape", [(2, 4097), (3, 3, 5123), (16, 6144)])
def test_a_few_long_rows_are_reduced_in_strips(shape):
    def function(F, x):
        return [x.sum(-2), (x * 2).max(-2), *F.moments(x, axes=(len(shape) - 2,))]

    check(function, normal(shape), ["hybridized"], [False])


@pytest.mark.parametrize("shape", [(2, 1031, 3), (5, 999, 7), (3, 2048, 2)])
def test_operands_of_every_kind_beside_short_rows(shape):
    def mixed(F, whole, row, column, shared):
        scaled = F.broadcast_mul(F.broadcast_sub(whole, row), column)
        return F.broadcast_add(F.tanh(scaled), shared)

    check(mixed, normal(shape, shape[-1:], (*shape[:-1], 1), shape[1:]))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "float64"])
def test_short_rows_in_other_dtypes(dtype):
    pixels = np.random.default_rng(0).integers(100, size=(400_003, 3)).astype(dtype)
    offsets, x = np.array([1, 2, 3], dtype), mx.nd.array(pixels, dtype=dtype)
    found = x + mx.nd.array(offsets, dtype=dtype), mx.nd.tile(x, (1, 2)), mx.nd.reverse(x, 1)
    for result, expected in zip(found, (pixels + offsets, np.tile(pixels, 2), pixels[:, ::-1])):
        np.testing.assert_array_equal(result.asnumpy(), expected)
