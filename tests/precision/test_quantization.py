"""Quantizing whole models."""

import json
import weakref
from pathlib import Path

import numpy as np
import pytest
from compiler.ways import kernel_names
from precision.network import error, network_and_data
from precision.test_narrow_kernels import code_bytes

import mxnet as mx
from mxnet.contrib import quantization
from mxnet.contrib.quantization.calibration import (
    HistogramCollector,
    clipped_ranges,
    watched_outputs,
)
from mxnet.gluon.block.conversion import traced

SAMPLES = Path(__file__).parent / "samples"


def operators(symbol):
    return [node["op"] for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"]


def predict(symbol, arguments, states, data):
    return symbol.bind(mx.cpu(), arguments | {"data": data}, aux_states=states).forward()[0]


@pytest.fixture(scope="module")
def model():
    net, data = network_and_data()
    net.optimize_for(data)
    symbol, _, arguments, states = traced(net)
    return (symbol, arguments, states), data, net(data)


@pytest.mark.needs("llvm")
def test_codes_pass_from_layer_to_layer_and_the_model_reloads(tmp_path, plans):
    net, data = network_and_data()
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(data, np.arange(8)), 4)
    small = quantization.quantize_net(net, calib_data=loader, calib_mode="naive")
    expected = net(data)
    plans.clear()
    assert 1e-3 < error(small(data), expected) < 0.04
    assert not [name for name in kernel_names(plans) if name.startswith("numpy")]
    products = [
        s for s in plans[-1].steps if s.kernel_name.split(":")[1] in ("convolution", "matmul")
    ]
    assert {s.inputs[0].type.dtype.itemsize for s in products} <= {1, code_bytes()}
    assert len(products) == 5
    small.export(tmp_path / "small")
    files = tmp_path / "small-symbol.json", "data", tmp_path / "small-0000.params"
    assert error(mx.gluon.SymbolBlock.imports(*files)(data), small(data)) == 0
    found = operators(mx.sym.load(files[0]))
    assert found.count("_sg_mkldnn_conv") == 4 and "BatchNorm" not in found


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("quantize_model", {"calib_mode": "naive", "quantize_mode": "full"}),
        ("quantize_model", {"calib_mode": "none"}),
        ("quantize_model_mkldnn", {"calib_mode": "none"}),
        (
            "quantize_model_mkldnn",
            {"quantized_dtype": "auto", "quantize_granularity": "channel-wise"},
        ),
    ],
    ids=str,
)
def test_symbols_stay_close_to_float32(model, function, options):
    parts, data, expected = model
    samples = mx.io.NDArrayIter(mx.nd.random.normal(shape=(600, 3, 8, 8)), batch_size=200)
    small = getattr(quantization, function)(*parts, calib_data=samples, **options)
    assert 1e-3 < error(predict(*small, data), expected) < 0.08


def test_calibrating_through_a_monitor_gives_the_same_model(model):
    (symbol, arguments, states), data, _ = model
    *parts, collector = quantization.quantize_graph(symbol, arguments, states, calib_mode="naive")
    executor = symbol.bind(mx.cpu(), arguments | {"data": data}, aux_states=states)
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    executor.forward()
    found = quantization.calib_graph(*parts, collector, "naive")
    options = {"calib_data": [data], "calib_mode": "naive", "quantize_mode": "full"}
    expected = quantization.quantize_model(symbol, arguments, states, **options)
    assert error(predict(*found, data), predict(*expected, data)) < 5e-3


def test_layers_are_excluded_by_their_own_names_or_operators():
    net, data = network_and_data()
    options = {"calib_data": [data], "calib_mode": "naive", "exclude_operators": ["FullyConnected"]}
    small = quantization.quantize_net(net, exclude_layers_match=["conv0"], **options)
    names = small._cached_graph[1].get_internals().list_outputs()
    kept = [name for name in names if name.startswith("sg_") and "quantize" not in name]
    assert kept == ["sg_mkldnn_conv_bn_act_0_output", "sg_mkldnn_fully_connected_0_output"]


def test_fusing_keeps_values_and_spares_shared_layers(model, monkeypatch):
    (symbol, *params), data, expected = model
    assert error(predict(symbol.optimize_for("MKLDNN"), *params, data), expected) < 1e-5
    assert "BatchNorm" not in operators(symbol.get_backend_symbol("MKLDNN"))
    shared = mx.sym.Group([symbol, symbol.get_internals()["net_conv0_fwd_output"]])
    assert "BatchNorm" in operators(shared.get_backend_symbol("MKLDNN"))
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "TensorRT")
    with pytest.raises(mx.MXNetError, match="MXNET_SUBGRAPH_BACKEND"):
        predict(symbol, *params, data)


@pytest.mark.parametrize("name", ["fused", "channelwise", "plain"])
def test_models_that_mxnet_quantized_agree_with_its_outputs(name):
    _, data = network_and_data()
    expected = mx.nd.load(SAMPLES / "outputs.nd")[name]
    assert error(predict(*mx.model.load_checkpoint(SAMPLES / name, 0), data), expected) < 0.03


def test_mistakes_are_named(model):
    parts, data, _ = model
    for options, words in [
        ({}, "needs calib_data"),
        ({"calib_data": []}, "no batches"),
        ({"calib_data": [data * np.nan]}, "not finite"),
        ({"quantized_dtype": "int4"}, "quantized_dtype"),
        ({"excluded_sym_names": "conv0"}, "list of strings"),
    ]:
        with pytest.raises(ValueError, match=words):
            quantization.quantize_model(*parts, **options)
    with pytest.raises(mx.MXNetError, match=r"(?i)gpu"):
        quantization._quantize_symbol(parts[0], mx.gpu())
    with pytest.warns(UserWarning, match="has negative values"):
        quantization.quantize_model(*parts, calib_data=[data], quantized_dtype="uint8")


def test_entropy_calibration_clips_outliers_but_not_a_range_with_recurring_values():
    rng, collector = np.random.default_rng(0), HistogramCollector()
    spikes = np.repeat(rng.uniform(0, 0.5, 40), 5000)
    collector.collect("spiky", mx.nd.array(np.append(spikes, rng.uniform(0, 6, 50000))))
    collector.collect("outlier", mx.nd.array(np.append(rng.normal(size=10**6), 40)))
    ranges = clipped_ranges(collector.hist_dict, "auto")
    assert ranges["spiky"][1] > 5.5 and 3 < ranges["outlier"][1] < 20


def test_calibration_keeps_an_output_only_while_a_later_layer_needs_it():
    first = last = mx.sym.square(mx.sym.var("data"), name="layer0")
    for i in range(1, 6):
        last = mx.sym._internal._plus_scalar(last, scalar=1, name=f"layer{i}")
    symbol = mx.sym.elemwise_add(first, last, name="layer6")
    names, values, kept = [f"layer{i}_output" for i in range(7)], [], []
    for name, array in watched_outputs(symbol, {}, names, [{"data": mx.nd.array([3])}]):
        values.append((name, array.asscalar()))
        kept.append(weakref.ref(array.tensor.storage))
        assert sum(storage() is not None for storage in kept) <= 3
    assert values == list(zip(names, [9, 10, 11, 12, 13, 14, 23]))


@pytest.mark.parametrize("fused", [False, True])
def test_a_hidden_output_that_a_file_reads_keeps_its_value(fused):
    layer = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=2, no_bias=True)
    document = json.loads(mx.sym.BatchNorm(layer, name="norm").tojson())
    document["heads"].append([document["heads"][0][0], 1, 0])
    symbol = mx.sym.load_json(json.dumps(document))
    data = mx.nd.ones((1, 1, 2, 2))
    shapes = zip(symbol.list_arguments()[1:], symbol.infer_shape(data=data.shape)[0][1:])
    arguments = {name: mx.nd.ones(shape) for name, shape in shapes}
    states = {"norm_moving_mean": mx.nd.array([3, 4]), "norm_moving_var": mx.nd.ones(2)}
    quantize = quantization.quantize_model_mkldnn if fused else quantization.quantize_model
    small, arguments, states = quantize(symbol, arguments, states, calib_mode="none")
    means = small.bind(mx.cpu(), arguments | {"data": data}, aux_states=states).forward()[1]
    assert means.asnumpy().tolist() == [3, 4]
