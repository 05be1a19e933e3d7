"""The `remx` command takes an .onnx file in the place of a checkpoint."""

import numpy as np
import pytest
from cli.conftest import remx  # noqa: F401
from onnx_exchange.running import onnx

MODEL = """<ir_version: 9, opset_import: ["": 17], producer_name: "by hand">
g (float[n,t,1] mask, float[n,t,8] x) => (float[n,t,4] y) { p = MatMul(x, w) y = Mul(p, mask) }"""
rng = np.random.default_rng(0)
W, X, MASK = (rng.normal(size=shape).astype("f4") for shape in [(8, 4), (6, 5, 8), (6, 5, 1)])


@pytest.fixture
def command(remx):  # noqa: F811
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, "net.onnx")
    np.save("x.npy", X)
    np.save("mask.npy", MASK)
    return remx


def test_inputs_go_in_the_file_s_order_and_outputs_keep_their_names(command):
    (result,) = command.json("run net.onnx mask.npy x.npy")["results"]
    np.testing.assert_allclose(result["outputs"]["y"]["values"], X @ W * MASK, atol=1e-5)


def test_axes_of_one_name_have_one_length(command):
    report = command.json("inspect net.onnx --shape x=3x7x8")
    assert report["inputs"] == {"mask": [3, 7, 1], "x": [3, 7, 8]} and not command.err
    assert (report["outputs"], report["parameters"]) == ({"y": [3, 7, 4]}, W.size)
    assert command.json("inspect net.onnx")["inputs"]["x"] == [1, 128, 8]
    assert "assuming mask 1x128x1, x 1x128x8" in command.err


def test_it_is_timed_checked_and_explained(command):
    inputs = command.json("bench net.onnx --shape x=2x3x8 --seconds 0")["inputs"]
    assert list(inputs.items()) == [("mask", [2, 3, 1]), ("x", [2, 3, 8])]
    assert command.json("check net.onnx --shape 2x3x1")["training_skipped"] is None
    assert command.json("explain net.onnx --shape 2x3x1 --seconds 0")["path"] == "net-explain.html"


def test_a_product_with_a_weight_is_quantized(command):
    report = command.json("quantize net.onnx --data x=x.npy mask=mask.npy")
    assert report["layer_count"] == 1 and report["relative_error"] > 0
    (result,) = command.json("run net-int8 x=x.npy mask=mask.npy")["results"]
    (output,) = result["outputs"].values()
    assert np.linalg.norm(output["values"] - X @ W * MASK) < 0.1 * np.linalg.norm(X @ W * MASK)


def test_converting_keeps_the_source(command):
    command.text("convert net.onnx net.onnx", 1)
    assert "overwrite" in command.err
    command.text("convert net.onnx net.npz")
    np.testing.assert_array_equal(np.load("net.npz")["w"], W)
