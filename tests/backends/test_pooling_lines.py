"""Pooling with few channels or large windows, against one window at a time in float64."""

import numpy as np
import pytest
from backends.terms import assert_within_terms
from compiler.ways import as_array, kernel_names, normal

import mxnet as mx

pytestmark = pytest.mark.needs("llvm")

# The shape, whether it is channels-last, the kernel, the stride and the padding.
CASES = [
    ((2, 1, 9, 70), False, (3, 3), (1, 1), (1, 1)),
    ((1, 2, 301), False, (40,), (3,), (19,)),
    ((2, 3, 5, 60), True, (4, 25), (2, 5), (1, 0)),
    ((1, 1, 90, 3, 2), False, (81, 2, 1), (1, 1, 1), (40, 1, 0)),
    ((1, 1, 50, 47, 6), False, (50, 45, 2), (1, 1, 2), (1, 0, 1)),
]


def plain_pooling(x, head, kind, kernel, stride, pad):
    out, gradient = np.zeros(head.shape), np.zeros(x.shape)
    for place in np.ndindex(head.shape):
        spans = zip(place[2:], kernel, stride, pad)
        cells = *place[:2], *(slice(max(i * s - p, 0), i * s - p + k) for i, k, s, p in spans)
        window = x[cells].astype("f8")
        if kind == "max":
            out[place] = window.max()
            gradient[cells][np.unravel_index(window.argmax(), window.shape)] += head[place]
        else:
            out[place] = window.mean()
            gradient[cells] += head[place] / window.size
    return out, gradient


def pooling(x, head, kind, kernel, stride, pad, last=False):
    data = as_array(x, last=last)
    data.attach_grad()
    options = {"kernel": kernel, "stride": stride, "pad": pad, "count_include_pad": False}
    with mx.autograd.record():
        out = mx.nd.Pooling(data, pool_type=kind, **options)
    out.backward(as_array(head, last=last))
    return out.asnumpy(), data.grad.asnumpy()


def check_own_terms(case, kind):
    shape, last, *window = case
    counts = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(shape[2:], *window)]
    x, head = (np.round(2 * a) for a in normal(shape, (*shape[:2], *counts)))
    for marker in (1e20, np.inf, -np.inf, np.nan):
        x.flat[[0, 1, x.size // 2]] = head.flat[-1] = marker
        x[-1, -1] = marker if marker < 0 else x[-1, -1]
        found = pooling(x, head, kind, *window, last)
        expected = plain_pooling(x, head, kind, *window)
        terms = plain_pooling(x if kind == "max" else abs(x), abs(head), kind, *window)
        for arrays in zip(found, expected, map(abs, terms)):
            assert_within_terms(*arrays, str(marker), 1e-5)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("case", CASES)
def test_each_result_has_only_its_own_terms(case, kind, plans):
    check_own_terms(case, kind)
    assert sum(name.endswith("by lines") for name in set(kernel_names(plans))) == 2


@pytest.mark.parametrize(
    "case",
    [
        ((5, 6, 20, 3), False, (3, 2), (4, 1), (1, 0)),
        ((3, 7, 4, 9, 3), False, (3, 3, 3), (2, 2, 2), (0, 1, 0)),
        ((4, 8, 60, 3), False, (2, 2), (20, 2), (1, 0)),
    ],
)
def test_short_lines_are_searched_across_planes(case, plans):
    check_own_terms(case, "max")
    assert sum(name.endswith("across planes") for name in set(kernel_names(plans))) == 2


@pytest.mark.parametrize("channels", [64, 190])
def test_threads_divide_the_channels_of_one_image(channels, plans):
    x, head = normal((1, channels, 27, 25), (1, channels, 13, 12))
    window = "max", (3, 3), (2, 2), (0, 0)
    for pair in zip(pooling(x, head, *window, last=True), plain_pooling(x, head, *window)):
        np.testing.assert_allclose(*pair, atol=1e-6)
    assert "llvm:pooling:max gradient" in kernel_names(plans)


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_long_sums_do_not_drift(kind):
    size = 200_000
    x = np.full((1, 1, 2 * size - 1), 0.1, "f4")
    x[..., size - 1] += 1e-4
    out, gradient = pooling(x, x[..., :1].repeat(size, 2), kind, (size,), (1,), (0,))
    np.testing.assert_allclose(out, 0.1001 if kind == "max" else 0.1, 3e-5)
    np.testing.assert_allclose(gradient[0, 0, size - 1], 0.1 * (size if kind == "max" else 1), 3e-5)


def test_new_sizes_share_plans(plans):
    window = (5, 5), (2, 2), (2, 2)
    for width in range(41, 61):
        x, head = normal((1, 1, 5, width), (1, 1, 3, (width + 1) // 2))
        for pair in zip(pooling(x, head, "avg", *window), plain_pooling(x, head, "avg", *window)):
            np.testing.assert_allclose(*pair, atol=1e-6)
    assert len({id(plan) for plan in plans}) < 10


def test_a_sum_whose_padding_is_wider_than_its_window():
    x = mx.nd.ones((2, 1, 300))
    x.attach_grad()
    with mx.autograd.record():
        out = mx.nd.Pooling(x, kernel=(2,), pad=(40,), pool_type="sum")
    out.backward(mx.nd.arange(379).reshape(1, 1, -1).tile((2, 1, 1)))
    np.testing.assert_array_equal(x.grad.asnumpy()[1, 0], 2 * np.arange(300) + 79)
