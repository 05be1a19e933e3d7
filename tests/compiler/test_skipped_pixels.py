"""Convolutions do not compute pixels that a later stride would skip, or an average merge."""

import numpy as np
import pytest
from compiler.ways import Function, as_array, assert_close, check, normal, reference

from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.fused import product_of

WEIGHTS = (8, 8, 3, 3), (8, 8, 1, 1), (8, 8, 1, 1)


def convolve(F, x, *weights, side=1, stride=1):
    window = {"kernel": (side, side), "stride": (stride, stride), "pad": (side // 2,) * 2}
    return F.Convolution(x, *weights, num_filter=8, no_bias=len(weights) == 1, **window)


def block(F, x, square, point):
    return F.relu(convolve(F, F.relu(convolve(F, x, square, side=3)), point) + x)


def sides(plan):
    ops = [product_of(step.op) for step in plan.steps]
    return [op.windows.counts for op in ops if isinstance(op, Conv)]


@pytest.mark.parametrize(
    ("others", "made"),
    [
        (lambda F, y, w: [], (4, 3)),
        (
            lambda F, y, w: [
                convolve(F, F.broadcast_mul(y, F.slice(w.reshape(-1), 0, 6)), w, stride=2)
            ],
            (4, 3),
        ),
        (lambda F, y, w: [convolve(F, y, w, stride=3)], (7, 6)),
        (lambda F, y, w: [y], (7, 6)),
    ],
)
def test_a_stride_moves_up_only_if_all_readers_have_it(plans, others, made):
    def function(F, x, square, point, last):
        y = block(F, x, square, point)
        return [convolve(F, y, last, stride=2), *others(F, y, point)]

    check(function, normal((2, 8, 7, 6), *WEIGHTS), ["hybridized"], [False])
    assert sides(plans[-1])[:2] == [made, made]


def test_a_moved_stride_serves_odd_and_even_sizes():
    def function(F, x, square, point, last):
        return [convolve(F, block(F, x, square, point), last, stride=2)]

    net = Function(function, [None, *map(as_array, weights := normal(*WEIGHTS))])
    for size in (7, 6), (8, 9), (9, 8), (2, 1):
        (x,) = normal((1, 8, *size))
        assert_close(net(as_array(x))[0].asnumpy(), reference(function, [x, *weights])[0])


@pytest.mark.parametrize(
    ("pad", "weight", "made"), [(0, 1, (3, 3)), (1, 1, (7, 6)), (0, np.inf, (7, 6))]
)
def test_an_average_goes_ahead_of_a_pointwise_convolution(plans, pad, weight, made):
    def function(F, x, w, b):
        window = {"kernel": (2, 2), "stride": (2, 2), "pad": (pad, pad)}
        return [F.Pooling(convolve(F, F.relu(x), w, b), pool_type="avg", **window)]

    values = normal((2, 8, 7, 6), WEIGHTS[1], (8,))
    values[1][0, 0] = weight
    check(function, values, ["hybridized"], [False])
    assert sides(plans[-1]) == [made]
