import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd
from mxnet.gluon import ParameterDict, Trainer

TWO = [mx.cpu(0), mx.cpu(1)]


def ones(ctx=None, size=2):
    params = ParameterDict()
    params.get("z", shape=(size,)), params.get("a", shape=(size,))
    params.initialize("ones", ctx)
    return params


def backward(*params):
    """The gradient is the weight, and twice that on the second context."""
    with autograd.record():
        costs = [(i + 1) * w * w / 2 for p in params for i, w in enumerate(p.list_data())]
    autograd.backward(costs)


def values(param):
    return [float(x.asnumpy()[0]) for x in param.list_data()]


def train(params, trainer, steps):
    for _ in range(steps):
        backward(*params.values())
        params["z"].grad()[:] += 3
        trainer.step(1)


def test_step_scales_by_batch_size_and_multipliers():
    params = ones()
    params["a"].lr_mult, params["z"].wd_mult = 0.5, 0
    trainer = Trainer(params, "sgd", {"learning_rate": 1, "wd": 0.1, "rescale_grad": 2})
    trainer.set_learning_rate(0.2)
    backward(*params.values())
    trainer.step(8)
    assert_allclose(values(params["z"]) + values(params["a"]), [0.95, 0.965], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.7, 0.7]),
        ({"kvstore": "local", "update_on_kvstore": False}, [0.7, 0.7]),
        ({"kvstore": None}, [0.9, 0.8]),
    ],
)
def test_several_contexts(options, expected):
    params = ones(TWO)
    trainer = Trainer(params, "sgd", {"learning_rate": 0.1, "momentum": 0.9}, **options)
    backward(*params.values())
    trainer.step(1)
    assert_allclose(values(params["a"]), expected, rtol=1e-6)
    assert trainer.optimizer.num_update == 1


def test_a_step_in_two_halves():
    params = ones(TWO)
    with pytest.raises(AssertionError, match="update_on_kvstore=False"):
        Trainer(params, "sgd").allreduce_grads()
    trainer = Trainer(params, "sgd", {"learning_rate": 1}, update_on_kvstore=False)
    backward(*params.values())
    trainer.allreduce_grads()
    assert [g.asnumpy()[0] for g in params["a"].list_grad()] == [3, 3]
    trainer.update(6)
    assert values(params["a"]) == [0.5, 0.5]


@pytest.mark.parametrize("ctx", [None, TWO])
def test_a_stale_gradient_stops_the_whole_step(ctx):
    params = ones(ctx)
    trainer = Trainer(params, "sgd")
    train(params, trainer, 1)
    before = values(params["a"]), values(params["z"])
    backward(params["a"])
    with pytest.raises(UserWarning, match="'z'"):
        trainer.step(1)
    assert (values(params["a"]), values(params["z"])) == before
    trainer.step(1, ignore_stale_grad=True)
    assert values(params["a"]) != before[0] and values(params["z"]) == before[1]


def test_an_idle_context_adds_no_old_gradient():
    params = ones(TWO)
    trainer = Trainer([params["a"]], "sgd", {"learning_rate": 0.25}, update_on_kvstore=False)
    params["a"].grad(mx.cpu(1))[:] = 100
    with autograd.record():
        cost = params["a"].data() * 2
    cost.backward()
    trainer.step(1, ignore_stale_grad=True)
    assert values(params["a"]) == [0.5, 0.5]


@pytest.mark.parametrize("options", [{"kvstore": "dist_async"}, {"compression_params": {"t": 1}}])
def test_options_for_parameter_servers_are_refused(options):
    with pytest.raises(mx.MXNetError, match="remx has no"):
        Trainer(ones(), "sgd", **options)


@pytest.mark.parametrize("ctx", [None, [mx.cpu(1), mx.cpu(0)]])
@pytest.mark.parametrize("once", [True, False])
def test_training_resumes_exactly(tmp_path, ctx, once):
    params, resumed = ones(ctx), ones(ctx)
    schedule = mx.lr_scheduler.FactorScheduler(1, np.float64(0.5))
    trainer = Trainer(params, "adam", {"lr_scheduler": schedule}, update_on_kvstore=once)
    train(params, trainer, 2)
    trainer.save_states(tmp_path / "s"), params.save(tmp_path / "p")
    successor = Trainer(resumed, "sgd", update_on_kvstore=once)
    successor.load_states(tmp_path / "s"), resumed.load(tmp_path / "p")
    train(params, trainer, 2), train(resumed, successor, 2)
    assert [values(p) for p in resumed.values()] == [values(p) for p in params.values()]
    assert b"numpy" not in (tmp_path / "s").read_bytes()
    assert b"mxnet.optimizer.optimizer" in (tmp_path / "s").read_bytes()


def test_old_files_number_parameters_in_order_of_creation(tmp_path, monkeypatch):
    optimizer = mx.optimizer.SGD(momentum=0.9)
    optimizer._index_update_count[0] = 5
    old = {name: value for name, value in vars(optimizer).items() if name != "allow_np_array"}
    with monkeypatch.context() as patch:
        patch.setattr(mx.optimizer.SGD, "__getstate__", lambda _: old)
        (tmp_path / "s").write_bytes(pickle.dumps(({0: mx.nd.array([7, 7])}, optimizer), 3))
    trainer = Trainer(ones(), "sgd")
    trainer.load_states(tmp_path / "s")
    z = trainer._param2idx["z"]
    assert z == 1 and trainer.optimizer._index_update_count == {z: 5}
    assert_array_equal(trainer._updaters[0].states[z].asnumpy(), [7, 7])


def test_states_that_do_not_fit_are_refused(tmp_path):
    params = ones()
    trainer = Trainer(params, "adam")
    train(params, trainer, 1)
    trainer.save_states(tmp_path / "s")
    for other, problem in ((ones(size=3), "in the place of 'a'"), ([params["a"]], "state for 1")):
        victim = Trainer(other, "sgd")
        with pytest.raises(mx.MXNetError, match=problem):
            victim.load_states(tmp_path / "s")
        assert isinstance(victim.optimizer, mx.optimizer.SGD)
