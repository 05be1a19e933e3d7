import gc
import weakref

import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import nd
from mxnet.gluon import Block, nn


class Pair(Block):
    def __init__(self, tied=False, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.first = nn.Dense(2)
            self.second = nn.Dense(2, params=self.first.params if tied else None)

    def forward(self, x):
        return self.second(self.first(x))


def ready(**options):
    net = Pair(**options)
    net.initialize()
    net(nd.ones((1, 2)))
    return net


def test_names_follow_scopes():
    with mx.name.NameManager():
        outer, other = Block(), Block()
        with outer.name_scope():
            inner, transparent, named = Pair(), Pair(prefix=""), Pair(prefix="x")
            after = nn.Dense(1)
    assert (outer.name, other.prefix) == ("block0", "block1_")
    assert inner.second.weight.name == "block0_pair0_dense1_weight"
    assert (transparent.second.name, after.name) == ("block0_dense1", "block0_dense2")
    assert named.first.name == "block0_xdense0"


def test_sharing_keeps_the_owners_names():
    owner = Pair(prefix="a_")
    borrower = Pair(prefix="b_", params=owner.collect_params())
    assert borrower.first.weight is owner.first.weight
    assert borrower.first.name == "b_dense0"
    assert list(borrower.collect_params(".*bias")) == ["a_dense0_bias", "a_dense1_bias"]


def test_parts_keep_their_kind():
    net = Pair()
    with pytest.raises(TypeError):
        net.first = 1
    with pytest.raises(AssertionError, match="cannot be replaced"):
        net.first.weight = net.second.weight
    net.hidden = [net.first, {"lost": nn.Dense(1)}]
    with pytest.warns(UserWarning, match="Pair.hidden"):
        net.collect_params()


def test_apply_and_hooks_run_in_order():
    net, seen = ready(prefix="n_"), []
    assert net.apply(lambda block: seen.append(block.name)) is net
    assert seen == ["n_dense0", "n_dense1", "n"]
    seen.clear()
    net.register_forward_pre_hook(lambda block, inputs: seen.append(inputs[0].shape))
    once = net.register_forward_hook(lambda block, inputs, out: (seen.append("out"), once.detach()))
    net(nd.ones((3, 2))), net(nd.ones((4, 2)))
    assert seen == [(3, 2), "out", (4, 2)]


def test_parameters_are_saved_by_path(tmp_path):
    net, x = ready(tied=True), nd.ones((1, 2))
    for deduplicate, count in ((False, 4), (True, 2)):
        net.save_parameters(tmp_path / "p", deduplicate=deduplicate)
        assert len(nd.load(tmp_path / "p")) == count
        assert "second.weight" in nd.load(tmp_path / "p")
        twin = Pair(tied=True)
        twin.load_parameters(tmp_path / "p")
        assert_array_equal(twin(x).asnumpy(), net(x).asnumpy())
    with pytest.raises(AssertionError, match=r"first\.weight"):
        Pair().load_parameters(tmp_path / "p")
    Pair().load_parameters(tmp_path / "p", allow_missing=True)


def test_legacy_files_load_under_another_prefix(tmp_path):
    net, twin = ready(), Pair()
    with pytest.warns(UserWarning, match="deprecated"):
        net.save_params(tmp_path / "p")
    assert "dense0_weight" in nd.load(tmp_path / "p")
    twin.load_parameters(tmp_path / "p", ctx=mx.cpu(1))
    assert_array_equal(
        twin.first.weight.data(mx.cpu(1)).asnumpy(), net.first.weight.data().asnumpy()
    )


def test_a_whole_model_is_saved_and_loaded(tmp_path):
    net, twin, x = ready(), Pair(), nd.ones((1, 2))
    net.second.hybridize()
    expected = net(x).asnumpy()
    net.save(tmp_path / "m")
    twin.load(tmp_path / "m")
    assert (twin.first._active, twin.second._active) == (False, True)
    assert_array_equal(twin(x).asnumpy(), expected)
    with pytest.raises(ValueError, match="another network"):
        nn.Dense(2).load(tmp_path / "m")


def test_summary_and_repr(capsys):
    net = ready(tied=True)
    net.summary(nd.ones((5, 2)))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[3:7] == [
        "Input (5, 2) 0",
        "Dense-1 (5, 2) 6",
        "Dense-2 (5, 2) 6",
        "Pair-3 (5, 2) 0",
    ]
    assert {"Total params: 12", "Unique parameters in model: 6"} <= set(lines)
    assert not net.first._forward_hooks
    assert repr(net) == f"Pair(\n  (first): {net.first}\n  (second): {net.second}\n)"


def test_a_network_is_freed_without_the_cycle_collector():
    net = ready()
    net.hybridize()
    net(nd.ones((1, 2)))
    weight = weakref.ref(net.first.weight)
    gc.disable()
    try:
        del net
        assert weight() is None
    finally:
        gc.enable()
