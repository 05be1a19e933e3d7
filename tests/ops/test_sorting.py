"""Sorting by kernels and by packed keys, beside Python's stable sort."""

import numpy as np
import pytest

from mxnet import nd
from remx.core.settings import settings
from remx.ops.primitives.sorting import grouped


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("shape", [(300, 3), (2, 400), (37, 20), (96, 9), (193, 5), (40_001, 1)])
@pytest.mark.parametrize("ascending", [True, False])
def test_ties_keep_their_order_and_nan_is_the_greatest(ascending, shape, accelerate):
    numbers = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, 2, -3], "f4")
    random = np.random.default_rng(0)
    data = random.choice(np.append(numbers, random.standard_normal(10, "f4")), shape)
    with settings.override(accelerate=accelerate):
        found = nd.argsort(nd.array(data), axis=0, is_ascend=ascending).asnumpy()
        values = nd.sort(nd.array(data), axis=0, is_ascend=ascending).asnumpy()
    for line, order in zip(data.T.tolist(), found.T):
        keys = [(1, 0) if x != x else (0, x) for x in line]
        wanted = sorted(range(len(line)), key=keys.__getitem__, reverse=not ascending)
        assert order.tolist() == wanted
    np.testing.assert_array_equal(values, np.take_along_axis(data, found.astype(int), 0))


@pytest.mark.parametrize("limit", [1, 200, 70_000, 2**31, 2**31 + 1])
def test_many_groups(limit):
    labels = np.append(np.random.default_rng(0).integers(limit, size=1000), [limit - 1, 0] * 2)
    distinct, order, starts = grouped(labels, limit)
    assert distinct.tolist() == sorted(set(labels.tolist()))
    for label, members in zip(distinct, np.split(order, starts[1:-1]), strict=True):
        assert members.tolist() == np.flatnonzero(labels == label).tolist()


@pytest.mark.parametrize("limit", [10, 2**28, 2**29, 2**60, 2**62])
def test_groups(limit):
    distinct, order, starts = grouped(np.array([limit - 1, 4, 0, limit - 1, 4]), limit)
    assert distinct.tolist() == [0, 4, limit - 1]
    assert (order.tolist(), starts.tolist()) == ([2, 1, 4, 0, 3], [0, 1, 3, 5])


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_the_first_extreme_of_a_large_array(name, axis):
    numbers = np.array([np.nan, np.inf, -np.inf, -0.0, *range(-40, 40)], "f4")
    data = np.random.default_rng(0).choice(numbers, (9, 50, 41))
    found = getattr(nd, name)(nd.array(data), axis=axis, keepdims=True)
    np.testing.assert_array_equal(found.asnumpy(), getattr(np, name)(data, axis, keepdims=True))
