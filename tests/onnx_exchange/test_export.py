import os
import sys

import numpy as np
import pytest
from onnx_exchange.running import assert_agree, in_remx, in_runtime, normal, onnx

import mxnet as mx
from mxnet.gluon import nn, rnn

X = mx.sym.var("data")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def parameters_of(symbol, shape):
    args, _, states = symbol.infer_shape(data=shape)
    pairs = zip(symbol.list_arguments() + symbol.list_auxiliary_states(), args + states)
    values = {name: normal(*dims) / 2 for name, dims in pairs if name != "data"}
    return {name: mx.nd.array(abs(x) if "var" in name else x) for name, x in values.items()}


def check(symbol, path, example, other, imports=True):
    """Exports at one shape, with the axes that differ dynamic, and runs at both."""
    params = parameters_of(symbol, example)
    pattern = [a if a == b else None for a, b in zip(example, other)]
    mx.onnx.export_model(symbol, params, [example], np.float32, path, False, True, [pattern])
    for shape in (example, other):
        inputs = {"data": normal(*shape)}
        expected = in_remx(symbol, inputs, params)
        assert_agree(in_runtime(path, inputs), expected)
    if imports:
        imported, *arrays = mx.onnx.import_model(path)
        assert_agree(in_remx(imported, inputs, *arrays), expected)


@pytest.mark.parametrize(
    ("codes", "reverse"),
    [
        *((codes, False) for codes in [(0, -1), (-3, -2), (-1, 2, 3), (1, -1), (0, 0, -1, 1)]),
        *((codes, True) for codes in [(0, -1), (-1, 0), (0, -3)]),
    ],
)
def test_reshape_codes_hold_at_other_sizes(codes, reverse, path):
    check(X.reshape(codes, reverse=reverse), path, (1, 4, 6), (3, 2, 6))


def test_a_merged_batch_splits_again(path):
    heads = X.reshape((0, 0, -4, 2, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
    mixed = mx.sym.batch_dot(mx.sym.batch_dot(heads, heads, transpose_b=True).softmax(), heads)
    joined = mixed.reshape((-4, -1, 2, 0, 0)).transpose((0, 2, 1, 3)).reshape((0, 0, -3))
    check(joined + X, path, (2, 2, 4), (3, 5, 4))


def test_a_network_takes_other_image_sizes(path):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, 2, 1), nn.BatchNorm(), nn.PReLU(), nn.MaxPool2D(3, 2, 1))
    net.add(nn.Conv2DTranspose(2, 3, 2, 1, 1), nn.GlobalAvgPool2D(), nn.Dropout(0.5), nn.Dense(3))
    check(net(X), path, (1, 3, 8, 8), (2, 3, 13, 10))


@pytest.mark.parametrize("pad", [0, 1, 2])
@pytest.mark.parametrize("kind", ["max", "sum", "avg", "avg of the inside"])
def test_full_pooling_keeps_its_last_window(kind, pad, path):
    options = {"pool_type": kind[:3], "count_include_pad": kind == "avg", "pad": (pad, pad)}
    pooled = mx.sym.Pooling(X, kernel=(3, 3), stride=(2, 3), pooling_convention="full", **options)
    check(pooled, path, (1, 2, 6, 8), (2, 2, 6, 8))
    check(pooled, path, (1, 2, 6, 8), (2, 2, 7, 6), imports=False)


@pytest.mark.parametrize("layer", [rnn.LSTM, rnn.GRU, rnn.RNN])
def test_recurrent_layers_start_from_zeros_of_the_batch(layer, path):
    net = layer(3, 2, layout="NTC", bidirectional=True, input_size=4)
    states = net.begin_state(func=mx.sym.zeros)
    output, finals = net(X, states)
    check(mx.sym.Group([output, *finals]), path, (2, 2, 4), (3, 5, 4))


def test_an_unrolled_cell_starts_from_zeros_of_the_batch(path):
    outputs, _ = mx.rnn.LSTMCell(3).unroll(2, X, merge_outputs=True)
    check(outputs, path, (1, 2, 4), (3, 2, 4))


def test_empty_sequences_keep_their_initial_state(path):
    options = {"mode": "gru", "state_size": 2, "num_layers": 1, "bidirectional": True}
    names = ["data", "parameters", "state", "sequence_length"]
    named = {name: mx.sym.var(name) for name in names}
    symbol = mx.sym.RNN(**named, **options, state_outputs=True, use_sequence_length=True)
    arrays = [normal(4, 3, 2), normal(72), normal(2, 3, 2), np.array([4, 0, 2], np.float32)]
    inputs = dict(zip(names, arrays))
    mx.onnx.export_model(symbol, {}, {k: x.shape for k, x in inputs.items()}, onnx_file_path=path)
    assert_agree(in_runtime(path, inputs), in_remx(symbol, inputs))


@pytest.mark.parametrize("options", [{"id_index": 0, "topk": 30}, {"out_format": "center"}])
def test_suppression_among_many_boxes(options, path):
    ids, scores, corner, size = (
        X.slice_axis(axis=2, begin=a, end=b) for a, b in ((0, 1), (1, 2), (2, 4), (4, 6))
    )
    records = mx.sym.concat(ids.round(), scores, corner, corner + size + 2, dim=2)
    kept = mx.sym.contrib.box_nms(records, overlap_thresh=0.2, valid_thresh=-1, **options)
    check(kept, path, (1, 20, 6), (3, 90, 6), imports=False)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8", "float16", "float64"])
def test_other_dtypes(dtype, path):
    symbol = mx.sym.Group([(X * 2.5 + 1) / 2, X % 3, X > 1.5, X.clip(1.5, 4), X.sum(0), X.relu()])
    inputs = {"data": np.arange(-2, 6).reshape(2, 4).astype(dtype)}
    mx.onnx.export_model(symbol, {}, [(2, 4)], dtype, path)
    assert_agree(in_runtime(path, inputs), in_remx(symbol, inputs))


def test_a_checkpoint_exports_from_its_files_without_its_label(tmp_path, path):
    scores = mx.sym.FullyConnected(X, num_hidden=3)
    params = parameters_of(scores, (1, 4))
    head = mx.sym.SoftmaxOutput(scores, mx.sym.var("label").reshape((-1,)), name="softmax")
    mx.model.save_checkpoint(str(tmp_path / "net"), 0, head, params, {})
    files = str(tmp_path / "net-symbol.json"), str(tmp_path / "net-0000.params")
    options = {"onnx_file_path": path, "dynamic": True, "run_shape_inference": True}
    assert mx.contrib.onnx.export_model(*files, input_shape=[(1, 4)], **options) == path
    assert mx.contrib.onnx.get_model_metadata(path) == {
        "input_tensor_data": [("data", (0, 4))],
        "output_tensor_data": [("softmax", (0, 3))],
    }
    assert {x.name for x in onnx.load(path).graph.initializer} == set(params)
    inputs = {"data": normal(5, 4)}
    assert_agree(in_runtime(path, inputs), in_remx(scores.softmax(), inputs, params))


@pytest.mark.parametrize(
    ("symbol", "words"),
    [
        (mx.sym.erfinv(X, name="odd"), "erfinv at node 'odd'"),
        (mx.sym.Dropout(X, mode="always"), "Dropout.*random"),
        (X.reshape((1, 8)), "fixes the size of a dynamic axis"),
        (X.squeeze(), "which axes"),
        (mx.sym.diag(X), "no equivalent of diag"),
        (mx.sym.FullyConnected(X, num_hidden=2, name="fc"), "data, fc_weight, fc_bias"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_old_file(symbol, words, path):
    path.write_bytes(b"old")
    with pytest.raises(mx.MXNetError, match=words):
        mx.onnx.export_model(symbol, {}, [(1, 2, 4)], onnx_file_path=path, dynamic=True)
    assert path.read_bytes() == b"old" and os.listdir(path.parent) == [path.name]


def test_a_projected_lstm_is_refused_by_its_attribute(path):
    net = rnn.LSTM(3, projection_size=2, input_size=4)
    symbol, _ = net(X, net.begin_state(func=mx.sym.zeros))
    with pytest.raises(mx.MXNetError, match="no projection_size"):
        check(symbol, path, (2, 2, 4), (2, 2, 4))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"in_shapes": None}, "in_shapes"),
        ({"in_shapes": [(None, 2)]}, "integers"),
        ({"dynamic_input_shapes": [(None, 2)]}, "dynamic=True"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, 3)]}, "does not fit"),
    ],
)
def test_mistaken_arguments(options, words, path):
    with pytest.raises(mx.MXNetError, match=words):
        mx.onnx.export_model(-X, {}, onnx_file_path=path, **{"in_shapes": [(1, 2)]} | options)


def test_a_missing_package_says_how_to_get_it(monkeypatch, path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"remx\[onnx\]"):
        mx.onnx.export_model(-X, {}, [(1,)], onnx_file_path=path)
    with pytest.raises(ImportError, match=r"remx\[onnx\]"):
        mx.onnx.import_model(path)
