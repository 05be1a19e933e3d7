"""Imported products of codes run on the int8 kernels, and are exact."""

import numpy as np
import pytest
from onnx_exchange.running import assert_agree, in_remx, in_runtime, normal, onnx

import mxnet as mx
from remx.backends.selection import has_backend
from remx.diagnostics.measuring import measure


def saved(path, inputs, body, **weights):
    header = '<ir_version: 9, opset_import: ["": 17]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => (y) {{ {body} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    onnx.save(model, path)
    return path


def codes(dtype, *shape):
    """Near one end, so that sums pass what float32 holds."""
    offsets = np.random.default_rng(shape).integers(0, 9, shape)
    return np.asarray(255 - offsets if dtype == "uint8" else offsets - 128, dtype)


@pytest.mark.parametrize(
    ("left", "right", "zeros"),
    [
        ("uint8", "int8", None),
        ("uint8", "int8", np.zeros(70)),
        ("uint8", "uint8", np.arange(70)),
        ("int8", "int8", np.array(100)),
        ("int8", "uint8", None),
    ],
)
def test_long_sums_are_exact(tmp_path, left, right, zeros):
    weights = {"w": codes(right, 1100, 70)}
    if zeros is not None:
        weights |= {"p": np.array(3, left), "q": zeros.astype(right)}
    body = f"y = MatMulInteger(x, {', '.join(weights)})"
    net = mx.onnx.import_to_gluon(
        saved(tmp_path / "m.onnx", f"{left}[n,t,1100] x", body, **weights)
    )
    for shape in [(2, 3), (3, 7), (2, 0)]:
        x = codes(left, *shape, 1100)
        factors = (
            x.astype(int) - weights.get("p", 0),
            weights["w"].astype(int) - weights.get("q", 0),
        )
        with mx.np_shape():
            found = net(mx.nd.array(x, dtype=left)).asnumpy()
        np.testing.assert_array_equal(found, np.matmul(*factors).astype("int32"), strict=True)


DYNAMIC = """k, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(k, w, z) f = Cast<to=1>(p)
    t = Mul(s, steps) r = Mul(f, t) y = Add(r, bias)"""


@pytest.fixture
def dynamic_layer(tmp_path):
    weights = {
        "w": (normal(600, 40) * 16).astype("int8"),
        "steps": normal(40),
        "bias": normal(1, 40),
    }
    return saved(tmp_path / "m.onnx", "float[n,t,600] x", DYNAMIC, **weights)


@pytest.mark.parametrize("x", [normal(2, 5, 600), abs(normal(2, 5, 600)), 0 * normal(2, 5, 600)])
def test_a_dynamically_quantized_layer_agrees_and_exports(dynamic_layer, tmp_path, x):
    symbol, *parameters = mx.onnx.import_model(dynamic_layer)
    expected = in_runtime(dynamic_layer, {"x": x})
    assert_agree(in_remx(symbol, {"x": x}, *parameters), expected)
    for dynamic in (False, True):
        path = tmp_path / "again.onnx"
        mx.onnx.export_model(symbol, parameters[0], [x.shape], ["float32"], path, dynamic=dynamic)
        assert_agree(in_runtime(path, {"x": x}), expected)


@pytest.mark.skipif(not has_backend(), reason="nothing is compiled")
def test_no_call_of_it_works_on_the_weights_or_on_numpy(dynamic_layer):
    net, x = mx.onnx.import_to_gluon(dynamic_layer), mx.nd.array(normal(4, 16, 600))
    steps = [step.about for step in measure(lambda: net(x), 1).steps]
    assert not [step for step in steps if step.kernel.startswith("numpy")]
    assert (600, 40) not in [operand.shape for step in steps for operand in step.inputs]
