"""Shapes that reach each of our own kernels, with the kernel that each must become."""

import numpy as np
import pytest
from compiler.ways import as_array, assert_close, check, kernel_names, normal, run

import mxnet as mx
from remx.backends.contention import throttle
from remx.core.settings import settings

# The data's shape, the weight's, the attributes, and parts of the kernels' names.
CASES = {
    "winograd": (
        (3, 40, 17, 22),
        (70, 40, 3, 3),
        {"pad": (1, 1)},
        ["winograd4 weight", "winograd4"],
    ),
    "winograd unpadded": ((2, 48, 19, 14), (48, 48, 3, 3), {}, ["winograd"]),
    "winograd small": ((16, 96, 2, 6), (96, 96, 3, 3), {"pad": (1, 1)}, ["winograd2"]),
    "deep": ((2, 100, 9, 9), (70, 100, 3, 3), {"stride": (2, 2)}, ["direct", "direct weight"]),
    "streamed": ((55, 900, 2, 3), (20, 900, 1, 1), {}, ["direct"]),
    "few channels": ((2, 3, 21, 20), (40, 3, 5, 5), {"stride": (2, 2), "pad": (2, 2)}, ["border"]),
    "planar": ((2, 3, 9, 70), (5, 3, 3, 5), {"pad": (1, 2), "dilate": (2, 1)}, ["planar"]),
    "planar 3-D": (
        (1, 2, 3, 8, 75),
        (4, 2, 2, 3, 7),
        {"stride": (1, 2, 2), "pad": (1, 1, 3)},
        ["planar"],
    ),
    "depthwise": (
        (2, 40, 14, 14),
        (40, 1, 3, 3),
        {"pad": (1, 1), "num_group": 40},
        ["depthwise weight"],
    ),
    "depthwise strided": (
        (3, 20, 13, 18),
        (20, 1, 5, 5),
        {"pad": (2, 2), "stride": (2, 2), "num_group": 20},
        ["depthwise"],
    ),
}


def convolution(weight_shape, **attributes):
    attributes |= {"kernel": weight_shape[2:], "num_filter": weight_shape[0]}
    return lambda F, x, w, b: [F.tanh(F.Convolution(x, w * 0.05, b, **attributes))]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.needs("llvm")
def test_values_gradients_and_kernels(case, plans):
    data, weight, attributes, kernels = CASES[case]
    check(convolution(weight, **attributes), normal(data, weight, weight[:1]), ("hybridized",))
    names = kernel_names(plans)
    assert all(any(part in name for name in names) for part in kernels), names
    assert all(name.startswith("llvm") for name in names)


def test_winograd_can_be_turned_off(plans):
    data, weight, attributes, _ = CASES["winograd"]
    with settings.override(winograd=False):
        check(convolution(weight, **attributes), normal(data, weight, weight[:1]), ("hybridized",))
    assert not any("winograd" in name for name in kernel_names(plans))


@pytest.mark.parametrize("case", ["winograd", "deep", "depthwise"])
def test_fewer_threads_give_the_same_bits(case, monkeypatch):
    data, weight, attributes, _ = CASES[case]
    arguments = convolution(weight, **attributes), normal(data, weight, weight[:1]), "hybridized"
    monkeypatch.setattr(throttle, "next_look", float("inf"))
    results, before = [], throttle.limit.value
    try:
        for limit in (64, 1):
            throttle.limit.value = limit
            results.append(run(*arguments, training=True))
    finally:
        throttle.limit.value = before
    for many, one in zip(*results):
        np.testing.assert_array_equal(many, one)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 37, 50), (0, 2, 1)),
        ((2, 2, 30, 41), (2, 0, 3, 1)),
        ((130, 3, 70), (2, 1, 0)),
        ((2, 301, 3), (0, 2, 1)),
    ],
)
@pytest.mark.needs("llvm")
def test_transposition(shape, axes, plans):
    (values,) = normal(shape)
    (found,) = run(lambda F, x: [F.transpose(x, axes)], [values], "hybridized")
    np.testing.assert_array_equal(found, values.transpose(axes))
    assert kernel_names(plans) == ["llvm:reorder:transposing"]


@pytest.mark.parametrize("name", ["sgd", "nag", "adam"])
def test_one_kernel_updates_all_weights_like_separate_calls(name):
    shapes = [(1,), (33,), (70, 9, 3, 3), (40000,)]
    options = {"wd": 0.1, "clip_gradient": 1.0} | ({} if name == "adam" else {"momentum": 0.9})

    def trained(dtype):
        weights = [as_array(x, dtype) for x in normal(*shapes)]
        updater = mx.optimizer.get_updater(mx.optimizer.create(name, **options))
        for step in range(3):
            gradients = [as_array(x, dtype, last=True) for x in normal(*shapes, seed=step + 1)]
            updater(list(range(len(shapes))), gradients, weights)
        return np.concatenate([weight.asnumpy().ravel() for weight in weights])

    with settings.override(accelerate=False):
        expected = trained("float64")
    assert_close(trained("float32"), expected)
    np.testing.assert_allclose(trained("float64"), expected, 0, 1e-14)


@pytest.mark.parametrize("channels", [3, 64, 70])
@pytest.mark.needs("llvm")
def test_resizing_and_its_gradient(channels, plans):
    from remx.backends.llvm.language.values import WIDTH

    def resized(F, x):
        grown = F.contrib.BilinearResize2D(x, height=13, width=6)
        return [grown, F.contrib.AdaptiveAvgPooling2D(x, output_size=(2, 4))]

    check(resized, normal((2, channels, 7, 9)), ("eager", "hybridized"))
    # A line of 6 fills a vector only on Arm.
    kernel = "lines" if channels < WIDTH <= 6 else "pixels"
    assert f"llvm:resampling:{kernel}" in kernel_names(plans)


@pytest.mark.parametrize("size", [(13, 61), (3, 16), (40, 17)])
@pytest.mark.needs("llvm")
def test_resizing_few_channels(size, plans):
    def resized(F, x):
        grown = F.contrib.BilinearResize2D(x, height=size[0], width=size[1])
        picture = F.image.resize(x.transpose((0, 2, 3, 1)), size=size[::-1], interp=2)
        return [grown, picture, F.UpSampling(x, scale=3, sample_type="nearest")]

    (x,) = normal((2, 3, 17, 35))
    check(resized, [x], ("eager", "hybridized"))
    assert "llvm:resampling:lines" in kernel_names(plans)
    x[0, 1, 5, 0] = np.nan
    check(resized, [x], ["hybridized"], [False])


@pytest.mark.parametrize("shape", [(90,), (5, 90), (3, 4, 90)])
def test_a_filter_over_lines_of_any_rank(shape, plans):
    data, weight = normal(shape, (3,) * len(shape))
    arrays = (mx.nd.array(x[None, None]) for x in (data, weight))
    options = {"kernel": weight.shape, "pad": (1,) * len(shape), "num_filter": 1, "no_bias": True}
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(data, 1), weight.shape)
    expected = np.tensordot(windows.astype("f8"), weight, len(shape))
    found = mx.nd.Convolution(*arrays, **options).asnumpy()
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-5)
    assert "llvm:convolution:planar" in kernel_names(plans)
