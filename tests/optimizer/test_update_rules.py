"""Each optimizer against its published rule, written out in float64."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd, optimizer

LR, WD = 0.05, 0.1


def signum(w, g, s, t, momentum=0.9, wd_lh=0):
    if not momentum:
        return w - LR * (np.sign(g) + WD * w)
    s["m"] = momentum * s["m"] + (1 - momentum) * (g + WD * w)
    return w - LR * (np.sign(s["m"]) + wd_lh * w)


def moments(s, g, beta1=0.9):
    s["m"], s["v"] = beta1 * s["m"] + (1 - beta1) * g, 0.999 * s["v"] + 0.001 * g**2
    return s["m"], s["v"]


def ftml(w, g, s, t):
    g = g + WD * w
    d = (1 - 0.6**t) / LR * (np.sqrt(moments(s, g)[1] / (1 - 0.999**t)) + 1e-8)
    s["z"], s["d"] = 0.6 * s["z"] + 0.4 * g - (d - 0.6 * s["d"]) * w, d
    return -s["z"] / d


def lars(w, g, s, t, momentum, eta):
    s["m"] = momentum * s["m"] + LR * eta * norm(w) / (norm(g) + WD * norm(w)) * (g + WD * w)
    return w - s["m"]


def lbsgd(w, g, s, t, batch_scale, updates_per_epoch):
    s["sum"] = s["sum"] + g
    if t % batch_scale:
        return w
    return w - LR * (1 + t / (5 * updates_per_epoch)) * (s.pop("sum") / batch_scale + WD * w)


def lamb(w, g, s, t, upper_bound=np.inf):
    m, v = moments(s, g)
    r = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-6) + WD * w
    return w - LR * min(norm(w), upper_bound) * r / norm(r)


def dcasgd(w, g, s, t, momentum=0):
    s["m"] = momentum * s["m"] + g + WD * w + 0.04 * g**2 * (w - s.get("w", w))
    s["w"] = w
    return w - LR * s["m"]


def adagrad(w, g, s, t):
    s["h"] += g**2
    return w - LR * (g / np.sqrt(s["h"] + 1e-7) + WD * w)


def rmsprop(w, g, s, t, centered=False, clip_weights=np.inf):
    g = g + WD * w
    s["n"], s["g"] = 0.9 * s["n"] + 0.1 * g**2, centered * (0.9 * s["g"] + 0.1 * g)
    s["d"] = centered * 0.9 * s["d"] + g / np.sqrt(s["n"] - s["g"] ** 2 + 1e-8)
    return np.clip(w - LR * s["d"], -clip_weights, clip_weights)


def adadelta(w, g, s, t):
    s["g"] = 0.9 * s["g"] + 0.1 * g**2
    d = np.sqrt(s["d"] + 1e-5) / np.sqrt(s["g"] + 1e-5) * g
    s["d"] = 0.9 * s["d"] + 0.1 * d**2
    return (1 - WD) * w - d


def ftrl(w, g, s, t, lamda1):
    s["z"] += g - (np.sqrt(s["n"] + g**2) - np.sqrt(s["n"])) / LR * w
    s["n"] += g**2
    shrunk = np.sign(s["z"]) * np.maximum(abs(s["z"]) - lamda1, 0)
    return -shrunk / ((1 + np.sqrt(s["n"])) / LR + WD)


def adamax(w, g, s, t):
    g = g + WD * w
    s["u"] = np.maximum(0.999 * s["u"], abs(g))
    return w - LR / (1 - 0.9**t) * moments(s, g)[0] / s["u"]


def nadam(w, g, s, t):
    g = g + WD * w
    m, v = moments(s, g)
    mu = 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, t + 2)))
    ahead = mu[-1] * m / (1 - mu.prod()) + (1 - mu[-2]) * g / (1 - mu[:-1].prod())
    return w - LR * ahead / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


CASES = [
    *[
        (rule, {})
        for rule in (signum, ftml, lamb, dcasgd, adagrad, rmsprop, adadelta, adamax, nadam)
    ],
    (signum, {"momentum": 0}),
    (signum, {"wd_lh": 0.2}),
    (lars, {"momentum": 0.9, "eta": 0.5}),
    (lbsgd, {"batch_scale": 2, "updates_per_epoch": 2}),
    (lamb, {"upper_bound": 0.5}),
    (dcasgd, {"momentum": 0.9}),
    (rmsprop, {"centered": True, "clip_weights": 1}),
    (ftrl, {"lamda1": 3}),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-4), ("f2", 2e-3)])
@pytest.mark.parametrize(("rule", "options"), CASES)
def test_two_weights_follow_the_rule_across_a_reload(rule, options, dtype, tolerance):
    rng = np.random.default_rng(0)
    common = {"learning_rate": LR, "wd": WD, "rescale_grad": 0.5, "multi_precision": dtype == "f2"}
    updater = optimizer.get_updater(optimizer.create(rule.__name__, **common, **options))
    expected = [rng.standard_normal(shape).astype(dtype).astype(float) for shape in ((5, 7), 3)]
    weights, states = [nd.array(w, dtype=dtype) for w in expected], [defaultdict(int) for _ in "ab"]
    for t in range(1, 6):
        grads = [rng.standard_normal(w.shape).astype(dtype) for w in expected]
        updater([0, 1], [nd.array(g, dtype=dtype) for g in grads], weights)
        steps = zip(expected, grads, states)
        expected = [rule(w, g.astype(float) / 2, s, t, **options) for w, g, s in steps]
        if t == 3:
            saved, updater = updater.get_states(True), optimizer.get_updater(optimizer.SGD())
            updater.set_states(saved)
    for weight, wanted in zip(weights, expected):
        assert_allclose(weight.asnumpy(), wanted, atol=tolerance)


def stepped(made, grad, weight=(3, 4), times=1):
    updater, weight = optimizer.get_updater(made), nd.array(weight)
    for _ in range(times):
        updater(0, grad if isinstance(grad, nd.NDArray) else nd.array(grad), weight)
    return weight.asnumpy()


@pytest.mark.parametrize("name", sorted({rule.__name__ for rule, _ in CASES} - {"lars"}))
def test_clipping_equals_a_smaller_gradient(name):
    clipped = stepped(optimizer.create(name, clip_gradient=0.5), [9, -0.25], times=2)
    assert_allclose(clipped, stepped(optimizer.create(name), [0.5, -0.25], times=2), rtol=1e-6)


def test_zeros_make_no_nan():
    assert_array_equal(stepped(optimizer.Adamax(), [0, 0]), [3, 4])
    for name in ("ftml", "ftrl"):
        assert_array_equal(stepped(optimizer.create(name, learning_rate=0), [1, 1]), [3, 4])


def test_lars_spares_biases_and_corrects_every_velocity():
    names, halving = {0: "a_bias", 1: "b_gamma"}, mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=1)
    made = optimizer.LARS(momentum=0.5, wd=1, param_idx2name=names, lr_scheduler=halving)
    updater, weights = optimizer.get_updater(made), [nd.ones(1), nd.ones(1)]
    for _ in range(2):
        updater([0, 1], [nd.ones(1)] * 2, weights)
    assert [w.asscalar() for w in weights] == [1 - 1 - 0.5 * (0.5 + 1)] * 2


def test_lbsgd_copies_the_gradients_that_wait():
    made = optimizer.LBSGD(learning_rate=1, batch_scale=2, warmup_epochs=0)
    updater, weight, grad = optimizer.get_updater(made), nd.zeros(1), nd.zeros(1)
    for value in (1, 10):
        grad[:] = value
        updater(0, grad, weight)
    assert weight.asscalar() == -11
    with pytest.warns(UserWarning, match="warmup_strategy"):
        optimizer.LBSGD(warmup_strategy="cubic")


def test_langevin_noise_has_the_rate_as_its_variance():
    mx.random.seed(0)
    moved = stepped(optimizer.SGLD(learning_rate=0.25), np.full(20000, 8), np.zeros(20000))
    assert_allclose([moved.mean(), moved.var()], [-1, 0.25], atol=0.02)


def test_the_test_optimizer_adds():
    assert_array_equal(stepped(optimizer.Test(rescale_grad=2), [1, -1]), [5, 2])


def test_group_adagrad_shares_a_rate_along_each_row():
    grad = np.array([[3.0, 4], [0, 0], [1, 1]])
    expected = -grad / np.sqrt((grad**2).mean(1, keepdims=True) + 1e-5)
    for stype in ("default", "row_sparse"):
        made = optimizer.contrib.GroupAdaGrad(learning_rate=1)
        assert_allclose(stepped(made, nd.array(grad).tostype(stype), grad * 0), expected, rtol=1e-6)
    with pytest.raises(AssertionError, match="weight decay"):
        stepped(optimizer.contrib.GroupAdaGrad(wd=1), grad, grad)


@pytest.mark.parametrize("name", ["sgd", "adam"])
@pytest.mark.parametrize("lazy", [True, False])
def test_only_lazy_updates_spare_rows_without_a_gradient(name, lazy):
    made = optimizer.create(name, wd=0.5, lazy_update=lazy)
    moved = stepped(made, nd.array([[1], [0]]).tostype("row_sparse"), [[1], [1]])
    assert (moved == 1).ravel().tolist() == [False, lazy]


@pytest.mark.parametrize("scale", [0, np.nan, np.inf, 2])
def test_adamw_skips_a_step_that_overflowed(scale):
    weight, grad, mean, var = (nd.array([x]) for x in (3, 1, 1, 1))
    nd.contrib.adamw_update(weight, grad, mean, var, scale, lr=0.1, eta=0.5, wd=0.1, out=weight)
    moved = [3 - 0.5 * (0.11 / 1.003**0.5 + 0.3), 1, 1.1, 1.003]
    found = [x.asscalar() for x in (weight, grad, mean, var)]
    assert_allclose(found, moved if scale == 2 else [3, 1, 1, 1], rtol=1e-5)


def test_grouped_sgd_gives_each_weight_its_own_rate():
    for preloaded in (False, True):
        arrays = [nd.full(size, value) for size in (2, 3) for value in (1, 2, 4)]
        lrs, wds, common = (0.5, 0.25), (0, 2), {"momentum": 0.5, "num_weights": 2}
        if preloaded:
            loaded = map(nd.array, (lrs, wds))
            nd.preloaded_multi_sgd_mom_update(*arrays, *loaded, out=arrays[::3], **common)
        else:
            nd.multi_sgd_mom_update(*arrays, lrs=lrs, wds=wds, out=arrays[::3], **common)
        assert [x[0].asscalar() for x in arrays] == [2, 2, 1, 2, 2, 1]
    with pytest.raises(mx.MXNetError, match="lrs needs"):
        nd.multi_sgd_update(*arrays[:2], lrs=lrs, wds=wds, num_weights=1)


def test_lamb_operators_follow_the_rule():
    w, g = np.array([3.0, 4]), np.array([1.0, -2])
    expected = lamb(w, g, defaultdict(int), 1)
    half = [nd.array(x, dtype="float16") for x in (w, g)]
    mean, var, master = nd.zeros(2), nd.zeros(2), nd.array(w)
    r = nd.mp_lamb_update_phase1(*half, mean, var, master, t=1, wd=WD)
    nd.mp_lamb_update_phase2(half[0], r, master.norm(), r.norm(), master, lr=LR)
    assert_allclose(master.asnumpy(), expected, rtol=1e-5)
    lists = [[nd.array(x)] for x in (w, g, [0, 0], [0, 0])]
    assert_allclose(nd.contrib.multi_lamb_update(*lists, [1], [LR], [WD]).asnumpy(), expected, 1e-5)


def test_the_parts_of_lars():
    arrays = [nd.array([3, 4]), nd.zeros(3)]
    squares = nd.multi_sum_sq(*arrays, num_arrays=2)
    rates = nd.multi_lars(nd.ones(2), squares, nd.full(2, 4), nd.ones(2), eta=2, eps=1)
    assert rates.asnumpy().tolist() == [2 * 5 / (2 + 5 + 1), 1]
    nd.reset_arrays(*arrays, num_arrays=2)
    assert not arrays[0].asnumpy().any()
