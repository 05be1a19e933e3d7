"""Winograd's kernels on hard data: each element is held to the magnitudes of its own terms."""

import numpy as np
import pytest
from backends.terms import assert_within_terms, check_convolution, hard_cases, plain_convolution
from compiler.ways import kernel_names

import mxnet as mx

pytestmark = pytest.mark.needs("llvm")

# The data's shape, the filters, the padding, and the side of the tile.
LAYERS = [((2, 35, 21, 18), 50, 1, 4), ((3, 32, 16, 19), 32, 0, 4), ((4, 32, 9, 10), 40, 1, 2)]


@pytest.mark.parametrize(("shape", "filters", "pad", "size"), LAYERS)
def test_an_element_depends_only_on_its_own_terms(plans, monkeypatch, shape, filters, pad, size):
    monkeypatch.setattr("remx.backends.llvm.products.winograd.time_shares", lambda *_: {size: 0})
    result = (shape[0], filters, *(length + 2 * pad - 2 for length in shape[2:]))
    shapes = shape, (filters, shape[1], 3, 3), result
    for name, *arrays in hard_cases(np.random.default_rng(0), shapes):
        check_convolution(*arrays, name, pad=pad)
    names = kernel_names(plans)
    assert f"llvm:convolution:winograd{size}" in names
    assert f"llvm:convolution:winograd{size} weight gradient" in names


@pytest.mark.parametrize("pad", [0, 2, 4])
def test_an_element_of_five_by_five_depends_only_on_its_own_terms(plans, pad):
    shapes = (2, 35, 17, 14), (50, 35, 5, 5), (2, 50, 13 + 2 * pad, 10 + 2 * pad)
    for name, *arrays in hard_cases(np.random.default_rng(0), shapes):
        check_convolution(*arrays, name, pad=pad)
    assert kernel_names(plans).count("llvm:convolution:winograd4") >= 2


@pytest.mark.parametrize("taps", [2, 3, 4, 5, 7])
def test_an_element_of_a_line_depends_only_on_its_own_terms(plans, taps):
    shapes = (2, 64, 7, 22), (64, 64, 3, taps), (2, 64, 7, 22)
    for name, x, w, _ in hard_cases(np.random.default_rng(0), shapes):
        x, w = x.astype("f4"), w[:, :, 1:2].astype("f4")
        found = mx.nd.Convolution(
            mx.nd.array(x), mx.nd.array(w), kernel=(1, taps), num_filter=64, no_bias=True
        )
        windows = np.lib.stride_tricks.sliding_window_view(x.astype("f8"), taps, 3)
        with np.errstate(invalid="ignore"):
            expected, terms = (
                np.tensordot(f(windows), f(w[:, :, 0]), ([1, 4], [1, 2])).transpose(0, 3, 1, 2)
                for f in (np.asarray, abs)
            )
        assert_within_terms(found.asnumpy(), expected, terms, name)
    assert "llvm:convolution:winograd4" in kernel_names(plans)


@pytest.mark.parametrize(("size", "side", "pad"), [(4, 4, 1), (2, 5, 2)])
def test_a_strided_element_depends_only_on_its_own_terms(plans, monkeypatch, size, side, pad):
    monkeypatch.setattr("remx.backends.llvm.products.winograd.time_shares", lambda *_: {size: 0})
    monkeypatch.setattr("remx.backends.costs.TRANSFORM_COST", 1)
    shapes = (2, 19, 15, 12), (35, 19, side, side), (2, 35, 7 + side % 2, 6)
    for name, *arrays in hard_cases(np.random.default_rng(0), shapes):
        check_convolution(*arrays, name, pad=pad, stride=2)
    names = kernel_names(plans)
    assert names.count(f"llvm:convolution:winograd{size} by phases") >= 2
    assert f"llvm:convolution:winograd{size} weight gradient by phases" in names


@pytest.mark.parametrize(
    ("side", "taps", "stride", "channels"),
    [(2, 6, 1, 17), (3, 7, 1, 17), (4, 7, 1, 35), (3, 11, 4, 3)],
)
def test_an_element_of_a_long_filter_depends_only_on_its_own_terms(
    plans, monkeypatch, side, taps, stride, channels
):
    def only_this_side(result, windows, *_):
        return {4: 0} if windows.kernel[-1] == side else {}

    monkeypatch.setattr("remx.backends.llvm.products.winograd.time_shares", only_this_side)
    counts = [(length + 4 - taps) // stride + 1 for length in (27, 23)]
    shapes = (2, channels, 27, 23), (35, channels, taps, taps), (2, 35, *counts)
    for name, *arrays in hard_cases(np.random.default_rng(0), shapes):
        check_convolution(*arrays, name, pad=2, stride=stride)
    names = kernel_names(plans)
    assert names.count("llvm:convolution:winograd4 by phases") >= 1 + (stride == 1)
    assert ("llvm:convolution:winograd4 weight gradient by phases" in names) == (side < 4)


@pytest.mark.parametrize("taps", [(3, 3), (4, 4), (5, 5), (1, 2), (1, 7)])
@pytest.mark.parametrize("heavy", [7, 35, 100, 1000])
def test_a_tap_that_outweighs_the_others_in_every_channel_may_meet_a_hole(
    plans, monkeypatch, taps, heavy
):
    monkeypatch.setattr("remx.backends.llvm.products.winograd.time_shares", lambda *_: {4: 0})
    monkeypatch.setattr("remx.backends.llvm.products.choice._LONG_FILTER", 16)
    rng = np.random.default_rng(0)
    x = np.repeat(rng.random((1, 1, 16, 16)) > 0.15, 512, 1).astype("f4")
    w = rng.standard_normal((16, 512, *taps), "f4")
    w[:, :, 0, 0] = heavy
    arrays = map(mx.nd.array, (x, w))
    found = mx.nd.Convolution(*arrays, kernel=taps, num_filter=16, no_bias=True).asnumpy()
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype("f8"), taps, (1, 2))
    expected, terms = (
        np.tensordot(f(w), windows, ([1, 2, 3], [0, 3, 4])) for f in (np.asarray, abs)
    )
    assert_within_terms(found[0], expected, terms)
    assert any("winograd4" in name for name in kernel_names(plans))


@pytest.mark.parametrize(("size", "period"), [(2, 2), (2, 4), (4, 2), (4, 4)])
def test_the_errors_of_repeated_tiles_do_not_swamp_a_small_weight_gradient(
    plans, monkeypatch, size, period
):
    monkeypatch.setattr("remx.backends.llvm.products.winograd.time_shares", lambda *_: {size: 0})
    for floor in (3e-4, 3e-3):
        lattice = np.full((8, 16, 64, 64), floor)
        lattice[..., ::period, ::period] = 1.2345
        check_convolution(lattice, np.ones((16, 16, 3, 3)), lattice, f"over {floor}", pad=1)
    assert f"llvm:convolution:winograd{size} weight gradient" in kernel_names(plans)


def test_a_deconvolution_keeps_a_marker_in_its_window(plans):
    rng = np.random.default_rng(1)
    x, w = rng.standard_normal((2, 32, 18, 18), "f4"), rng.standard_normal((32, 48, 3, 3), "f4")
    x[0, :, 5, 6], x[1, 3, 9, 9], x[1, :, :6] = -9999, np.nan, 0
    found = mx.nd.Deconvolution(*map(mx.nd.array, (x, w)), kernel=(3, 3), num_filter=48)
    image = np.zeros(found.shape)
    expected, terms = (plain_convolution(image, f(w), f(x), 0)[1] for f in (np.asarray, abs))
    assert_within_terms(found.asnumpy(), expected, terms)
    assert "llvm:convolution:winograd4" in kernel_names(plans)
