"""What needs `_onnx` nodes runs, saves, exports and trains like any other symbol."""

import json

import numpy as np
import pytest
from onnx_exchange.running import assert_agree, in_remx, in_runtime, normal, onnx

import mxnet as mx
from remx.compiler import executable
from remx.diagnostics.measuring import measure

WEIGHTS = {"w": normal(6, 6) / 2, "table": normal(40, 6)}
NUMBERS = {"zero": 0, "one": 1, "two": 2, "rest": -1}
PRELUDE = "".join(f"{name} = Constant<value_ints=[{x}]>() " for name, x in NUMBERS.items()) + (
    "n = Shape<end=1>(x) t = Shape<start=1, end=2>(x) half = Constant<value_float=0.5>() "
)
SHAPES = [(1, 3, 6), (4, 5, 6), (2, 8, 6)]


def save(path, body, opset=19, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    model = onnx.parser.parse_model(
        f"{header} g (float[n,t,6] x) => (y) {{ {PRELUDE} {body} }} {functions}"
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in WEIGHTS.items())
    onnx.save(model, path)
    return path


POSITIONS = (
    "p = Slice(table, zero, t) a = Add(x, p) h = MatMul(a, w) r = Mul(n, t) "
    "s = Concat<axis=0>(r, two, rest) g = Reshape(h, s) f = Cast<to=1>(t) q = Sqrt(f) y = Div(g, q)"
)
BRANCHES = (
    "y = If(c) <then_branch = a () => (p) { h = MatMul(x, w) p = Tanh(h) }, "
    "else_branch = b () => (q) { k = Slice(table, zero, t) q = Mul(x, k) }>"
)
MODELS = {
    "shape arithmetic": POSITIONS,
    "branch by a size": "c = Equal(n, one) " + BRANCHES,
    "branch by the data": "m = ReduceSum<keepdims=0>(x) c = Less(m, half) " + BRANCHES,
    "loop": "k = Squeeze(t) last, all = Loop(k, , x) <body = b (int64 i, bool c, s) => (d, u, o) {"
    " d = Identity(c) h = MatMul(s, w) e = Gather(table, i) g = Add(h, e) u = Tanh(g)"
    " o = ReduceMean<keepdims=0>(u) }> z = ReduceSum(all) y = Add(last, z)",
    "scan": "first = ReduceMean<keepdims=0>(x, one) last, y = Scan(first, x) <num_scan_inputs=1,"
    " scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1], body ="
    " b (s, item) => (u, o) { h = MatMul(s, w) g = Add(h, item) u = Tanh(g) o = Neg(u) }>",
    "non-zero": "c = Greater(x, half) i = NonZero(c) j = Transpose(i) h = MatMul(x, w) "
    "v = GatherND(h, j) u = Mul(v, v) y = ScatterND(x, j, u)",
    "computed pad": "m = ReduceMax<keepdims=0>(x) k = Cast<to=7>(m) e = Unsqueeze(k, zero) "
    "p = Concat<axis=0>(zero, e, zero, one, t, zero) h = MatMul(x, w) y = Pad(h, p)",
}


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_after_saving_and_after_exporting(name, tmp_path):
    path, again = save(tmp_path / "m.onnx", MODELS[name], opset=18), tmp_path / "again.onnx"
    mx.model.save_checkpoint(str(tmp_path / "net"), 0, *mx.onnx.import_model(path))
    symbol, args, _ = mx.model.load_checkpoint(str(tmp_path / "net"), 0)
    mx.onnx.export_model(symbol, args, SHAPES[:1], "float32", again, False, True, [("n", "t", 6)])
    for shape in SHAPES:
        inputs = {"x": normal(*shape)}
        expected = in_runtime(path, inputs)
        assert_agree(in_remx(symbol, inputs, args), expected)
        assert_agree(in_runtime(again, inputs), expected)


@pytest.mark.parametrize("name", MODELS)
def test_gradients_agree_with_differences(name, tmp_path):
    block = mx.onnx.import_to_gluon(save(tmp_path / "m.onnx", MODELS[name]))
    block.cast("float64")
    data, weight = mx.nd.array(normal(1, 3, 6), dtype="float64"), block.params["w"]

    def loss():
        return block(data).sin().sum()

    with mx.autograd.record():
        value = loss()
    value.backward()
    direction, start, values = (
        mx.nd.array(normal(6, 6).T, dtype="float64"),
        weight.data().copy(),
        [],
    )
    for step in (1e-6, -1e-6):
        weight.set_data(start + step * direction)
        values.append(loss().asscalar())
    slope = (weight.grad() * direction).sum().asscalar()
    assert slope == pytest.approx((values[0] - values[1]) / 2e-6, rel=1e-5, abs=1e-7)


def test_new_shapes_need_no_new_plan(tmp_path, monkeypatch):
    path = save(tmp_path / "m.onnx", POSITIONS)
    block = mx.onnx.import_to_gluon(path)
    for shape in [(2, 20, 6), (5, 21, 6), (3, 23, 6), (4, 22, 6)]:
        block(mx.nd.ones(shape)).wait_to_read()
    monkeypatch.setattr(executable, "make_plan", None)
    for shape in [(3, 25, 6), (6, 19, 6)]:
        data = normal(*shape)
        assert_agree([block(mx.nd.array(data)).asnumpy()], in_runtime(path, {"x": data}))


def test_shapes_are_inferred(tmp_path):
    symbol = mx.onnx.import_model(save(tmp_path / "m.onnx", POSITIONS))[0]
    assert symbol.infer_shape(x=(4, 5, 6))[1] == [(20, 2, 3)]


@pytest.mark.parametrize(
    "body",
    [
        "h = Relu(x) s = Concat<axis=0>(n, rest) y = Reshape(h, s)",
        "h = MatMul(x, w) s = Concat<axis=0>(n, t, two, rest) y = Reshape(h, s)",
        "s = Concat<axis=0>(n, one, one) k = Slice(table, zero, one) e = Expand(k, s) "
        "y = Concat<axis=1>(e, x)",
    ],
)
def test_what_mxnets_operators_can_say_needs_no_other(body, tmp_path):
    path, inputs = save(tmp_path / "m.onnx", body), {"x": normal(4, 5, 6)}
    symbol, args, _ = mx.onnx.import_model(path)
    assert "_onnx" not in {node["op"] for node in json.loads(symbol.tojson())["nodes"]}
    assert_agree(in_remx(symbol, inputs, args), in_runtime(path, inputs))


def test_a_saved_node_opens():
    program = [
        {"kind": "Shape", "opset": 15, "attributes": {"end": 1}, "output_count": 1, "inputs": [0]},
        {"kind": "Tile", "opset": 15, "attributes": {}, "output_count": 1, "inputs": [0, 1]},
    ]
    attrs = {"input_dtypes": "(float32)", "output_dtypes": "(float32)", "num_args": "1"}

    def loaded(program):
        node = {"op": "_onnx", "name": "y", "inputs": [[0, 0, 0]]}
        node["attrs"] = attrs | {"program": json.dumps(program)}
        nodes = [{"op": "null", "name": "x", "inputs": []}, node]
        return mx.sym.load_json(json.dumps({"nodes": nodes, "heads": [[1, 0, 0]]}))

    assert_agree(in_remx(loaded(program), {"x": normal(3)}), [np.tile(normal(3), 3)])
    for broken in (program[1:], [program[0] | {"kind": "__import__"}], {}):
        with pytest.raises(mx.MXNetError, match="its program cannot be read"):
            loaded(broken)


FUNCTION = """<domain: "own", opset_import: ["": 23]>
Twice <slope> (a) => (b) { h = LeakyRelu<alpha: float = @slope>(a) b = Add(h, h) }"""


@pytest.mark.parametrize(
    "body",
    [
        "y = own.Twice<slope=0.3>(x)",
        "y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, x, x)",
        "g = Gather(w, zero) s = Squeeze(g) y = RMSNormalization(x, s)",
    ],
)
def test_function_bodies_are_written_out(body, tmp_path):
    path = save(tmp_path / "m.onnx", body, 23, FUNCTION)
    block = mx.onnx.import_to_gluon(path)
    for data in (normal(*shape) for shape in SHAPES):
        assert_agree([block(mx.nd.array(data)).asnumpy()], in_runtime(path, {"x": data}))


def test_each_way_through_a_branch_on_a_flag_is_one_plan(tmp_path):
    path = save(tmp_path / "m.onnx", "c = Greater(mode, one) " + BRANCHES)
    model = onnx.load(path)
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("mode", onnx.TensorProto.INT64, [1])
    )
    onnx.save(model, path)
    block, mode = mx.onnx.import_to_gluon(path), mx.nd.zeros(1, dtype="int64")
    for number, shape in zip([0, 2, 1, 7, 2], SHAPES * 2):
        inputs, mode[:] = {"x": normal(*shape), "mode": np.array([number], "int64")}, number
        arguments = mx.nd.array(inputs["x"]), mode
        assert_agree([block(*arguments).asnumpy()], in_runtime(path, inputs))
    steps = measure(lambda: block(*arguments), 1).steps
    assert not any("_onnx" in step.about.kernel for step in steps)
    block.collect_params()["w"].set_data(mx.nd.zeros((6, 6)))
    assert not block(*arguments).asnumpy().any()
    with pytest.raises(mx.MXNetError):
        block(arguments[0], mx.nd.zeros(2, dtype="int64"))


def test_random_numbers_follow_the_seed(tmp_path):
    body = "h = RandomNormalLike<mean=3.0, scale=2.0>(x) y = Add(h, x)"
    block, draws = mx.onnx.import_to_gluon(save(tmp_path / "m.onnx", body)), []
    for seed in (1, 2, 1):
        mx.random.seed(seed)
        draws.append(block(mx.nd.zeros((40, 50, 6))).asnumpy())
    assert (draws[0] == draws[2]).all() and (draws[0] != draws[1]).any()
    assert (draws[0].mean(), draws[0].std()) == pytest.approx((3, 2), abs=0.1)


def test_a_refusal_lists_all_that_is_missing(tmp_path):
    body = "a = own.Absent(x) b = own.Absent(a) c = Equal(n, one) y = If(c) <then_branch = p () =>"
    body += " (p) { p = TfIdfVectorizer(b) }, else_branch = q () => (q) { q = Cast<to=8>(b) }>"
    with pytest.raises(mx.MXNetError) as refusal:
        mx.onnx.import_model(save(tmp_path / "m.onnx", body))
    assert str(refusal.value).splitlines() == [
        "cannot import Absent at node 'a' and 1 more: remx has no operators of the domain own",
        "cannot import TfIdfVectorizer at node 'p': remx has no equivalent of it",
        "cannot import Cast at node 'q': remx has no arrays of STRING",
    ]


@pytest.fixture
def external(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path = save(folder / "m.onnx", POSITIONS)
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 100}
    onnx.save(onnx.load(path), path, **options)
    return path


def test_weights_may_be_in_another_file(external):
    symbol, args, _ = mx.onnx.import_model(external)
    inputs = {"x": normal(4, 5, 6)}
    assert_agree(in_remx(symbol, inputs, args), in_runtime(external, inputs))
    (external.parent / "weights").write_bytes(bytes(200))
    with pytest.raises(mx.MXNetError, match="'weights' does not hold its 960 bytes"):
        mx.onnx.import_model(external)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_weights_cannot_be_outside_the_models_folder(way, external, tmp_path):
    outside = (external.parent / "weights").rename(tmp_path / "weights")
    model = onnx.load(external, load_external_data=False)
    location = {"relative": "../weights", "absolute": str(outside), "link": "weights"}[way]
    if way == "link":
        (external.parent / "weights").symlink_to(outside)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    external.write_bytes(model.SerializeToString())
    with pytest.raises(mx.MXNetError, match="outside the model's folder"):
        mx.onnx.import_model(external)
