"""The private names that GluonCV, gluoncv2, GluonTS, GluonNLP and MXNet's examples rely on."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: nn.Dense(2, in_units=3, prefix="d_"), {"_in_units": 3, "_prefix": "d_"}),
        (lambda: nn.Activation("tanh"), {"_act_type": "tanh"}),
        (lambda: nn.Dropout(0.25), {"_rate": 0.25}),
        (lambda: nn.Conv2D(5, 3), {"_channels": 5}),
        (lambda: gluon.loss.L2Loss(2.0, 1), {"_weight": 2.0, "_batch_axis": 1}),
        (
            lambda: gluon.rnn.LSTM(4, 2, dropout=0.5, projection_size=3),
            {"_hidden_size": 4, "_dropout": 0.5, "_projection_size": 3},
        ),
        (lambda: gluon.rnn.LSTMCell(4), {"_counter": -1}),
        (lambda: mx.init.Normal(0.5), {"_kwargs": {"sigma": 0.5}}),
        (
            lambda: gluon.Parameter("p", shape=(2, 0), differentiable=False),
            {"_shape": (2, 0), "_differentiable": False, "_allow_deferred_init": False},
        ),
        (lambda: gluon.data.SimpleDataset([1, 2]), {"_data": [1, 2]}),
        (lambda: gluon.data.DataLoader([1, 2], 2), {"_dataset": [1, 2], "_pin_memory": False}),
    ],
)
def test_settings_can_be_read(make, expected):
    made = make()
    assert {name: getattr(made, name) for name in expected} == expected


def test_editing_a_layers_settings_changes_what_it_computes():
    """GluonCV dilates a backbone, and freezes BatchNorm, in this way."""
    convolution, x = nn.Conv2D(1, 3, strides=2), mx.nd.ones((1, 1, 9, 9))
    convolution.initialize()
    convolution.hybridize()
    assert convolution(x).shape == (1, 1, 4, 4)
    convolution._kwargs.update(stride=(1, 1), dilate=(2, 2))
    convolution._clear_cached_op()
    assert convolution(x).shape == (1, 1, 5, 5)

    norm = nn.BatchNorm(epsilon=0)
    norm.initialize()
    norm._kwargs["use_global_stats"] = True
    with mx.autograd.train_mode():
        np.testing.assert_allclose(norm(x).asnumpy(), x.asnumpy())


def test_a_block_chooses_its_name_and_those_of_its_saved_parameters(tmp_path):
    class Renamed(nn.Dense):
        def _alias(self):
            return "special"

        def _collect_params_with_prefix(self, prefix=""):
            return {f"{prefix}.old_{name}": p for name, p in self._reg_params.items()}

    net = nn.HybridSequential()
    net.add(Renamed(2, in_units=1))
    net.initialize()
    net.save_parameters(str(tmp_path / "net"))
    assert net._children["0"].name.startswith("special")
    assert sorted(mx.nd.load(str(tmp_path / "net"))) == ["0.old_bias", "0.old_weight"]


def test_nesting_is_kept_as_plain_lists():
    """GluonTS writes the formats to JSON, and gives them to the SymbolBlock that it loads."""
    x, block = mx.nd.ones(1), nn.HybridLambda(lambda F, a, pair: [a + pair[0], [pair[1] * 2]])
    block.hybridize()
    block(x, [x, x])
    assert (block._in_format, block._out_format) == ([0, [0, 0]], [0, [0]])
    leaves, structure = gluon.block._flatten([x, [x, x]], "input")
    assert (len(leaves), structure) == (3, [0, [0, 0]])


def test_a_parameter_is_loaded_and_read_directly():
    outer = gluon.ParameterDict("a_")
    parameter = outer.get("w", shape=(0,), allow_deferred_init=True)
    parameter._load_init(mx.nd.array([1, 2]), mx.cpu())
    for array in (parameter._reduce(), parameter._check_and_get(parameter._data, None)):
        assert array.asnumpy().tolist() == [1, 2]
    assert gluon.ParameterDict("a_", shared=outer)._shared._params == {"a_w": parameter}


def test_an_initializer_overrides_the_rule_for_each_role():
    class Roles(mx.init.Initializer):
        def _init_weight(self, name, array):
            array[:] = 2

        def _init_bias(self, name, array):
            array[:] = 3

    for name, value in (("a_weight", 2), ("a_bias", 3)):
        array = mx.nd.zeros(1)
        Roles()(mx.init.InitDesc(name), array)
        assert array.asscalar() == value


def test_an_optimizer_counts_updates_and_scales_its_rates():
    optimizer = mx.optimizer.Optimizer(learning_rate=0.5, wd=0.25)
    optimizer.set_lr_mult({1: 2})
    optimizer._update_count([0, 1])
    optimizer._update_count(1)
    assert optimizer._index_update_count == {0: 1, 1: 2}
    assert (optimizer._get_lrs([0, 1]), optimizer._get_wds([0, 1])) == ([0.5, 1], [0.25, 0.25])


def test_the_helpers_of_losses_and_the_internal_operators():
    x = mx.nd.array([[1, 2]])
    weighted = gluon.loss._apply_weighting(mx.nd, x, 2, mx.nd.array([[3]]))
    assert weighted.asnumpy().tolist() == [[6, 12]]
    assert gluon.loss._reshape_like(mx.nd, x, x.T).shape == (2, 1)
    internal = mx.nd._internal
    assert internal._plus(x, internal._mul(x, x)).asnumpy().tolist() == [[2, 6]]


def test_addresses_follow_the_chosen_repository(monkeypatch):
    monkeypatch.setenv("MXNET_GLUON_REPO", "http://127.0.0.1:9/files")
    assert gluon.utils._get_repo_url() == "http://127.0.0.1:9/files/"
    assert gluon.utils._get_repo_file_url("a", "b.zip") == "http://127.0.0.1:9/files/a/b.zip"


def test_a_modules_arrays_are_reached_through_its_executors():
    module = mx.mod.Module(mx.sym.FullyConnected(num_hidden=1, name="f"), ["f_data"], None)
    module.bind([("f_data", (1, 2))])
    module.init_params(mx.init.One())
    module._exec_group.execs[0].arg_dict["f_weight"][:] = 5
    module._sync_params_from_devices()
    assert module._arg_params["f_weight"].asnumpy().tolist() == [[5, 5]]
    assert (module._aux_params, module._context) == ({}, [mx.cpu()])
