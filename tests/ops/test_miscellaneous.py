"""Surrogate gradients, histograms, placement, sketches and patches."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from ops.harness import assert_all_close, assert_close, call, eagerly, gradient, run

import mxnet as mx
from remx.core.errors import MXNetError
from remx.graph.op import Mode, find_op

X = np.array([[0.25, -2.5, 1], [3, 0, -1]])


@pytest.mark.parametrize(
    "name, options, expected, slope",
    [
        ("round_ste", {}, [[0, -3, 1], [3, 0, -1]], 1),
        ("sign_ste", {}, np.sign(X), 1),
        ("gradientmultiplier", {"scalar": -2}, X, -2),
        ("quadratic", {"a": 2, "b": 3, "c": 4}, np.polyval([2, 3, 4], X), 4 * X + 3),
    ],
)
def test_values_and_slopes(name, options, expected, slope):
    assert_close(call(f"_contrib_{name}", X, **options), expected)
    assert_close(gradient(f"_contrib_{name}", X, head=X + 5, **options), (X + 5) * slope)


@pytest.mark.parametrize("power", [1, 2])
def test_svm_gradient_is_that_of_the_hinge_loss(power):
    def loss(scores):
        return 0.5 * np.maximum(1.5 - scores * [[1, -1, -1], [-1, -1, 1]], 0) ** power

    options = {"margin": 1.5, "regularization_coefficient": 0.5, "use_linear": power == 1}
    found = gradient("SVMOutput", X, np.array([0.0, 2]), **options)
    assert_close(found, (loss(X + 1e-6) - loss(X - 1e-6)) / 2e-6)


def test_sparseness_penalty_follows_the_moving_mean():
    op = find_op("IdentityAttachKLSparseReg").parse({"penalty": 2}, Mode(training=True))
    data, mean = np.array([[0.2, 0.4], [0.4, 0.8]]), np.array([0.48, 0.51])
    outputs, inputs, found = run(eagerly(op), [data, np.full(2, 0.5)], [0])
    slope = 1 + 2 * (0.9 / (1 - mean) - 0.1 / mean)
    assert_all_close([outputs[0], inputs[1], found[0]], [data, mean, [slope, slope]])


def test_batch_norm_with_relu():
    vectors = [np.full(3, value) for value in (2.0, 1.0, 0.5, 4.0)]
    found = call("_contrib_BatchNormWithReLU", X, *vectors, eps=0, fix_gamma=False)
    assert_close(found, np.maximum(X + 0.5, 0))


def test_histogram():
    data = mx.nd.array([0, 1, 2, 3, 3, 9])
    edges = mx.sym.histogram(mx.sym.var("x"), bins=mx.sym.var("edges"))
    for found, expected in [
        (mx.nd.histogram(data, 3, (0, 3)), [[1, 1, 3], [0, 1, 2, 3]]),
        (mx.nd.histogram(data, 3), [[3, 2, 1], [0, 3, 6, 9]]),
        (edges.eval(x=data, edges=mx.nd.array([0, 1, 3])), [[1, 4], [0, 1, 3]]),
    ]:
        assert [x.asnumpy().tolist() for x in found] == expected
    with pytest.raises(MXNetError, match="ascending"):
        mx.nd.histogram(data, mx.nd.array([2, 1]))


def test_allclose():
    assert call("_contrib_allclose", [1, np.nan], [1.05, np.nan], rtol=0.1) == 1
    assert call("_contrib_allclose", [1, np.nan], [1, np.nan], equal_nan=False) == 0
    assert call("_contrib_allclose", [1], [1.05]) == 0


@pytest.mark.parametrize("name", ["all_finite", "multi_all_finite"])
def test_finite_checks_accumulate_in_out(name):
    check, verdict, seen = getattr(mx.nd, name), mx.nd.zeros(1), []
    for value, is_first in [(1, True), (2, False), (np.inf, False), (3, False), (4, True)]:
        check(mx.nd.array([value]), init_output=is_first, out=verdict)
        seen.append(verdict.asscalar())
    assert seen == [1, 1, 0, 0, 1]
    with pytest.raises(MXNetError, match="earlier result"):
        check(verdict, init_output=False)


def test_placement():
    assert_close(call("_contrib_index_copy", X, [1], np.ones((1, 3))), [X[0], [1, 1, 1]])
    filled = call("fill_element_0index", [[1, 2], [3, 4]], [7, 8], [1, 0])
    assert_close(filled, [[1, 7], [8, 4]])
    assert_close(call("_onehot_encode", [2, 0], X), np.eye(3)[[2, 0]])
    assert_close(call("_contrib_index_array", X, axes=(1, 0))[1], [[0, 1], [1, 1], [2, 1]])
    out = mx.nd.zeros(2, dtype="int32")
    mx.nd._internal._set_value(3, out=out)
    assert out.asnumpy().tolist() == [3, 3]
    with pytest.raises(MXNetError, match="out of range"):
        call("_contrib_index_copy", X, [2], np.ones((1, 3)))


def test_sketch_and_fourier_transforms():
    found = call("_contrib_count_sketch", X, [2, 0, 2], np.array([1.0, -1, -1]), out_dim=3)
    assert_close(found, X @ [[0, 0, 1], [-1, 0, 0], [0, 0, -1]])
    spectrum = call("_contrib_fft", X)
    waves = X @ np.exp(-2j * np.pi * np.outer(range(3), range(3)) / 3)
    assert_all_close([spectrum[:, ::2], spectrum[:, 1::2]], [waves.real, waves.imag])
    assert_close(call("_contrib_ifft", spectrum), 3 * X)


def test_patches():
    maps = np.arange(40.0).reshape(1, 2, 4, 5)
    windows = sliding_window_view(np.pad(maps, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 2), (2, 3))
    expected = windows[:, :, ::2].transpose(0, 1, 4, 5, 2, 3).reshape(1, 12, 8)
    assert_close(call("im2col", maps, kernel=(3, 2), stride=(2, 1), pad=(1, 0)), expected)
    assert_close(call("col2im", [[[1, 2], [3, 4]]], output_size=(3,), kernel=(2,)), [[[1, 5, 4]]])
    assert_close(call("Crop", maps, h_w=(1, 2), center_crop=True), maps[..., 1:2, 1:3])
    with pytest.raises(MXNetError, match="outside"):
        call("Crop", maps, h_w=(2, 2), offset=(3, 0))


def test_legacy_shapes_refuse_what_could_only_be_empty():
    for name, data, options in [
        ("tile", X, {"reps": (0, 2)}),
        ("diag", X, {"k": 3}),
        ("space_to_depth", np.zeros((1, 1, 0, 2)), {"block_size": 2}),
    ]:
        assert call(name, data, **options).size == 0
        with pytest.raises(MXNetError, match=r"np_shape|no diagonal"):
            call(name, data, np_shape=False, **options)
