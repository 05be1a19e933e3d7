"""Models that other exporters write, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_exchange.running import assert_agree, in_remx, in_runtime, normal, onnx

import mxnet as mx

WEIGHTS = {"w": normal(2, 2, 2, 3), "v": normal(2), "m": normal(6, 6), "table": normal(40, 6)}


def ints(**named):
    return "".join(f"{name} = Constant<value_ints={list(x)}>() " for name, x in named.items())


def save(path, body, shape="n,2,5,6", opset=20):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}]> g (float[{shape}] x) => (y) {{ {body} }}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in WEIGHTS.items())
    onnx.save(model, path)
    return path


def assert_imports(path, *shapes):
    symbol, *parameters = mx.onnx.import_model(path)
    for shape in shapes:
        inputs = {"x": normal(*shape)}
        assert_agree(in_remx(symbol, inputs, *parameters), in_runtime(path, inputs))


SCALES = "s = Constant<value_floats=[1.0, 1.0, 2.0, 3.0]>() "
BODIES = [
    *(f"y = {kind}(x)" for kind in ("Gelu", "HardSwish", "Mish", "Selu", "Softmax", "Dropout")),
    'y = Gelu<approximate="tanh">(x)',
    "h = Add(x, x) f = Floor(h) k = Constant<value_float=2.0>() q = Div(f, k) y = Round(q)",
    "h = Abs(x) y = Mean(x, h, x)",
    'y = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(x, w, v)',
    'y = Conv<auto_pad="SAME_LOWER">(x, w)',
    "y = Conv<pads=[0, 1, 2, 0], dilations=[2, 1]>(x, w)",
    "y = ConvTranspose<pads=[0, 1, 1, 0], strides=[2, 2], output_padding=[1, 0]>(x, w, v)",
    "y = MaxPool<kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x)",
    "y = MaxPool<kernel_shape=[3, 3], pads=[0, 1, 2, 0]>(x)",
    "y = AveragePool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x)",
    'y = AveragePool<kernel_shape=[2, 2], auto_pad="SAME_UPPER">(x)',
    SCALES + 'y = Resize(x, "", s)',
    SCALES + 'y = Resize<mode="linear">(x, "", s)',
    'h = Concat<axis=1>(x, x, x, x) y = DepthToSpace<blocksize=2, mode="CRD">(h)',
    "h = SpaceToDepth<blocksize=1>(x) y = Flatten<axis=2>(h)",
    "h = Flatten<axis=3>(x) y = Gemm<alpha=0.5, beta=2.0>(h, m, h)",
    "h = Transpose<perm=[0, 1, 3, 2]>(x) y = MatMul(m, h)",
    "a, y = Split<axis=2, num_outputs=2>(x)",
    "y = Trilu<upper=0>(x)",
    ints(a=[1, 3]) + "y = ReduceL2<keepdims=0>(x, a)",
    ints(b=[-1, 1], e=[-99, 99], a=[3, 2], s=[-2, 2]) + "y = Slice(x, b, e, a, s)",
    ints(far=[2**63 - 1], a=[3]) + "h = Slice(x, far, far, a) y = Concat<axis=3>(x, h)",
    ints(b=[2**63 - 1], e=[-(2**63) + 1], a=[3], s=[-1]) + "y = Slice(x, b, e, a, s)",
    ints(b=[-(2**63) + 1], e=[2], a=[3]) + "y = Slice(x, b, e, a)",
    ints(s=[2, 5, 6]) + "k = Constant<value_float=1.5>() g = Expand(k, s) "
    "y = LayerNormalization<axis=1>(x, g, g)",
    "y = AveragePool<kernel_shape=[2, 2], dilations=[2, 3], pads=[1, 0, 0, 1]>(x)",
    "a, y = MaxPool<kernel_shape=[2, 3], strides=[2, 1], pads=[1, 0, 0, 1]>(x)",
    "y = LpPool<kernel_shape=[2, 2], p=3>(x)",
    'y = ConvTranspose<auto_pad="SAME_LOWER", strides=[2, 2]>(x, w, v)',
    'y = Einsum<equation="bcij, jk -> bki">(x, m)',
    ints(p=[0, 0, 7, -1, 0, 1, 2, 3]) + 'y = Pad<mode="wrap">(x, p)',
    ints(a=[2]) + "k = Squeeze(a) y = CumSum<exclusive=1, reverse=1>(x, k)",
    "i = ArgMax<axis=3, select_last_index=1>(x) u = ReduceMin(x) j = Shape(i) e = Expand(u, j) "
    'y = ScatterElements<axis=3, reduction="mul">(x, i, e)',
    ints(a=[4]) + "h = Unsqueeze(x, a) y = DFT<onesided=1>(h)",
    *(
        f's = Constant<value_floats=[1.0, 1.0, 0.7, 2.5]>() y = Resize<mode="{mode}", '
        f'coordinate_transformation_mode="{centres}"{more}>(x, "", s)'
        for mode, more in [
            ("nearest", ""),
            ("linear", ""),
            ("linear", ", antialias=1"),
            ("cubic", ""),
        ]
        for centres in ("half_pixel_symmetric", "align_corners", "asymmetric")
    ),
    *(
        "g = Transpose<perm=[0, 3, 2, 1]>(x) "
        f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(x, g)'
        for mode, corners in [("nearest", 0), ("linear", 1), ("cubic", 0)]
        for padding in ("zeros", "border", "reflection")
    ),
    "s = Constant<value_float=0.02>() z = Constant<value=int8 {3}>() "
    "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
    "q, s, z = DynamicQuantizeLinear(x) k, a, b = DynamicQuantizeLinear(m) "
    "y = MatMulInteger(q, k, z, b)",
]


@pytest.mark.parametrize("body", BODIES)
def test_operators(body, tmp_path):
    assert_imports(save(tmp_path / "m.onnx", body), (3, 2, 5, 6))


@pytest.mark.parametrize(
    ("kind", "gates", "options"),
    [
        ("GRU", 3, 'direction="bidirectional"'),
        ("LSTM", 4, 'direction="reverse", input_forget=1'),
        ("RNN", 1, 'activations=["LeakyRelu"], activation_alpha=[0.3], clip=1.5'),
    ],
)
def test_cells_that_the_rnn_operator_lacks(kind, gates, options, tmp_path):
    sides = 1 + ("bidirectional" in options)
    path = save(
        tmp_path / "m.onnx", f"y, h = {kind}<hidden_size=2, {options}>(x, a, b, c, n)", "t,3,6"
    )
    model, rows = onnx.load(path), 2 * gates
    arrays = {
        "a": normal(sides, rows, 6),
        "b": normal(sides, rows, 2),
        "c": normal(sides, 2 * rows),
    }
    for name, x in (arrays | {"n": np.int32([4, 1, 3])}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(x, name))
    onnx.save(model, path)
    assert_imports(path, (4, 3, 6))


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis=2>(x)",
        "y = Clip<min=-0.5, max=0.5>(x)",
        "y = Pad<pads=[0, 0, 1, 2, 0, 0, 0, 1], value=2.0>(x)",
        "h = Slice<starts=[1], ends=[2], axes=[1]>(x) y = Squeeze<axes=[1]>(h)",
    ],
)
def test_an_old_opset(body, tmp_path):
    assert_imports(save(tmp_path / "m.onnx", body, opset=9), (3, 2, 5, 6))


SIZES = ints(zero=[0], two=[2], rest=[-1]) + "n = Shape<end=1>(x) t = Shape<start=1, end=2>(x) "


@pytest.mark.parametrize(
    "body",
    [
        "k = Mul(n, two) s = Concat<axis=0>(t, k, rest) y = Reshape(x, s)",
        "k = Mul(n, t) s = Concat<axis=0>(rest, k) y = Reshape(x, s)",
        "p = Slice(table, zero, t) y = Add(x, p)",
        "k = Add(t, rest) a = Slice(x, k, t, one) y = Add(x, a)",
        "a = Slice(x, t, t, one) y = Concat<axis=1>(x, a)",
        "k = Cast<to=1>(t) y = Div(x, k)",
        "s = Concat<axis=0>(t, one, n) y = Tile(x, s)",
        "a = Squeeze(zero) b = Squeeze(t) c = Squeeze(one) r = Range(a, b, c) y = Gather(table, r)",
    ],
)
def test_shape_arithmetic_follows_dynamic_axes(body, tmp_path):
    path = save(tmp_path / "m.onnx", SIZES + ints(one=[1]) + body, "n,t,6")
    assert_imports(path, (1, 1, 6), (4, 7, 6))


def test_a_block_runs_and_saves(tmp_path):
    body = "p = Abs(v) c = Conv(x, w, v) y = BatchNormalization(c, v, v, v, p)"
    path, data = save(tmp_path / "m.onnx", body), normal(3, 2, 5, 6)
    block = mx.contrib.onnx.import_to_gluon(path, mx.cpu())
    expected = in_runtime(path, {"x": data})
    assert_agree([block(mx.nd.array(data)).asnumpy()], expected)
    mx.model.save_checkpoint(str(tmp_path / "net"), 0, *mx.onnx.import_model(path))
    symbol, args, states = mx.model.load_checkpoint(str(tmp_path / "net"), 0)
    assert len(states) == 2
    assert_agree(in_remx(symbol, {"x": data}, args, states), expected)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = TfIdfVectorizer(x)", "cannot import TfIdfVectorizer at node 'y': remx has no"),
        (SCALES + 'y = Resize<mode="area">(x, "", s)', "mode='area'"),
        ("y = Cast<to=17>(x)", "no arrays of FLOAT8E4M3FN"),
        ("y = RandomNormalLike<seed=1.0>(x)", "seed=1.0"),
        ("y = Relu(absent)", "absent"),
    ],
)
def test_refusals_name_their_cause(body, words, tmp_path):
    with pytest.raises(mx.MXNetError, match=words):
        mx.onnx.import_model(save(tmp_path / "m.onnx", body))


@pytest.mark.parametrize("length", [0, 200])
def test_a_truncated_file_is_named(length, tmp_path):
    path = save(tmp_path / "m.onnx", "y = Relu(x)")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(mx.MXNetError, match=r"m\.onnx is not a whole ONNX model"):
        mx.onnx.import_model(path)
