"""Imported products of codes run on the int8 kernels, and are exact."""

import numpy as np
import pytest
from onnx_exchange.running import assert_agree, in_remx, in_runtime, normal, onnx

import mxnet as mx
from remx.backends.selection import has_backend
from remx.backends.target import target
from remx.diagnostics.measuring import measure

ReferenceEvaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator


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


@pytest.mark.parametrize(("depth", "columns"), [(64, 5), (1120, 70), (4160, 33)])
@pytest.mark.parametrize("left", ["uint8", "int8"])
def test_weights_of_reduced_range_are_exact_and_may_be_replaced(tmp_path, left, depth, columns):
    rng = np.random.default_rng(depth)
    small = rng.choice([-64, 64, 63, -1], (depth, columns)).astype("int8")
    body, inputs = "y = MatMulInteger(x, w)", f"{left}[n,{depth}] x"
    net = mx.onnx.import_to_gluon(saved(tmp_path / "m.onnx", inputs, body, w=small))
    # Each of these pairs would saturate 16 bits.
    above, below = small.copy(), small.copy()
    above[-2:, -1], below[:2, 0] = (64, 65), (-65, -64)
    for weight in small, above, below, small:
        net.collect_params()["w"].set_data(mx.nd.array(weight, dtype="int8"))
        for rows in 1, 13, 700:
            x = rng.choice([255, 255, 254, 0] if left == "uint8" else [127, 0], (rows, depth))
            x[-1, -1] -= 128 * (left == "int8")
            found = net(mx.nd.array(x, dtype=left)).asnumpy()
            np.testing.assert_array_equal(found, x.astype(float) @ weight)


def reads_codes(net, x):
    steps = measure(lambda: net(x), 1).steps
    read = [step.about.inputs[0].dtype for step in steps if step.flops and step.about.inputs]
    return not target().multiplies_int8 or not has_backend() or np.dtype(x.dtype) in read


@pytest.mark.parametrize(
    ("left", "right", "weight", "options", "zeros"),
    [
        ("uint8", "int8", (70, 128, 3, 3), "pads=[1,1,1,1]", (0, np.zeros(70))),
        ("uint8", "uint8", (20, 128, 3, 3), "pads=[0,1,2,0], strides=[2,1]", (3, 140)),
        ("int8", "int8", (17, 1, 3, 3), 'group=17, auto_pad="SAME_UPPER"', (-5, np.arange(17))),
        ("int8", "uint8", (6, 3, 2, 1), "group=2, dilations=[2,1]", (100, np.arange(6))),
    ],
)
def test_integer_convolutions_are_exact(tmp_path, left, right, weight, options, zeros):
    w, p, q = codes(right, *weight), np.array(zeros[0], left), np.array(zeros[1], right)
    body, inputs = f"y = ConvInteger<{options}>(x, w, p, q)", f"{left}[n,c,h,d] x"
    net = mx.onnx.import_to_gluon(saved(tmp_path / "m.onnx", inputs, body, w=w, p=p, q=q))
    body, centred = f"y = Conv<{options}>(x, w)", w - q.astype(float).reshape(-1, 1, 1, 1)
    plain = saved(tmp_path / "f.onnx", "double[n,c,h,d] x", body, w=centred)
    channels = {17: 17, 6: 6}.get(len(w), 128)
    for batch, *sides in [(1, 5, 6), (2, 7, 4)]:
        x = codes(left, batch, channels, *sides)
        (expected,) = ReferenceEvaluator(str(plain)).run(None, {"x": x - p.astype(float)})
        x = mx.nd.array(x, dtype=left)
        np.testing.assert_array_equal(net(x).asnumpy(), expected.astype("int32"), strict=True)
    assert channels == 6 or reads_codes(net, x)
    with pytest.raises(mx.MXNetError):
        net(mx.nd.zeros((1, channels + 4, 5, 5), dtype=left))


def test_a_linear_convolution_multiplies_codes_and_exports(tmp_path):
    weights = {"s": np.float32(0.25), "z": np.uint8(120), "t": np.float32(4), "v": np.uint8(9)}
    weights |= {"w": (normal(70, 8, 3, 3) * 16).astype("int8"), "zeros": np.zeros(70, "int8")}
    weights |= {"steps": 0.5 ** (np.arange(70, dtype="f4") % 3 + 3), "b": np.arange(70, dtype="i4")}
    body = """k = QLinearConv<pads=[1,1,1,1]>(x, s, z, w, steps, zeros, t, v, b)
        y = MaxPool<kernel_shape=[2,2]>(k)"""
    path = saved(tmp_path / "m.onnx", "uint8[n,8,h,d] x", body, **weights)
    net, x = mx.onnx.import_to_gluon(path), (normal(2, 8, 6, 5) * 20 + 120).astype("uint8")
    (expected,), x = in_runtime(path, {"x": x}), mx.nd.array(x, dtype="uint8")
    np.testing.assert_array_equal(net(x).asnumpy(), expected, strict=True)
    assert reads_codes(net, x)
    symbol, arrays, _ = mx.onnx.import_model(path)
    mx.onnx.export_model(symbol, arrays, [x.shape], ["uint8"], tmp_path / "again.onnx")
    assert_agree(in_runtime(tmp_path / "again.onnx", {"x": x.asnumpy()}), [expected])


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
    steps = measure(lambda: net(x), 1).steps
    assert not [step for step in steps if step.about.kernel.startswith("numpy")]
    others = [step.about for step in steps if not step.flops]
    assert (600, 40) not in [operand.shape for step in others for operand in step.inputs]


@pytest.mark.parametrize(
    ("product", "shape"), [("MatMulInteger", (4, 4)), ("ConvInteger", (4, 4, 1))]
)
def test_the_steps_after_an_integer_product_can_be_trained(tmp_path, product, shape):
    body = DYNAMIC.replace("MatMulInteger", product)
    weights = {"w": codes("int8", *shape), "steps": np.ones(4, "f4"), "bias": np.zeros(4, "f4")}
    net = mx.onnx.import_to_gluon(saved(tmp_path / "m.onnx", "float[n,t,4] x", body, **weights))
    with mx.autograd.record():
        y = net(mx.nd.array(normal(2, 4, 4)))
    y.backward()
    assert_agree([net.collect_params()["steps"].grad().asnumpy()], [y.asnumpy().sum((0, 1))])


def in_qdq_form(path, product, weight, axis, zero):
    body = f"""k = QuantizeLinear(x, s, z) a = DequantizeLinear(k, s, z)
        b = DequantizeLinear<axis={axis}>(w, steps, zeros) y = {product}"""
    count, rank = weight[axis], 3 if "MatMul" in product else len(weight)
    weights = {"s": np.float32(0.02), "z": zero, "w": (normal(*weight) * 20).astype("int8")}
    weights |= {"steps": abs(normal(count)), "zeros": np.zeros(count, "int8"), "c": normal(count)}
    return saved(path, f"float[{','.join('nhwd'[:rank])}] x", body, **weights)


@pytest.mark.parametrize(
    ("product", "weight", "axis", "zero", "shapes"),
    [
        ("Conv<pads=[1,2,1,2]>(a, b, c)", (20, 8, 3, 3), 0, np.int8(-40), [(8, 5, 6), (8, 9, 4)]),
        ("Conv<strides=[2,2]>(a, b)", (20, 8, 2, 2), 0, np.uint8(100), [(8, 5, 6), (8, 9, 4)]),
        ("Conv<group=16,pads=[1,1,1,1]>(a, b)", (16, 1, 3, 3), 0, np.uint8(7), [(16, 5, 6)]),
        ("Gemm<transB=1>(a, b, c)", (20, 12), 0, np.uint8(0), [(12,)]),
        ("MatMul(a, b)", (12, 20), 1, np.int8(5), [(3, 12), (4, 12)]),
    ],
)
def test_products_in_qdq_form_multiply_codes(tmp_path, product, weight, axis, zero, shapes):
    path = in_qdq_form(tmp_path / "m.onnx", product, weight, axis, zero)
    net, reference = mx.onnx.import_to_gluon(path), ReferenceEvaluator(at_opset_19(path))
    for batch, shape in enumerate(shapes, 2):
        x = normal(batch, *shape)
        assert_agree([net(mx.nd.array(x)).asnumpy()], reference.run(None, {"x": x}))
    steps = measure(lambda: net(mx.nd.array(x)), 1).steps
    read = [step.about.inputs[0].dtype for step in steps if step.flops and step.about.inputs]
    assert not target().multiplies_int8 or not has_backend() or zero.dtype.name in map(str, read)


def test_unsigned_weights_in_qdq_form_are_multiplied_as_codes(tmp_path):
    body = """a = DequantizeLinear(x, s, z) b = DequantizeLinear(w, s, v)
        y = Conv<pads=[1,1,1,1]>(a, b)"""
    w, x = ((normal(n, 8, 3, 3) * 20 + 120).astype("uint8") for n in (20, 2))
    weights = {"s": np.float32(0.02), "z": np.uint8(110), "v": np.uint8(131), "w": w}
    path = saved(tmp_path / "m.onnx", "uint8[n,8,h,d] x", body, **weights)
    net, given = mx.onnx.import_to_gluon(path), mx.nd.array(x, dtype="uint8")
    assert_agree([net(given).asnumpy()], ReferenceEvaluator(at_opset_19(path)).run(None, {"x": x}))
    assert reads_codes(net, given)


def test_steps_along_the_summed_axis_stay_in_floats(tmp_path):
    path, x = (
        in_qdq_form(tmp_path / "m.onnx", "MatMul(a, b)", (12, 12), 0, np.int8(0)),
        normal(2, 3, 12),
    )
    found = mx.onnx.import_to_gluon(path)(mx.nd.array(x)).asnumpy()
    assert_agree([found], ReferenceEvaluator(at_opset_19(path)).run(None, {"x": x}))


def at_opset_19(path):
    """The first in which the reference has DequantizeLinear."""
    model = onnx.load(path)
    model.opset_import[0].version = 19
    return model


@pytest.mark.parametrize("backend", [True, False])
def test_our_int8_models_export_in_qdq_form(tmp_path, backend):
    S, image, x = mx.sym, mx.sym.var("x"), normal(4, 8, 6, 6)
    maps = S.Convolution(image, kernel=(3, 3), pad=(1, 1), num_filter=8, name="conv")
    maps = S.Activation(S.BatchNorm(maps, fix_gamma=False, name="bn") + image, "relu")
    pooled = S.Pooling(maps, kernel=(2, 2), stride=(2, 2), pool_type="max")
    net = S.FullyConnected(pooled, num_hidden=5, name="fc")
    shapes = dict(zip(net.list_arguments()[1:], net.infer_shape(x=x.shape)[0][1:]))
    args = {name: mx.nd.array(normal(*shape)) for name, shape in shapes.items()}
    states = {name: mx.nd.ones(8) for name in net.list_auxiliary_states()}
    quantization = mx.contrib.quantization
    quantize = quantization.quantize_model_mkldnn if backend else quantization.quantize_model
    data = mx.io.NDArrayIter({"x": x}, batch_size=4)
    options = {"calib_mode": "naive", "calib_data": data, "quantized_dtype": "auto"}
    symbol, args, states = quantize(net, args, states, ["x"], None, **options)
    path = tmp_path / "m.onnx"
    mx.onnx.export_model(symbol, args | states, [x.shape], ["float32"], path, dynamic=True)
    # A value halfway between two codes may round either way.
    assert_agree(in_runtime(path, {"x": x[:3]}), in_remx(symbol, {"x": x[:3]}, args, states), 0.02)
    graph = onnx.load(path).graph
    kinds = {node.output[0]: node.op_type for node in graph.node}
    factors = [
        kinds.get(k) for x in graph.node if x.op_type in ("Conv", "Gemm") for k in x.input[:2]
    ]
    assert not backend or factors == ["DequantizeLinear"] * 4
