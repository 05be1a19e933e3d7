"""The kernels in float64, float16 and the integers, beside the NumPy kernels."""

import itertools

import numpy as np
import pytest
from compiler.ways import kernel_names, reference, run

import mxnet as mx

pytestmark = pytest.mark.needs("llvm")


def convolving(filters, kernel, name="Convolution", **options):
    options |= {"num_filter": filters, "kernel": kernel, "no_bias": True}
    return lambda F, x, w: F.tanh(getattr(F, name)(x, w, **options))


def pooling(kind, side):
    return lambda F, x: F.Pooling(x, kernel=(side, side), pool_type=kind, stride=(2, 2), pad=(1, 1))


def lstm(F, x, weights, h, c):
    return F.RNN(x, weights, h, c, state_size=20, num_layers=1, mode="lstm")


def rows_of(F, table, x):
    return F.take(table, F.BlockGrad(F.floor(F.abs(x) * 3)))


def resized(F, x):
    return F.contrib.BilinearResize2D(x, height=7, width=9)


# A function, the shapes of its inputs, and parts of kernels' names.
LAYERS = {
    "direct": (convolving(40, (3, 3)), [(2, 33, 12, 12), (40, 33, 3, 3)], ["direct weight"]),
    "bordered": (convolving(20, (3, 3), pad=(1, 1)), [(2, 3, 9, 9), (20, 3, 3, 3)], ["border"]),
    "planar": (convolving(1, (3, 3)), [(2, 4, 5, 40), (1, 4, 3, 3)], ["planar", "linewise"]),
    "depthwise": (convolving(20, (3, 3), num_group=20), [(2, 20, 6, 7), (20, 1, 3, 3)], ["depthw"]),
    "unfolded": (convolving(2, (3,), stride=(2,)), [(2, 20, 70), (2, 20, 3)], ["im2col weight"]),
    "groups": (convolving(36, (3,), num_group=18), [(2, 36, 9), (36, 2, 3)], ["by groups"]),
    "wide": (convolving(60, (5, 35), stride=(2, 2)), [(2, 2, 9, 40), (60, 2, 5, 35)], ["scatter"]),
    "transposed": (
        convolving(40, (3, 3), "Deconvolution", stride=(2, 2)),
        [(2, 48, 6, 6), (48, 40, 3, 3)],
        ["regions"],
    ),
    "thin": (lambda F, x, w: F.dot(x, w), [(2, 5000), (5000, 3)], ["matmul"]),
    "dense": (lambda F, x, w: F.dot(x, w), [(50, 70), (70, 45)], ["matmul:packed"]),
    "maximum by lines": (pooling("max", 9), [(1, 2, 30, 41)], ["max gradient by lines"]),
    "average by lines": (pooling("avg", 3), [(1, 2, 30, 41)], ["average gradient by lines"]),
    "softmax": (lambda F, x: F.softmax(x), [(5, 37)], ["loop"]),
    "statistics": (lambda F, x: F.moments(x + 100, axes=(0,)), [(37, 21)], ["loop"]),
    "recurrence": (lstm, [(3, 5, 4), (2080,), (1, 5, 20), (1, 5, 20)], ["lstm:gradient"]),
    "gather": (rows_of, [(9, 21), (30,)], ["gather rows", "scatter rows"]),
    "resizing": (resized, [(2, 5, 4, 5)], ["resampling"]),
    "dropout": (lambda F, x: F.Dropout(x, p=0.3), [(5, 37)], ["dropout"]),
}


def compare(case, dtype, tolerance):
    function, shapes, _ = LAYERS[case]
    rng = np.random.default_rng(0)
    values = [rng.standard_normal(shape) / 4 for shape in shapes]
    expected = reference(function, values, dtype, training=True)
    for ours, theirs in zip(
        run(function, values, "hybridized", dtype, True), expected, strict=True
    ):
        np.testing.assert_allclose(ours, theirs, 0, tolerance * abs(theirs).max())


@pytest.mark.parametrize("case", LAYERS)
def test_float64_keeps_its_digits(case, plans, monkeypatch):
    cost = 0 if case == "unfolded" else np.inf  # or it would take many layers that are this small
    monkeypatch.setattr("remx.backends.llvm.products.im2col.Problem.cost", lambda *_: cost)
    compare(case, "float64", 1e-13)
    names = kernel_names(plans)
    assert all(name.startswith("llvm") and "winograd" not in name for name in names), names
    assert all(any(part in name for name in names) for part in LAYERS[case][2]), names


@pytest.mark.parametrize("case", ["dense", "bordered", "maximum by lines", "softmax", "gather"])
def test_float16_reaches_the_kernels(case, plans):
    compare(case, "float16", 2e-3)
    assert all(name.startswith("llvm") for name in kernel_names(plans))


def assert_exact(function, values, dtype, plans):
    expected = reference(function, values, dtype)
    for ours, theirs in zip(
        run(function, values, "hybridized", dtype, given=2), expected, strict=True
    ):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours, theirs)
    assert {name[:9] for name in kernel_names(plans)} == {"llvm:loop"}


def test_float16_rounds_after_every_operator(plans):
    every = np.arange(1 << 16, dtype="u2").view("f2")
    assert_exact(lambda F, x: (x * 300 + 0.1) / 300 - x, [every], "float16", plans)


def test_float64_is_rounded_to_float16_once(plans):
    halves = np.arange(0x7C01, dtype="u2").view("f2").astype("f8")
    ties = np.append((halves[1:] + halves[:-1]) / 2, [65520, 1e300, 1e-300, np.nan])
    near = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    assert_exact(lambda F, x: F.cast(x, "float16"), [near], "float64", plans)


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_floats_are_truncated_as_in_numpy(source, dtype, plans):
    ends = np.array([0, 0.9, 1.5, 2**24 + 2, 2**31, 2**63, np.inf, np.nan], source)
    values = np.concatenate([ends, np.nextafter(ends, 0), -ends, -np.nextafter(ends, np.inf)])
    assert_exact(lambda F, x: F.cast(x, dtype) + 0, [values], source, plans)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_positions_are_counted_at_any_length(dtype, plans):
    block = mx.gluon.nn.HybridLambda(lambda F, x: x + F.contrib.arange_like(x))
    block.hybridize()
    for length in (5, 37, 16, 100):
        found = block(mx.nd.ones(length, dtype=dtype)).asnumpy()
        np.testing.assert_array_equal(found, np.arange(1, length + 1))
    assert {name.split(":")[1] for name in kernel_names(plans)} == {"iota", "loop"}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("shape", [(9,), (9, 21)])
def test_integers_are_gathered_whole(dtype, shape, plans):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    table, positions = rng.integers(limits.min, limits.max, shape, dtype), rng.integers(9, size=19)
    block = mx.gluon.nn.HybridLambda("take")
    block.hybridize()
    found = block(mx.nd.array(table, dtype=dtype), mx.nd.array(positions))
    np.testing.assert_array_equal(found.asnumpy(), table[positions])
    assert all(name.startswith("llvm:take") for name in kernel_names(plans))


def test_a_float16_product_overflows_before_it_is_widened():
    function = lambda F, x, w: F.cast(F.dot(x, w), "float32")  # noqa: E731
    (found,) = run(function, [np.full((20, 20), 100)] * 2, "hybridized", "float16")
    assert np.isposinf(found).all()


def arithmetic(F, a, b):
    results = [a * b + a - b, a / b, a % b, -F.abs(a), F.sign(b), F.maximum(a, b), a < b, 7 / a]
    results += [a * 2.9 + 300, a % -3, a > 0.5, F.clip(a, -1e10, 100), F.where(a, b, F.relu(a))]
    results += [F.cast(a, name) for name in ("int8", "int64", "bool", "float16", "float64")]
    return [*results, F.sum(a * b, axis=0), F.max(a, axis=1), F.min(b, axis=1)]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_integers_wrap_and_divide_as_in_numpy(dtype, plans):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [least, least + 1, most, most - 1, most // 3, *range(max(least, -7), 8)]
    a, b = np.array(list(itertools.product(edges, edges)), dtype).T.reshape(2, len(edges), -1)
    assert_exact(arithmetic, [a, b], dtype, plans)


def test_comparisons_give_booleans_in_loops(plans):
    block = mx.gluon.nn.HybridLambda(lambda F, x: F.np.where(x > 0.1, x, -x))
    block.hybridize()
    x = np.array([0.1, 0.09, 0.11, np.nan, -np.inf], "f2")
    found = block(mx.np.array(x, dtype="f2")).asnumpy()
    np.testing.assert_array_equal(found, np.where(x > x[0], x, -x))
    assert all(name.startswith("llvm:loop") for name in kernel_names(plans))
