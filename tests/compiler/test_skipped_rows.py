"""Products do not compute rows that a later slice would drop."""

import pytest
from compiler.ways import Function, as_array, assert_close, check, normal, reference

from remx.ops.primitives.fused import product_of
from remx.ops.primitives.matmul import MatMul

WEIGHTS = (8, 8), (8,)


def layer(F, x, w, b):
    def dense(x):
        return F.FullyConnected(x, w, b, num_hidden=8, flatten=False)

    def heads(x):
        return dense(x).reshape((0, 0, 2, 4)).transpose((0, 2, 1, 3))

    scores = F.softmax(F.batch_dot(heads(x), heads(-x), transpose_b=True))
    mixed = F.batch_dot(scores, heads(F.relu(x))).transpose((0, 2, 1, 3)).reshape((0, 0, -1))
    return dense(F.LayerNorm(dense(mixed) + x, b, b))


def last_rows(plan):
    products = [step for step in plan.steps if isinstance(product_of(step.op), MatMul)]
    return products[-1].outputs[0].type.size // 8


@pytest.mark.parametrize(
    ("readers", "rows"),
    [
        (lambda F, y: [F.slice_axis(y, 1, 0, 1)], 3),
        (lambda F, y: [F.slice_axis(y, 1, 2, 4), F.slice_axis(F.tanh(y), 1, 2, 4)], 6),
        (lambda F, y: [F.slice_axis(y, 1, 0, 1), F.slice_axis(y, 1, 1, 2)], 15),
        (lambda F, y: [F.slice_axis(F.softmax(y, axis=1), 1, 0, 1)], 15),
        (lambda F, y: [F.slice_axis(y, 1, 0, 1), y], 15),
        (lambda F, y: [F.slice_axis(y, 2, 0, 1)], 15),
    ],
)
def test_a_slice_moves_up_only_if_all_readers_have_it(plans, readers, rows):
    def function(F, *inputs):
        return readers(F, layer(F, *inputs))

    check(function, normal((3, 5, 8), *WEIGHTS), ["hybridized"], [False])
    assert last_rows(plans[-1]) == rows


def test_a_moved_slice_follows_the_last_token():
    def function(F, *inputs):
        return [F.slice_axis(layer(F, *inputs), 1, -1, None)]

    net = Function(function, [None, *map(as_array, weights := normal(*WEIGHTS))])
    for size in (2, 6), (3, 7), (4, 5), (2, 1), (1, 4):
        (x,) = normal((*size, 8))
        assert_close(net(as_array(x))[0].asnumpy(), reference(function, [x, *weights])[0])
