"""Plans that run more than once: over the parts of a batch, and after a weight has changed."""

import numpy as np
import pytest
from compiler.ways import Function, as_array, assert_close, normal, reference, run

import mxnet as mx


def wide_layer(F, x, w):
    return F.relu(F.Convolution(x, w, kernel=(1, 1), num_filter=64, no_bias=True))


@pytest.mark.parametrize(
    ("finish", "calls"),
    [
        (lambda F, y: F.mean(y, axis=(2, 3)), 4),
        (lambda F, y: F.broadcast_sub(y, F.mean(y, axis=0, keepdims=True)), 1),
        (lambda F, y: F.softmax(F.mean(y, axis=(2, 3)), axis=0), 1),
        (lambda F, y: F.reverse(F.mean(y, axis=(2, 3)), axis=0), 1),
        (lambda F, y: F.slice(y, (0, 0, 0, 0), (4, 4, 1, 1)).transpose((1, 0, 2, 3)), 1),
    ],
)
def test_a_batch_runs_in_parts_only_if_samples_are_independent(finish, calls, plans):
    values = normal((4, 8, 120, 120), (64, 8, 1, 1))

    def function(F, x, w):
        return [finish(F, wide_layer(F, x, w))]

    (found,) = run(function, values, "hybridized")
    assert len(plans) == calls
    assert_close(found, reference(function, values)[0])


@pytest.mark.parametrize("way", ["hybridized", "hybridized channels-last"])
def test_layers_with_many_weights_get_the_whole_batch(monkeypatch, plans, way):
    def function(F, x, w, many):
        y = F.Pooling(wide_layer(F, x, w), kernel=(4, 4), stride=(4, 4))
        return [F.Convolution(y, many, kernel=(3, 3), num_filter=64, no_bias=True), y]

    monkeypatch.setattr("remx.backends.costs.resident_bytes", lambda: 1 << 17)
    values = normal((6, 8, 16, 16), (64, 8, 1, 1), (64, 64, 3, 3))
    found = run(function, values, way)
    assert [plan.bind(()).outputs[0][0][0] for plan in plans[-4:]] == [2, 2, 2, 6]
    for pair in zip(found, reference(function, values), strict=True):
        assert_close(*pair)


def test_parts_on_a_thread_each_give_the_bits_of_parts_in_turn(fresh_python):
    program = """
        import numpy as np
        from compiler.ways import Function, as_array, assert_close, normal, reference
        from remx.backends import costs, threads

        def function(F, x, w):
            for _ in range(2):
                x = F.relu(F.Convolution(x, w, kernel=(3, 3), num_filter=16, no_bias=True))
                x = F.sort(x, axis=1) + x  # a step for NumPy
            return [F.tanh(x)]

        costs.resident_bytes = lambda: 1 << 16
        values = normal((7, 16, 30, 30), (16, 16, 3, 3))
        values[1] /= 16
        x, w = map(as_array, values)
        block = Function(function, [x, w])
        found = [block(x)[0].asnumpy() for _ in range(3)]
        threads.set_limit(1)
        for each in found:
            np.testing.assert_array_equal(each, block(x)[0].asnumpy())
        assert_close(found[0], reference(function, values)[0])
    """
    fresh_python(program, OMP_NUM_THREADS="3")


@pytest.mark.parametrize("change", ["view", "in place", "export", "trainer"])
def test_steady_calls_notice_every_change_of_a_weight(change):
    x, w = map(as_array, normal((1, 8, 5, 5), (64, 8, 1, 1)))
    block = Function(wide_layer, [x, w])
    weight = block.weights[0].data()
    block(x), block(x)
    if change == "view":
        weight[3][:] = 2
    elif change == "in place":
        weight *= -1
    elif change == "export":
        alias = mx.nd.from_dlpack(weight.to_dlpack_for_write())
        block(x).wait_to_read()
        alias[:] = 0.5
        alias.wait_to_read()
    else:
        with mx.autograd.record():
            cost = block(x)
        cost.backward()
        mx.gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 1}).step(1)
    products = np.einsum("nchw,oc->nohw", x.asnumpy(), weight.asnumpy()[:, :, 0, 0])
    assert_close(block(x).asnumpy(), np.maximum(products, 0))
