"""The int8 and bfloat16 kernels, against the NumPy ones in float64 on the same values."""

import platform

import numpy as np
import pytest
from compiler.ways import kernel_names, normal, reference, run
from ml_dtypes import bfloat16

import mxnet as mx
from remx.backends.target import target
from remx.core.settings import settings
from remx.runtime.capabilities import features

# The data's shape, the weight's, and the attributes.
LAYERS = {
    "pointwise": ((2, 24, 9, 7), (70, 24, 1, 1), {}),
    "padded": ((2, 20, 9, 7), (33, 20, 3, 3), {"pad": (1, 1), "stride": (2, 1)}),
    "deep": ((1, 400, 6, 6), (20, 400, 3, 3), {"pad": (1, 1), "dilate": (2, 1)}),
    "image": ((2, 3, 15, 21), (16, 3, 5, 5), {"pad": (2, 2), "stride": (2, 2)}),
    "odd channels": ((1, 7, 6, 5), (9, 7, 3, 3), {}),
    "depthwise": ((2, 21, 9, 7), (21, 1, 3, 3), {"pad": (1, 1), "num_group": 21}),
    "grouped": ((1, 16, 5, 5), (8, 8, 3, 3), {"num_group": 2}),
    "winograd": ((3, 64, 20, 20), (64, 64, 3, 3), {"pad": (1, 1)}),
    "dense": ((19, 72), (37, 72), None),
}


def code_bytes():
    """Of the numbers that products of int8 read."""
    if not target().triple or not settings.llvm:
        return 4
    return 1 if target().multiplies_int8 else 4 if target().is_arm else 2


def layer(F, case, *inputs, quantized=False):
    _, weight, attributes = LAYERS[case]
    if attributes is None:
        kind = F.contrib.quantized_fully_connected if quantized else F.FullyConnected
        return kind(*inputs, num_hidden=weight[0], no_bias=True)
    kind = F.contrib.quantized_conv if quantized else F.Convolution
    return kind(*inputs, kernel=weight[2:], num_filter=weight[0], no_bias=True, **attributes)


def check_extreme_codes(case, dtype):
    """Pairs of these products overflow 16 bits."""
    rng = np.random.default_rng(0)
    data = rng.choice([0, 255, 254] if dtype == "uint8" else [-127, 127, 3], LAYERS[case][0])
    weight = rng.choice([-127, 127, 126], LAYERS[case][1])
    with settings.override(accelerate=False):
        expected = layer(mx.nd, case, *(mx.nd.array(x, dtype="float64") for x in (data, weight)))
    codes = mx.nd.array(data, dtype=dtype), mx.nd.array(weight, dtype="int8")
    ends = [mx.nd.array([end]) for end in (-1, 1)]
    found = layer(mx.nd, case, *codes, None, *ends, *ends, quantized=True)[0]
    assert found.dtype == np.int32
    # Sums in 32 bits are exact until they become float32. Other processors may use Winograd's kernel.
    slack = 0 if code_bytes() < 4 else 1e-5 * np.abs(expected.asnumpy()).max()
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), 2**-24, slack)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("case", LAYERS)
def test_products_of_codes(case, dtype, plans):
    check_extreme_codes(case, dtype)
    read = [s.inputs[0].type.dtype.itemsize for p in plans for s in p.steps if s.op.heavy]
    assert read == [{"odd channels": 4, "grouped": 4, "depthwise": 1}.get(case, code_bytes())]


@pytest.mark.needs("llvm")
@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize(("channels", "dtype"), [(68, "int8"), (1824, "uint8")])
def test_winograd_on_codes_is_exact(size, channels, dtype, plans, monkeypatch):
    """The first filter's sums come near 2 ** 29, and the transforms near 2 ** 15."""
    if target().is_arm:
        pytest.skip("only x86's products of 16 bits take it")
    monkeypatch.setattr("remx.backends.llvm.products.winograd.time_shares", lambda *_: {size: 0})
    rng, (low, high) = np.random.default_rng(0), (0, 255) if dtype == "uint8" else (-128, 127)
    data = rng.integers(high - 5, high + 1, (1, channels, 11 + size, 11))
    signs = np.array([1, -1, -1, 1, 1, 1])  # of the first row of the data's transform
    data[0, :2, 3:9, :6] = np.where([np.outer(signs, signs) * s > 0 for s in (1, -1)], high, low)
    weight = rng.integers(-127, 128, (45, channels, 3, 3))
    weight[0], weight[1, :, ::2] = -128, 127
    options = {"kernel": (3, 3), "pad": (1, 0), "num_filter": 45, "no_bias": True}
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(data[0], [(0, 0), (1, 1), (0, 0)]), (3, 3), (1, 2)
    )
    expected = np.tensordot(weight.astype("f8"), windows.astype("f8"), ([1, 2, 3], [0, 3, 4]))
    ends = [mx.nd.array([end]) for end in (-1, 1)]
    codes = mx.nd.array(data, dtype=dtype), mx.nd.array(weight, dtype="int8")
    found = mx.nd.contrib.quantized_conv(*codes, None, *ends, *ends, **options)[0]
    np.testing.assert_array_equal(found.asnumpy()[0], expected.astype("f4"))
    assert f"llvm:convolution:winograd{size}" in kernel_names(plans)


def check_bfloat16(case):
    def function(F, x, w):
        return [F.tanh(layer(F, case, x, w) * 0.03125)]

    values = [x.astype(bfloat16).astype("f4") for x in normal(*LAYERS[case][:2])]
    expected = reference(function, values, training=True)
    for found, exact in zip(run(function, values, "hybridized", bfloat16, True), expected):
        assert found.dtype == bfloat16
        np.testing.assert_allclose(found.astype("f8"), exact, 0, np.abs(exact).max() / 50)


@pytest.mark.parametrize("case", LAYERS)
@pytest.mark.needs("llvm")
def test_bfloat16_values_and_gradients(case, plans):
    check_bfloat16(case)
    if "MKLDNN" in features():  # it takes the products that our kernels decline
        assert not [name for name in kernel_names(plans) if name.startswith("numpy")]


@pytest.mark.parametrize("dtype", [bfloat16, np.float16])
def test_clamping_keeps_the_rounding_before_it(dtype):
    def function(F, x):
        y = F.cast(x, dtype=np.dtype(dtype).name)
        return [F.relu(F.cast(y, dtype="float32")), F.cast(F.clip(y, -0.5, 1.5), dtype="float32")]

    (x,) = normal((40, 50))
    rounded = x.astype(dtype).astype("f4")
    found = run(function, [x], "hybridized")
    np.testing.assert_array_equal(found, [np.maximum(rounded, 0), np.clip(rounded, -0.5, 1.5)])


def check_rounding():
    values = np.random.default_rng(0).integers(2**32, size=1 << 15, dtype="u4").view("f4")
    values[:4] = 1 + 2.0**-8, 1 + 3 * 2.0**-8, np.inf, 3.4e38
    values = values[~(np.abs(values) < 1e-37)]  # the instruction makes subnormal numbers zero
    found = mx.nd.array(values).astype("bfloat16").asnumpy()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found.astype("f4"), values.astype(bfloat16).astype("f4"))


@pytest.mark.needs("llvm")
def test_rounding_to_bfloat16_takes_ties_to_even_and_keeps_nan(plans):
    check_rounding()
    assert kernel_names(plans) == ["llvm:loop:Cast"]


@pytest.mark.parametrize(
    "variables",
    [{"REMX_MAX_ISA": "AVX2"}, {"REMX_MAX_ISA": "AVX2_VNNI"}, {"REMX_LLVM": "0"}],
    ids=str,
)
def test_lesser_processors_give_the_same_results_and_one_warning(fresh_python, variables):
    if "REMX_MAX_ISA" in variables and platform.machine().lower() in ("aarch64", "arm64"):
        pytest.skip("caps x86's instructions")
    program = """
        from precision.test_narrow_kernels import *
        check_extreme_codes("padded", "uint8"), check_extreme_codes("dense", "int8")
        check_bfloat16("pointwise"), check_rounding()
        for _ in range(2):
            mx.contrib.amp.convert_symbol(mx.sym.var("x") + 1, "bfloat16")
    """
    assert fresh_python(program, **variables).stderr.count("no bfloat16 instructions") == 1
