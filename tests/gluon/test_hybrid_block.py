import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import HybridBlock, Parameter, SymbolBlock, nn

X = np.random.RandomState(0).randn(4, 3).astype("f4")


def network(hybrid=True):
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(5), nn.BatchNorm(), nn.Dense(2))
    net.initialize(mx.init.Normal(1))
    net.hybridize(hybrid)
    return net


def by_hand(net, x=X):
    w, b, gamma, beta, mean, var, w2, b2 = (
        p.data().asnumpy() for p in net.collect_params().values()
    )
    return ((x @ w.T + b - mean) / np.sqrt(var + 1e-5) * gamma + beta) @ w2.T + b2


def check(result, expected):
    assert_allclose(result.asnumpy(), expected, rtol=1e-4, atol=1e-4)


class Nested(HybridBlock):
    def hybrid_forward(self, F, x, pair, extra=None):
        total = x + pair[0] if extra is None else x + pair[0] + extra
        return total, [F.split(pair[1], num_outputs=2, axis=0), None]


def test_training_gives_the_same_gradients_and_statistics():
    eager = network(False)
    eager(nd.array(X))
    hybrid = copy.deepcopy(eager)
    hybrid.hybridize(static_alloc=True, static_shape=True)
    for net in (eager, hybrid):
        with autograd.record():
            cost = (net(nd.array(X)) ** 2).sum()
        cost.backward()
        check(net(nd.array(X)), by_hand(net))
    assert hybrid[1].running_mean.data().asnumpy().any()
    check(hybrid[1].running_var.data(), eager[1].running_var.data().asnumpy())
    check(hybrid[2].weight.grad(), eager[2].weight.grad().asnumpy())


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net[0].weight.set_data(nd.ones((5, 3))),
        lambda net: net.initialize(mx.init.Normal(2), force_reinit=True),
        lambda net: (net.collect_params().reset_ctx(mx.cpu()), net[2].bias.set_data(nd.ones(2))),
        lambda net: setattr(net[2].bias, "_data", [nd.ones(2)]),
    ],
)
def test_a_compiled_block_sees_changed_parameters(change):
    net = network()
    before = net(nd.array(X)).asnumpy()
    change(net)
    assert not np.allclose(by_hand(net), before)
    check(net(nd.array(X)), by_hand(net))


def test_a_compiled_block_follows_casts_and_moves():
    net = network()
    expected = net(nd.array(X)).asnumpy()
    net.cast("float64")
    net.collect_params().reset_ctx(mx.cpu(1))
    result = net(nd.array(X, mx.cpu(1), "float64"))
    assert (result.dtype, result.context) == (np.float64, mx.cpu(1))
    check(result, expected)
    with pytest.raises(RuntimeError, match=r"not on cpu\(0\)"):
        net(nd.array(X, dtype="float64"))


def test_editing_a_child_renews_the_parents_graph():
    outer = nn.HybridSequential()
    outer.add(network(False))
    outer.hybridize()
    before = outer(nd.array(X)).asnumpy()
    outer[0].add(nn.Activation("tanh"))
    check(outer(nd.array(X)), np.tanh(before))


def test_a_steady_call_does_not_visit_parameters(monkeypatch):
    net = network()
    net(nd.array(X))
    expected = net(nd.array(X)).asnumpy()
    monkeypatch.setattr(Parameter, "data", None)
    monkeypatch.setattr(HybridBlock, "_walk", None)
    check(net(nd.array(X)), expected)


def test_threads_share_even_the_first_call():
    net = network()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: net(nd.array(X + i)), range(12)))
    for i, result in enumerate(results):
        check(result, by_hand(net, X + i))


@pytest.mark.parametrize("hybrid", [False, True])
def test_nested_arguments_and_results(hybrid):
    block, x = Nested(), nd.array(X)
    block.hybridize(hybrid)
    for tail in ((), (None,)):
        total, ((top, bottom), nothing) = block(x, (x * 2, x * 3), *tail)
        check(total, 3 * X), check(top, 3 * X[:2]), check(bottom, 3 * X[2:])
        assert nothing is None


def test_unsuitable_arguments():
    block, x = Nested(), nd.array(X)
    block.hybridize()
    block(x, [x, x])
    for problem, args in {
        "was traced for": (x, [x, x], x),
        "all NDArrays or all Symbols": (x, [x, mx.sym.var("y")]),
        "of type int": (x, [x, 1]),
        "share a context": (x, [x, x.as_in_context(mx.cpu(1))]),
        "at least one": (None, None),
    }.items():
        with pytest.raises(ValueError, match=problem):
            block(*args)
    with pytest.raises(ValueError, match="must be HybridBlocks"):
        block.child = nn.Sequential()
    with pytest.warns(UserWarning, match="TensorRT"):
        block.hybridize(backend="TensorRT")
    with pytest.warns(UserWarning, match="static_aloc"):
        block.hybridize(static_aloc=True)


def test_infer_shape_completes_the_parameters():
    net = network(False)
    net.infer_shape(nd.array(X))
    assert (net[0].weight.shape, net[1].running_var.shape) == ((5, 3), (5,))


def test_operator_hook():
    net, seen = network(), {}
    net.register_op_hook(lambda name, op, array: seen.update({name: (op, array)}), True)
    net(nd.array(X))
    assert seen[b"net_batchnorm0_fwd_moving_var"][0] == b"BatchNorm"
    check(seen[b"net_dense0_fwd_data"][1], X)
    check(seen[b"net_dense1_fwd_output"][1], by_hand(net))


@pytest.fixture
def exported(tmp_path):
    net = network(False)
    with pytest.raises(RuntimeError, match="hybridize"):
        net.export(tmp_path / "m")
    net.optimize_for(nd.array(X), backend="MKLDNN")
    net.export(tmp_path / "m", epoch=7)
    return net, SymbolBlock.imports(tmp_path / "m-symbol.json", "data", tmp_path / "m-0007.params")


def test_an_export_can_be_imported_or_loaded(exported, tmp_path):
    net, block = exported
    check(block(nd.array(X)), by_hand(net))
    assert "aux:net_batchnorm0_running_var" in nd.load(tmp_path / "m-0007.params")
    assert block.params["net_batchnorm0_running_var"].grad_req == "null"
    twin = network()
    twin.load_parameters(tmp_path / "m-0007.params")
    check(twin(nd.array(X)), by_hand(net))


def test_a_symbol_block_is_a_block_like_any_other(exported, tmp_path):
    net, block = exported
    outer = nn.HybridSequential()
    outer.add(block, nn.Activation("tanh"))
    outer.hybridize()
    check(outer(nd.array(X)), np.tanh(by_hand(net)))
    block.save_parameters(tmp_path / "p")
    twin = SymbolBlock.imports(tmp_path / "m-symbol.json", "data")
    twin.load_parameters(tmp_path / "p")
    check(twin(nd.array(X)), by_hand(net))
    twin.cast("float16")
    assert twin.params["net_dense0_bias"].data().dtype == np.float16
    assert twin.params["net_batchnorm0_beta"].data().dtype == np.float32


def test_a_symbol_block_infers_and_shares_parameters():
    data = mx.sym.var("data", dtype="float64")
    layer = mx.sym.FullyConnected(data, num_hidden=2, name="fc")
    block = SymbolBlock(layer, data)
    block.initialize("ones")
    x = nd.array(X, dtype="float64")
    expected = np.repeat(X.sum(1, keepdims=True) + 1, 2, 1)
    check(block(x), expected)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        same, negated = SymbolBlock([layer, -layer], [data], block.params)(x)
    check(same, expected), check(negated, -expected)
    with pytest.raises(AssertionError, match="must be variables"):
        SymbolBlock(layer, data + 1)
