"""A write under `record` passes its gradient on to all that share the memory, or is refused."""

import random

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from remx.runtime.autograd.tape import logged_storages


def reshaped(array, shape):
    return getattr(array, "reshape_view", array.reshape)(shape)


# Each makes a view alike in NumPy, and leaves at least two elements.
VIEWS = [
    lambda a: a,
    lambda a: a[1],
    lambda a: a[1:3],
    lambda a: a[2][1:],
    lambda a: reshaped(a, (12,)),
    lambda a: reshaped(reshaped(a, (12,))[3:7], (2, 2)),
    lambda a: a[None],
]


def variable(values, make=nd.array):
    array = make(values, dtype="float64")
    array.attach_grad()
    return array


def drawn_program(seed, xp, x, detach):
    """Writes to a buffer through old and new views, and reads it. The result is linear in `x`."""
    draw = random.Random(seed)
    buffer = xp.ones((3, 4), dtype="float64")
    views, total = [view(buffer) for view in VIEWS], x.sum()

    def some_view():
        return draw.choice(views) if draw.random() < 0.5 else draw.choice(VIEWS)(buffer)

    def some_value(shape):
        if draw.random() < 0.25:
            return xp.ones(shape, dtype="float64")
        return x[: np.prod(shape)].reshape(shape) * draw.randint(2, 9)

    for _ in range(6):
        kind, target = draw.randrange(5), some_view()
        if kind == 0:
            target[:] = some_value(target.shape)
        elif kind == 1:
            target[:1] = some_value((1,)) + some_view().sum()
        elif kind == 2:
            buffer[draw.randrange(3)] += some_value((4,))
        elif kind == 3:
            xp.negative(some_value((2, 4)), out=buffer[1:])
            buffer[0] = 2
        else:
            detach(buffer)[draw.randrange(3)][1:] = 7
        seen = some_view()
        weights = xp.arange(seen.size, dtype="float64").reshape(seen.shape)
        total = total + (seen * weights).sum()
    return total


@pytest.mark.parametrize("xp", [nd, mx.np], ids=["nd", "np"])
def test_gradients_follow_writes_through_any_view(xp):
    for seed in range(40):
        at_zero = drawn_program(seed, np, np.zeros(12), lambda a: a)
        want = [drawn_program(seed, np, unit, lambda a: a) - at_zero for unit in np.eye(12)]
        x = variable(np.zeros(12), xp.array)
        with autograd.record():
            total = drawn_program(seed, xp, x, lambda a: a.detach())
        total.backward()
        assert total.asnumpy() == at_zero
        np.testing.assert_array_equal(x.grad.asnumpy(), want, f"seed {seed}")


class Square(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return x * x


@pytest.mark.parametrize(
    "write",
    [
        lambda out, y: y.copyto(out[1]),
        lambda out, y: out[1].__iadd__(y),
        lambda out, y: out.as_np_ndarray().__setitem__(1, y),
        lambda out, y: out.detach().__setitem__(1, y),
        lambda out, y: nd.CachedOp(mx.sym.var("y") * 1)(y, out=out[1]),
    ],
)
def test_a_written_buffer_can_be_differentiated_twice(write):
    x, square = variable([1, 2, 3]), Square()
    square.hybridize()
    with autograd.record():
        out = nd.zeros((2, 3), dtype="float64")
        write(out, x * 2)
        (first,) = autograd.grad(square(out), [x], create_graph=True)
    first.backward()
    assert first.asnumpy().tolist() == [8, 16, 24]
    assert x.grad.asnumpy().tolist() == [8, 8, 8]


def overwritten(write):
    def program(out, x):
        out[:] = x
        write(nd.ones(out.shape, dtype="float64"), out)

    return program


WITHOUT_EFFECT = {
    "empty slice": lambda out, x: out.__setitem__(slice(1, None), x[1:] * 2),
    "empty view": lambda out, x: out[1:].__setitem__(slice(None), x[1:] * 2),
    "broadcast to nothing": lambda out, x: out[1:].__setitem__(slice(None), x[0]),
    "empty out": lambda out, x: nd.negative(x[1:], out=out[1:]),
    "empty copy": lambda out, x: x[1:].copyto(out[:0]),
    "assigned over": overwritten(lambda ones, out: out.__setitem__(slice(None), ones)),
    "copied over": overwritten(lambda ones, out: ones.copyto(out)),
    "through a view": overwritten(lambda ones, out: ones.copyto(out[0:1])),
    "through a detached array": overwritten(lambda ones, out: ones.copyto(out.detach())),
    "by a variable": overwritten(lambda ones, out: nd.negative(variable(ones), out=out)),
}


@pytest.mark.parametrize("through_older_view", [False, True])
@pytest.mark.parametrize("write", WITHOUT_EFFECT.values(), ids=WITHOUT_EFFECT)
def test_a_write_without_effect_gives_a_gradient_of_zero(write, through_older_view):
    x, out = variable([[1, 2]]), nd.zeros((1, 2), dtype="float64")
    x.grad[:] = 7
    with mx.np_shape(), autograd.record():
        result = out[0] if through_older_view else out
        write(out, x)
    result.backward()
    assert x.grad.asnumpy().tolist() == [[0, 0]]


def through_a_flat_view(out, y):
    out[0] = y
    reshaped(out, (out.size,))[out.shape[1] :] = 5


def beside_a_stopped_use(out, y):
    out[0] = y
    seen = nd.stop_gradient(out.as_nd_ndarray())
    out[1] = seen[0]


# Each leaves nothing of a buffer of two rows, and y in its first row.
COVERINGS = {
    "slice": lambda out, y: out.__setitem__(slice(None), y),
    "rows": lambda out, y: [out.__setitem__(i, y) for i in (0, 1)],
    "columns": lambda out, y: [out.__setitem__((slice(None), i), y[i]) for i in (0, 1)],
    "indices": lambda out, y: out.__setitem__([1, 0], y),
    "copyto": lambda out, y: [y.copyto(out[i]) for i in (0, 1)],
    "flat view": through_a_flat_view,
    "stopped use": beside_a_stopped_use,
}


@pytest.mark.parametrize("xp", [nd, mx.np], ids=["nd", "np"])
@pytest.mark.parametrize("cover", COVERINGS.values(), ids=COVERINGS)
def test_an_overwritten_value_is_cut_off(xp, cover):
    x, y = variable([0, 0], xp.array), variable([1, 1], xp.array)
    x.grad[:] = 7
    with autograd.record():
        out = xp.zeros((2, 2), dtype="float64")
        out[:] = xp.sqrt(x)
        cover(out, y * 2)
        total = (out * xp.array([[1], [0]], dtype="float64")).sum()
    del out
    total.backward()
    assert (x.grad.asnumpy().tolist(), y.grad.asnumpy().tolist()) == ([0, 0], [2, 2])


@pytest.mark.parametrize("width", [2, 10_000])
@pytest.mark.parametrize(
    "rest",
    [
        lambda out: out.__setitem__(0, 0) or out,
        lambda out: reshaped(out, (out.size,)).__setitem__(slice(out.shape[1]), 0) or out,
        lambda out: out[1],
        lambda out: out.copy()[[1]],
    ],
)
def test_each_value_in_a_buffer_is_cut_off_by_itself(rest, width):
    x, y = variable(np.zeros(width)), variable(np.full(width, 4))
    with autograd.record():
        out = nd.zeros((2, width), dtype="float64")
        out[0], out[1] = x.sqrt(), y.sqrt()
        result = rest(out)
    result.backward()
    assert (set(x.grad.asnumpy()), set(y.grad.asnumpy())) == ({0}, {0.25})


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_value_of_which_nothing_is_read_is_cut_off(hybridized):
    net = gluon.nn.HybridLambda(lambda F, x: F.slice_axis(x.sqrt(), 0, 1, None).sum() + x.sum())
    net.hybridize(hybridized)
    for values, want in [([1, 4], [1, 1.25]), ([1, 4, 1], [1, 1.25, 1.5]), ([0], [1])]:
        x = variable(values)
        with mx.np_shape(), autograd.record():
            total = net(x)
        total.backward()
        assert x.grad.asnumpy().tolist() == want


def test_the_next_order_clears_a_leaf_that_was_cut_off():
    x, w = variable([0]), variable([0])
    w.grad[:] = 7
    with mx.np_shape(), autograd.record():
        (first,) = autograd.grad((x * w).sqrt()[1:], [x], create_graph=True)
    first.backward()
    assert (first.asscalar(), w.grad.asscalar()) == (0, 0)


def test_a_write_to_an_empty_array_is_recorded():
    x, w = variable(np.ones((0, 2)), mx.np.array), variable([1], mx.np.array)
    w.grad[:] = 7
    with autograd.record():
        out = mx.np.zeros((0, 2), dtype="float64")
        out[:] = x * w
    out.backward()
    assert w.grad.asnumpy().tolist() == [0]


def test_a_constant_written_after_a_retained_pass_stops_the_gradient():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y = x * 2
        y[0].detach()[[1]] = 0
    y.backward(retain_graph=True)
    with autograd.record():
        y[1] = 0
    y.backward()
    assert x.grad.asnumpy().tolist() == [[2, 0], [0, 0]]


def test_detached_arrays_stay_constant():
    x, out = variable([1, 2]), nd.zeros((2, 2), dtype="float64")
    with autograd.record():
        before = out.detach()
        out[0][:] = x
        with autograd.pause():
            paused = out[0]
        total = before[0] + out.detach()[0] + paused + x
    total.backward()
    assert x.grad.asnumpy().tolist() == [1, 1]


def test_a_write_to_a_result_through_an_unrecorded_view_is_refused():
    x = variable([1, 2])
    with autograd.record():
        y = x * 2
        with autograd.pause():
            paused = y[:1]
        for view, value in [(y.detach(), 0), (y.detach()[1:], 0), (paused, 0), (x.detach(), y)]:
            with pytest.raises(mx.MXNetError, match="shares its memory"):
                view[:] = value
    assert (x.asnumpy().tolist(), y.asnumpy().tolist()) == ([1, 2], [2, 4])


def test_a_constant_written_through_a_passing_view_stops_the_gradient():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y = x * 2
        y[0].detach()[[1]] = 0
    y.backward()
    assert x.grad.asnumpy().tolist() == [[2, 0], [2, 2]]


def test_a_view_that_is_older_than_its_variable_passes_the_gradient_on():
    x, w = variable([1]), nd.ones((2, 2))
    row = w[0]
    w.attach_grad()
    with autograd.record():
        row[1:] = x * 5
        total = w.sum()
    total.backward()
    assert (x.grad.asscalar(), w.grad.asnumpy().tolist()) == (5, [[1, 0], [1, 1]])


def test_writes_that_lose_nothing_are_allowed():
    x = variable([1, 2])
    with autograd.record():
        x.detach()[0] = 3
        hidden = x * x
        total, hidden = hidden.sum(), hidden.detach()
        hidden[1] = 0
        total = total + (hidden * x).sum()
    total.backward()
    assert x.grad.asnumpy().tolist() == [6 + 9, 4]


def test_state_from_a_finished_pass_is_a_constant():
    w, state = variable([2]), nd.ones((2, 1), dtype="float64")
    for step in range(3):
        with autograd.record():
            hidden = state[0] * w
            state[0][:] = hidden * 1
            state[1][:] = hidden + 1
            loss = hidden * 3
        loss.backward()
        assert w.grad.asscalar() == 3 * 2**step
    assert all(reference() is not state.tensor.storage for reference in logged_storages)
