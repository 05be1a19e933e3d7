import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import nd, optimizer
from remx.formats import pickles

LR, WD, RESCALE = 0.05, 0.1, 0.5


def by_hand(name, weight, gradients, momentum=0.0, clip_gradient=np.inf):
    first = second = 0
    for t, raw in enumerate(gradients, 1):
        if name == "adam":  # alone, it clips the decay too
            g = np.clip(raw * RESCALE + WD * weight, -clip_gradient, clip_gradient)
            first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g * g
            weight = weight - LR * first / (1 - 0.9**t) / np.sqrt(second / (1 - 0.999**t))
        else:
            g = np.clip(raw * RESCALE, -clip_gradient, clip_gradient) + WD * weight
            first = momentum * first + g
            weight = weight - LR * (g + momentum * first if name == "nag" else first)
    return weight


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-5), ("f4", 1e-5), ("f2", 1e-3)])
@pytest.mark.parametrize("clipping", [{}, {"clip_gradient": 0.3}])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sgd", {}),
        ("sgd", {"momentum": 0.9}),
        ("nag", {}),
        ("nag", {"momentum": 0.9}),
        ("adam", {}),
    ],
)
def test_updates(name, options, clipping, dtype, tolerance):
    start, *gradients = np.random.RandomState(0).randn(5, 3, 4).astype(dtype).astype("f8")
    common = {"learning_rate": LR, "wd": WD, "rescale_grad": RESCALE, "multi_precision": True}
    update = optimizer.get_updater(optimizer.create(name, **common, **options, **clipping))
    weight = nd.array(start, dtype=dtype)
    for gradient in gradients:
        update(0, nd.array(gradient, dtype=dtype), weight)
    assert weight.dtype == np.dtype(dtype)
    expected = by_hand(name, start, gradients, **options, **clipping)
    assert_allclose(weight.asnumpy(), expected, rtol=tolerance, atol=tolerance)


def test_multi_precision_accumulates_small_updates():
    update = optimizer.get_updater(optimizer.SGD(learning_rate=1e-4, multi_precision=True))
    weight = nd.ones(1, dtype="float16")
    for _ in range(50):
        update(0, nd.ones(1, dtype="float16"), weight)
    assert weight.asscalar() == np.float16(0.995)


def test_multipliers_come_from_names_symbols_and_calls():
    weight = mx.sym.var("fc_weight", lr_mult=2, wd_mult=3)
    net = mx.sym.FullyConnected(mx.sym.var("x"), weight, num_hidden=1, name="fc")
    sgd = optimizer.SGD(
        learning_rate=1, wd=1, sym=net, param_idx2name={0: "fc_weight", 1: "fc_bias"}
    )
    assert (sgd._get_lrs([0, 1]), sgd._get_wds([0, 1])) == ([2, 1], [3, 0])
    sgd.set_lr_mult({"fc_bias": 5, 0: 7})
    assert sgd._get_lrs([0, 1]) == [7, 5]


def test_a_scheduler_decides_the_rate():
    sgd = optimizer.SGD(lr_scheduler=mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=1))
    weight = nd.zeros(1)
    for _ in range(3):
        sgd.update([0], [weight], [nd.ones(1)], [None])
    assert (weight.asscalar(), sgd.learning_rate) == (-1.75, 0.25)
    with pytest.raises(UserWarning):
        sgd.set_learning_rate(1)


@optimizer.register
class Tally(optimizer.Optimizer):
    def create_state(self, index, weight):
        return nd.zeros(1)

    def update(self, index, weight, grad, state):
        state += grad
        weight[:] = state


def test_a_users_optimizer_is_saved_and_restored():
    first, second = (optimizer.get_updater(optimizer.create(name)) for name in ("Tally", "sgd"))
    weight = nd.zeros(1)
    first("w", nd.ones(1), weight)
    second.set_states(first.get_states(dump_optimizer=True))
    second("w", nd.ones(1), weight)
    assert weight.asscalar() == 2


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (pickle.dumps({0: Fraction(1, 2)}), "fractions.Fraction, which is not allowed"),
        (pickle.dumps({0: np.dtype(object)}), "only numbers"),
        (pickle.dumps({0: None})[:-3], "not a valid pickle"),
        (pickle.dumps([1]), "does not hold optimizer states"),
    ],
)
def test_other_pickles_are_refused(data, problem):
    with pytest.raises(mx.MXNetError, match=problem):
        optimizer.get_updater(optimizer.SGD()).set_states(data)


@pytest.mark.parametrize("protocol", range(5))
def test_plain_data_loads_in_every_protocol(protocol):
    value = [np.float32(0.5), np.int64(3), bytearray(b"\xff\0"), {1}]
    assert pickles.loads(pickle.dumps(value, protocol), {}) == value
    assert pickles.loads(pickles.dumps(np.arange(3)), {}).tolist() == [0, 1, 2]
