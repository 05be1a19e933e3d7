"""An imported model is right at every size of its dynamic axes."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_exchange.running import assert_agree, in_remx, in_runtime, normal, onnx

import mxnet as mx
from remx.formats.onnx import dims

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "cap": 64, "rest": -1}
PRELUDE = "".join(f"{name} = Constant<value_ints=[{x}]>() " for name, x in NUMBERS.items()) + (
    "n = Shape<end=1>(x) t = Shape<start=1>(x) m = Shape<end=1>(z) u = Shape<start=1>(z) "
)


def imported(path, body, inputs="float[n,t] x, float[n,u] z", prelude=PRELUDE):
    header = '<ir_version: 9, opset_import: ["": 19]>'
    onnx.save(onnx.parser.parse_model(f"{header} g ({inputs}) => (y) {{ {prelude} {body} }}"), path)
    symbol, *parameters = mx.onnx.import_model(path)
    return lambda arrays: in_remx(symbol, arrays, *parameters)


HALVED = "f = Cast<to=1>(t) h = Constant<value_float=0.5>() g = Mul(f, h) k = Cast<to=7>(g) "
FOLLOWED = [
    "e = Equal(n, one) d = Add(x, x) y = Where(e, d, x)",
    "k = Min(t, cap) f = Cast<to=1>(k) y = Div(x, f)",
    "k = Mod(t, cap) f = Cast<to=1>(k) y = Add(x, f)",
    "f = Cast<to=1>(u) r = Sqrt(f) j = Concat<axis=1>(x, z) y = Div(j, r)",
    "y = Slice(x, zero, u, one)",
    "k = Min(t, cap) y = Slice(x, zero, k, one)",
    "k = Div(t, two) y = Slice(x, k, t, one)",
    "k = Max(u, three) s = Concat<axis=0>(k, n) y = ConstantOfShape(s)",
    "k = Min(t, cap) d = Sub(cap, k) s = Concat<axis=0>(n, d) p = ConstantOfShape(s) "
    "y = Concat<axis=1>(x, p)",
    HALVED + "y = Slice(x, zero, k, one)",
    "j = Concat<axis=1>(x, z) e = Add(t, u) y = Slice(j, t, e, one)",
    "s = Concat<axis=0>(m, rest) y = Reshape(x, s)",
    "e = Add(t, u) a = Squeeze(t) b = Squeeze(e) c = Squeeze(two) y = Range(a, b, c)",
    "j = Concat<axis=1>(x, x, z) a, y = Split<axis=1, num_outputs=2>(j)",
    "h = Unsqueeze(x, one) y = MaxPool<kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1>(h)",
    "h = Unsqueeze(x, one) j = Concat<axis=2>(h, h) y = Squeeze(j)",
    "y = Slice(x, u, t, one)",
    "k = Sub(t, three) y = Slice(x, zero, k, one)",
    "e = Equal(n, one) k = Where(e, one, two) y = Slice(x, zero, k, one)",
    HALVED.replace("0.5", "0.3") + "y = Slice(x, zero, k, one)",
]


@pytest.mark.parametrize("body", FOLLOWED)
def test_arithmetic_on_sizes_holds_at_every_size(body, tmp_path):
    run = imported(tmp_path / "m.onnx", body)
    for n, t, u in [(1, 1, 1), (3, 6, 2), (2, 5, 9), (1, 100, 70)]:
        inputs = {"x": normal(n, t), "z": normal(n, u)}
        assert_agree(run(inputs), in_runtime(tmp_path / "m.onnx", inputs))


def test_declared_sizes_do_not_bind(tmp_path):
    declared, x = "float[1,6] x, float[1,2] z", normal(4, 6)
    run = imported(tmp_path / "m.onnx", "f = Cast<to=1>(n) y = Div(x, f)", declared)
    assert_agree(run({"x": x, "z": normal(1, 2)}), [x / 4])


def test_axes_of_one_name_may_differ_if_nothing_relies_on_them(tmp_path):
    run = imported(tmp_path / "m.onnx", "j = Concat<axis=0>(x, z) y = Slice(j, zero, m)")
    x, z = normal(2, 6), normal(3, 6)
    assert_agree(run({"x": x, "z": z}), [np.concatenate([x, z[:1]])])


def specified_slice(length, start, end, step):
    start, end = (bound + length if bound < 0 else bound for bound in (start, end))
    top = length - (step < 0)
    return list(range(min(max(start, 0), top), min(max(end, -(step < 0)), top), step))


@pytest.mark.parametrize("step", [1, -2])
@pytest.mark.parametrize("source", ["dynamic", "fixed", "stored"])
def test_a_slice_clamps_its_bounds_as_specified(source, step, tmp_path):
    for start, end in itertools.product(
        [-(2**63), -4, 2, 2**31 - 1], [-(2**63), -6, -3, 2**63 - 1]
    ):
        named = {"b": start, "e": end, "a": 0, "s": step}
        body = "".join(f"{name} = Constant<value_ints=[{x}]>() " for name, x in named.items())
        body += (
            "d = Constant<value_floats=[0.0, 1.0, 2.0]>() " if source == "stored" else "d = Abs(x) "
        )
        body += "p = Slice(d, b, e, a, s) y = Concat<axis=0>(p, x)"
        run = imported(
            tmp_path / "m.onnx", body, f"float[{'n' if source == 'dynamic' else 3}] x", ""
        )
        for length in (1, 3, 8) if source == "dynamic" else (3,):
            (found,) = run({"x": np.arange(length, dtype="float32")})
            assert found[:-length].tolist() == specified_slice(length, start, end, step)


@pytest.mark.parametrize("fmod", [0, 1])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("float", np.float32([0, -0.0, 2.5, -7, 3, np.inf, -np.inf, np.nan])),
        ("int8", np.int8([-128, -7, 2, 3, 127])),
    ],
)
def test_mod_has_the_sign_and_the_nans_of_numpys(kind, values, fmod, tmp_path):
    inputs = f"{kind}[n,1] x, {kind}[n] z"
    run = imported(tmp_path / "m.onnx", f"y = Mod<fmod={fmod}>(x, z)", inputs, "")
    with np.errstate(all="ignore"):
        expected = (np.fmod if fmod else np.mod)(values[:, None], values)
    np.testing.assert_array_equal(run({"x": values[:, None], "z": values})[0], expected)


def test_an_exported_open_size_follows_the_input_at_every_size(tmp_path):
    data = mx.sym.var("x")
    thinned = mx.sym.Pooling(data, kernel=(2,), stride=(2,)).reshape((-1, 1))
    symbol = mx.sym.elemwise_add(thinned, mx.sym.ones((0, 1)))
    mx.onnx.export_model(symbol, {}, [(2, 1, 4)], "float32", tmp_path / "m.onnx", dynamic=True)
    for batch in (1, 5):
        x = normal(batch, 1, 4)
        assert_agree(
            in_runtime(tmp_path / "m.onnx", {"x": x}), [x.reshape(-1, 2).max(1)[:, None] + 1]
        )


def test_an_exported_backward_slice_may_start_before_a_dynamic_axis(tmp_path):
    data = mx.sym.var("x")
    symbol = mx.sym.concat(data.slice(begin=(-3,), end=(None,), step=(-1,)), data, dim=0)
    mx.onnx.export_model(symbol, {}, [(4,)], "float32", tmp_path / "m.onnx", dynamic=True)
    for x in (normal(2), normal(6)):
        assert_agree(in_runtime(tmp_path / "m.onnx", {"x": x}), [np.r_[x[-3::-1], x]])


def formulas(parts):
    """Each takes two sizes."""
    by_number = st.sampled_from([operator.floordiv, operator.mod])
    pairs = st.sampled_from([operator.add, operator.sub, operator.mul])
    return st.builds(lambda f, a, b: lambda *x: f(a(*x), b(*x)), pairs, parts, parts) | st.builds(
        lambda f, a, k: lambda *x: f(a(*x), k), by_number, parts, st.integers(1, 4)
    )


LEAVES = [lambda *x: x[0], lambda *x: x[1], *(lambda *_, k=k: k for k in (-2, 1, 3))]
FORMULAS = st.recursive(st.sampled_from(LEAVES), formulas, max_leaves=6)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(FORMULAS, FORMULAS)
def test_a_proved_order_holds_for_all_numbers(first, second):
    unknowns = dims.axis_size(0), dims.axis_size(1)
    if dims.at_most(first(*unknowns), second(*unknowns)):
        for a, b in itertools.product(range(8), range(8)):
            assert first(a, b) <= second(a, b)


def test_stacks_of_matrices_multiply_at_every_size(tmp_path):
    inputs = "float[2,n,d] x, float[2,e,m] z"
    run = imported(tmp_path / "m.onnx", "y = MatMul(x, z)", inputs, prelude="")
    for n, d, m in ((3, 4, 2), (1, 5, 6)):
        x, z = normal(2, n, d), normal(2, d, m)
        assert_agree(run({"x": x, "z": z}), [x @ z])


def test_equal_nodes_are_imported_once_unless_they_draw_numbers(tmp_path):
    path, x = tmp_path / "m.onnx", normal(3, 4).clip(0)
    body = """a = NonZero(x) b = NonZero(x) c = Add(a, b) f = Cast<to=1>(c)
        p = RandomNormalLike(f) q = RandomNormalLike(f) d = Sub(p, q) y = Concat<axis=0>(f, d)"""
    (found,) = imported(path, body, "float[n,t] x", "")({"x": x})
    np.testing.assert_array_equal(found[:2], 2 * np.array(x.nonzero()))
    assert found[2:].all() and mx.onnx.import_model(path)[0].tojson().count("NonZero") == 1
