import json
import pickle

import numpy as np
import pytest
from formats.release_samples import SAMPLES

import mxnet as mx
from mxnet.base import MXNetError

S = mx.sym


def variable(name, **more):
    return {"op": "null", "name": name, "inputs": [], **more}


def document(*nodes, **more):
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]], **more})


@pytest.mark.parametrize("release", ["0.9.5", "0.11.0", "1.0.0", "1.9.1"])
def test_every_generation_loads(release):
    net = S.load(SAMPLES / release / "module-symbol.json")
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.attr_dict()["fc_weight"]["lr_mult"] == "0.5"
    arguments, outputs, _ = net.infer_shape(data=(2, 1, 6, 6))
    assert (arguments[1], outputs) == ((3, 1, 3, 3), [(2, 3)])


@pytest.mark.parametrize("name", ["1.9.1/module-symbol.json", "1.9.1/export-symbol.json"])
def test_we_write_what_mxnet_wrote(name):
    ours, theirs = (
        json.loads(S.load(SAMPLES / name).tojson()),
        json.loads((SAMPLES / name).read_text()),
    )
    # It counts hidden outputs, which differ between builds.
    del ours["node_row_ptr"], theirs["node_row_ptr"]
    assert ours == theirs


def test_files_without_a_version_are_upgraded():
    dense = {
        "op": "FullyConnected",
        "name": "fc",
        "param": {"no_bias": "True", "num_hidden": "2"},
        "attr": {"ctx_group": "a", "weight_lr_mult": "3"},
        "inputs": [[0, 0], [1, 0]],
        "backward_source_id": -1,
    }
    norm = {"op": "BatchNorm", "name": "bn", "inputs": [[2, 0], [3, 0], [4, 0]]}
    best = {"op": "argmax", "name": "best", "param": {"axis": "-1"}, "inputs": [[5, 0]]}
    nodes = variable("x"), variable("w"), dense, variable("g"), variable("b"), norm, best
    net = S.load_json(document(*nodes))
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.attr_dict()["w"]["__lr_mult__"] == "3"
    assert net.attr_dict()["fc"]["__ctx_group__"] == "a"
    assert net.infer_shape(x=(4, 3))[1] == [(1,)]


def relu(**changes):
    return document(variable("x"), {"op": "relu", "name": "r", "inputs": [[0, 0]]} | changes)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (relu()[:-9], "not a symbol's JSON"),
        ("[" * 100_000, "not a symbol's JSON"),
        ("[]", "nodes"),
        (document(variable("x"), heads=[]), "no outputs"),
        (document(variable("x"), extra=1), "extra"),
        (document(variable("x"), attrs={"mxnet_version": 3}), "mxnet_version"),
        (document(7), "object"),
        (relu(inputs=[[1, 0]]), "earlier node"),
        (relu(inputs=[[-1, 0]]), "earlier node"),
        (relu(inputs=[[0, 1]]), "does not have"),
        (relu(inputs=[0]), "reference"),
        (relu(inputs=[]), "takes data"),
        (relu(op="nonsense"), "nonsense"),
        (relu(op="sum", attrs={"axis": 1}), "must be a string"),
        (relu(op="sum", attrs={"axis": "__import__('os')"}), "node 1 .'r'.* axis"),
        (relu(op="Concat", attrs={"num_args": "2000000000"}), "num_args"),
        (relu(op="SliceChannel", attrs={"num_outputs": "2000000000"}), "num_outputs"),
        (relu(op="_sg_mkldnn_conv"), "one subgraph"),
        (relu(op="_Native"), "CustomOp"),
        ("<!DOCTYPE html>", "web page"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_files_get_a_clear_error(text, complaint):
    with pytest.raises(MXNetError, match=complaint):
        S.load_json(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(MXNetError, match="absent"):
        S.load(tmp_path / "absent.json")


def test_names_stay_text(tmp_path):
    name = 'é"\\\n名'
    S.relu(S.var(name, attr={"note": name})).save(tmp_path / "net.json")
    assert S.load(tmp_path / "net.json").attr_dict() == {name: {"note": name}}


def test_casts_for_mixed_precision_are_left_out_on_request():
    x, y = S.amp_multicast(S.amp_cast(S.var("x"), "float16"), S.var("y"), num_outputs=2)
    net = S.amp_cast(y - x, "float32")
    kept = [node["op"] for node in json.loads(net.tojson())["nodes"]]
    assert kept == ["null", "null", "elemwise_sub", "amp_cast"]
    assert S.load_json(net.tojson()).list_arguments() == ["y", "x"]
    assert "amp_multicast" in net.tojson(remove_amp_cast=False)


def test_an_old_unknown_dimension_stays_unknown_under_np_shape():
    old = S.var("x", shape=(0, 2)).tojson()
    with mx.util.np_shape():
        assert S.load_json(old).infer_shape_partial()[0] == [(-1, 2)]
        assert S.load_json(S.var("x", shape=(0, 2)).tojson()).infer_shape()[0] == [(0, 2)]


@pytest.mark.parametrize("release", ["0.9.5", "1.9.1"])
def test_pickles(release):
    net = pickle.loads((SAMPLES / release / "symbol.pkl").read_bytes(), encoding="latin1")
    assert net.list_outputs() == ["softmax_output"]
    again = pickle.dumps(net, protocol=2)
    assert b"mxnet.symbol.symbol\nSymbol" in again
    assert pickle.loads(again).tojson() == net.tojson()


def test_checkpoints(tmp_path):
    net, prefix = S.BatchNorm(S.var("x"), name="bn"), str(tmp_path / "net")
    arguments, states = {"bn:gamma": mx.nd.array([1, 2])}, {"bn_moving_var": mx.nd.array([3])}
    mx.model.save_checkpoint(prefix, 7, net, arguments, states)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "net-0007.params",
        "net-symbol.json",
    ]
    loaded, arguments, states = mx.model.load_checkpoint(prefix, 7)
    assert loaded.tojson() == net.tojson()
    np.testing.assert_array_equal(arguments["bn:gamma"].asnumpy(), [1, 2])
    assert list(states) == ["bn_moving_var"]
    mx.model.save_checkpoint(prefix, 8, None, {}, {})
    assert mx.model.load_params(prefix, 8) == ({}, {})
    mx.nd.save(f"{prefix}-0009.params", {"0.weight": mx.nd.ones(1)})
    with pytest.raises(MXNetError, match="load_parameters"):
        mx.model.load_params(prefix, 9)
