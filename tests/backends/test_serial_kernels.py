"""The kernels in which each step needs the last: running sums, draws, substitution and maxima."""

import numpy as np
import pytest
from compiler.ways import kernel_names
from scipy import stats

import mxnet as mx
from mxnet import nd
from remx.core.settings import settings

pytestmark = pytest.mark.needs("llvm")


def both_passes(function, data, head=None):
    x = nd.array(data, dtype=data.dtype)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward(None if head is None else nd.array(head, dtype=data.dtype))
    return y.asnumpy(), x.grad.asnumpy()


@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "way"),
    [
        ((130, 131), 1, "f4", "lines"),
        ((3, 5, 1203), 1, "f4", "columns"),
        ((6000, 3), 0, "f8", "columns"),
        ((20001,), None, "f8", "lines"),
    ],
)
def test_running_sums_meet_a_nan_only_after_its_place(shape, axis, dtype, way, plans):
    data, head = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    data.flat[9999], head.flat[9999] = np.nan, np.inf
    sums, gradient = both_passes(lambda x: nd.cumsum(x, axis=axis), data, head)
    np.testing.assert_allclose(sums, data.cumsum(axis, "f8"), rtol=2e-7, atol=1e-11)
    from_the_end = np.flip(np.flip(head, axis).cumsum(axis, "f8"), axis)
    np.testing.assert_allclose(gradient, from_the_end, rtol=2e-7, atol=1e-11)
    assert kernel_names(plans) == [f"llvm:scan:{way}"] * 2


@pytest.mark.parametrize(("length", "count"), [(1, 3), (5, 1), (37, 21), (1000, 2)])
def test_a_seed_draws_the_same_positions_without_the_kernel(length, count):
    weights = np.random.default_rng(0).random((40, length))
    weights[:, 1::2], weights[0], weights[1, 0], weights[2, 0] = 0, 0, np.nan, np.inf

    def drawn():
        mx.random.seed(5)
        return nd.random.multinomial(nd.array(weights), shape=count).asnumpy()

    found = drawn()
    with settings.override(accelerate=False):
        np.testing.assert_array_equal(found, drawn())
    assert not found[:3].any() and not (found % 2).any()
    weights[-1, -1] = -1e-9
    with pytest.raises(mx.MXNetError, match="negative"):
        drawn()


@pytest.mark.parametrize("rightside", [False, True])
@pytest.mark.parametrize("lower", [False, True])
def test_substitution_reads_one_triangle(lower, rightside, plans):
    random = np.random.default_rng(0)
    a = (np.tril if lower else np.triu)(random.random((3, 9, 9)) + 3 * np.eye(9))
    b = random.normal(size=(3, 70, 9) if rightside else (3, 9, 70))
    flags = {"lower": lower, "rightside": rightside, "alpha": 2}
    x = nd.linalg.trsm(nd.array(np.where(a, a, np.nan)), nd.array(b), **flags).asnumpy()
    np.testing.assert_allclose(x @ a if rightside else a @ x, 2 * b, atol=1e-5)
    assert "llvm:triangular:rows" in kernel_names(plans)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_region_maxima_take_the_first_of_ties_and_any_nan(dtype, plans):
    maps = np.random.default_rng(0).integers(4, size=(2, 19, 6, 7)).astype(dtype)
    maps[0, 0], maps[1, 1, 2, 3] = -np.inf, np.nan
    rois = nd.array([[0, 1, 2, 4, 5], [1, 0, 0, 6, 5], [1, 9, 9, 12, 12]], dtype=dtype)
    pooled, gradient = both_passes(lambda x: nd.ROIPooling(x, rois, (1, 1), 1), maps)
    expected = np.zeros_like(maps)
    for number, window in enumerate([np.s_[0, :, 2:6, 1:5], np.s_[1, :, :, :]]):
        cells = maps[window].reshape(19, -1)
        np.testing.assert_array_equal(pooled[number].ravel(), cells.max(1))
        expected[window] = np.eye(cells.shape[1])[cells.argmax(1)].reshape(maps[window].shape)
    assert not pooled[2].any()
    np.testing.assert_array_equal(gradient, expected)
    assert kernel_names(plans).count("llvm:bins:maxima") == 2


@pytest.mark.parametrize("mean", [0.01, 3.5, 256])
def test_counts_from_a_table_follow_poissons_law(mean):
    mx.random.seed(0)
    counts = nd.random.poisson(mean, (200, 500)).asnumpy().ravel()
    values = np.arange(400)
    shares = np.searchsorted(np.sort(counts), values, "right") / counts.size
    assert abs(shares - stats.poisson.cdf(values, mean)).max() < 0.006
