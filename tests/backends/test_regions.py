"""Grouped, transposed and wide convolutions of every rank, beside plain sums in float64."""

import numpy as np
import pytest
from backends.terms import assert_within_terms
from compiler.ways import kernel_names

import mxnet as mx
from remx.backends.target import target

pytestmark = pytest.mark.needs("llvm")

IM2COL = ["im2col transposed", "im2col weight gradient"]
# The data's shape, the weight's, the stride, the dilation, the padding, and parts of kernels' names.
CASES = {
    "strided": ((2, 70, 9, 8), (40, 70, 3, 3), 2, 1, 1, ["by filters"]),
    "phases without taps": ((3, 64, 7, 8), (5, 64, 1, 2), 3, 1, 0, ["by filters"]),
    "stride shares a factor with dilation": ((2, 32, 50), (3, 32, 5), 4, 6, 9, ["by filters"]),
    "to an image": ((4, 2, 29, 28), (48, 2, 4, 4), 2, 1, 1, ["scattering in place to planes"]),
    "as wide as the data": ((3, 1, 6, 70), (20, 1, 3, 70), 1, 1, 0, ["direct"]),
    "nearly as wide": ((3, 1, 6, 71), (20, 1, 3, 70), 1, 1, 0, ["scattering"]),
    "wide in groups": ((2, 6, 9, 40), (120, 2, 5, 35), 2, 1, 1, ["scattering"]),
    "small groups": ((2, 36, 7, 9), (36, 4, 3, 3), 2, 1, 1, ["by groups", "linewise"]),
    "multiplier": ((1, 7, 4, 5, 6), (21, 1, 2, 3, 3), 1, 2, 2, ["by groups", "linewise"]),
    "large depthwise": ((1, 3, 14, 30), (3, 1, 13, 21), 1, 1, 7, ["linewise"]),
    "long depthwise": ((2, 35, 45), (35, 1, 19), 1, 1, 9, ["sliding"]),
    "spaced depthwise": ((1, 20, 21, 113), (20, 1, 4, 21), 2, 2, 1, ["sliding"]),
    "depthwise in patches": ((1, 20, 37, 45), (20, 1, 5, 5), 1, 1, 2, ["sliding"]),
    "line": ((2, 70, 131), (65, 70, 3), 1, 1, 1, ["winograd4"]),
    "dilated line": ((1, 64, 203), (64, 64, 3), 1, 5, 5, ["winograd4"]),
    "line of five": ((2, 70, 41, 3), (65, 70, 5, 1), 1, 1, 0, ["winograd4"]),
    "line of seven": ((1, 64, 203), (64, 64, 7), 1, 3, 9, ["winograd4"]),
    "long line": ((2, 48, 700), (48, 48, 15), 1, 1, 7, ["winograd4 by phases"]),
    "strided volume": ((1, 12, 5, 40, 44), (64, 12, 3, 6, 6), 2, 1, 2, ["winograd4 by phases"]),
    "strided line": ((2, 64, 1001), (96, 64, 8), 4, 1, 2, ["winograd4 by phases"]),
    "line of six": ((1, 64, 203), (64, 64, 6), 1, 2, 4, ["winograd4"]),
    "along time": ((2, 64, 10, 3, 5), (64, 64, 3, 1, 1), 1, 1, 0, ["winograd4"]),
    "large windows": ((2, 35, 6, 19), (40, 35, 5, 5), 1, 1, 2, ["border"]),
    "large groups": ((2, 40, 30), (64, 20, 3), 1, 1, 4, ["by filters"]),
    "pictures": ((2, 4, 5, 40), (6, 2, 3, 5), 1, 2, 3, ["planar"]),
    "dilated": ((2, 33, 23, 15), (40, 33, 3, 3), 1, 2, 2, ["winograd4", "winograd4 weight"]),
    "uneven sheets": ((2, 32, 25, 13), (32, 32, 3, 3), 1, 3, 3, ["winograd4", "winograd4 weight"]),
    "volume": ((1, 32, 5, 12, 16), (32, 32, 3, 3, 3), 1, 1, 1, ["winograd4", "winograd4 weight"]),
    "gaps": ((2, 19, 11, 14), (7, 19, 2, 2), 4, 1, 1, ["without gaps"]),
    "dilated gaps": ((2, 6, 9, 8, 13), (20, 6, 2, 4, 1), 4, 2, 0, ["without gaps", "to planes"]),
    "many filters": ((3, 1, 4, 140), (30, 1, 2, 3), 4, 1, 1, ["planar"]),
    "shallow groups": ((2, 24, 3, 100), (16, 3, 1, 2), 3, 1, 0, ["planar"]),
    "pointwise": ((2, 74, 5, 61), (70, 37, 1, 1), 1, 1, 0, IM2COL),
    "unfolded": ((2, 19, 9, 130), (2, 19, 2, 3), 3, 2, 1, IM2COL),
    "deep": ((1, 6, 5), (1800, 3, 3), 2, 1, 1, ["by terms"]),
}


def plain_convolution(x, w, head, stride, dilation, pad):
    """The output and both gradients, a tap at a time."""
    groups, counts = x.shape[1] // w.shape[1], head.shape[2:]
    padded = np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * len(counts))
    maps = head.reshape(len(x), groups, len(w) // groups, -1)
    out, by_data, by_weight = np.zeros_like(maps), np.zeros_like(padded), np.zeros_like(w)
    for tap in np.ndindex(w.shape[2:]):
        lines = [slice(t * dilation, None, stride) for t in tap]
        cells = [..., *map(slice, counts)]
        seen = padded[(..., *lines)][tuple(cells)].reshape(len(x), groups, w.shape[1], -1)
        taps, reached = w[(..., *tap)].reshape(groups, -1, w.shape[1]), by_data[(..., *lines)]
        out += np.einsum("gfc,ngcp->ngfp", taps, seen)
        back = np.einsum("gfc,ngfp->ngcp", taps, maps)
        reached[tuple(cells)] += back.reshape(x.shape[:2] + counts)
        by_weight[(..., *tap)] = np.einsum("ngfp,ngcp->gfc", maps, seen).reshape(w.shape[:2])
    inside = (..., *(slice(pad, pad + size) for size in x.shape[2:]))
    return out.reshape(head.shape), by_data[inside], by_weight


def convolver(data, weight, stride, dilation, pad):
    rank = len(weight) - 2
    options = {"stride": (stride,) * rank, "dilate": (dilation,) * rank, "pad": (pad,) * rank}
    options |= {"kernel": weight[2:], "num_filter": weight[0], "num_group": data[1] // weight[1]}
    block = mx.gluon.nn.HybridLambda(lambda F, x, w: F.Convolution(x, w, no_bias=True, **options))
    block.hybridize()

    def convolve(x, w, head):
        x, w = mx.nd.array(x), mx.nd.array(w)
        x.attach_grad()
        w.attach_grad()
        with mx.autograd.record():
            out = block(x, w)
        out.backward(mx.nd.array(head))
        return out.asnumpy(), x.grad.asnumpy(), w.grad.asnumpy()

    return convolve


def operands(rng, data, weight, stride, dilation, pad):
    room = [n + 2 * pad - (k - 1) * dilation - 1 for n, k in zip(data[2:], weight[2:])]
    head = data[0], weight[0], *(cells // stride + 1 for cells in room)
    return [rng.standard_normal(shape, "f4").astype("f8") for shape in (data, weight, head)]


def check(convolve, arrays, geometry, tolerance=1e-4):
    with np.errstate(invalid="ignore"):
        expected = plain_convolution(*arrays, *geometry)
        terms = plain_convolution(*map(abs, arrays), *geometry)
    for three in zip(convolve(*arrays), expected, terms):
        assert_within_terms(*three, tolerance=tolerance)


@pytest.mark.parametrize("case", CASES)
def test_each_element_has_exactly_its_own_terms(case, plans, monkeypatch):
    *layer, kernels = CASES[case]
    cost = 0 if kernels == IM2COL else np.inf  # or it would take many layers that are this small
    monkeypatch.setattr("remx.backends.llvm.products.im2col.Problem.cost", lambda *_: cost)
    convolve, rng = convolver(*layer), np.random.default_rng(0)
    check(convolve, operands(rng, *layer), layer[2:])
    for position, marker in enumerate([np.nan, np.inf, -np.inf] * 2):
        arrays = operands(rng, *layer)
        spoiled = arrays[position % 3]
        spoiled.flat[0 if position < 3 else rng.integers(spoiled.size)] = marker
        check(convolve, arrays, layer[2:])
    names = kernel_names(plans)
    assert all(name.startswith("llvm") for name in names), names
    if target().width > 4:  # with narrower vectors, other methods are the cheapest
        assert all(any(part in name for name in names) for part in kernels), names


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (3, 2)])
def test_a_deconvolution_of_planes_adds_its_bias_last(side, stride, plans):
    rng, options = np.random.default_rng(0), {"kernel": (side,), "stride": (stride,)}
    w, x, bias = (rng.standard_normal(shape) for shape in ((40, 2, side), (2, 40, 300), 2))
    block = mx.gluon.nn.HybridLambda(
        lambda F, *xs: F.relu(F.Deconvolution(*xs, num_filter=2, no_bias=False, **options))
    )
    block.hybridize()
    found = block(*map(mx.nd.array, (x, w, bias))).asnumpy()
    sums = plain_convolution(np.zeros(found.shape), w, x, stride, 1, 0)[1]
    np.testing.assert_allclose(found, np.maximum(sums + bias[:, None], 0), atol=1e-4)
    assert kernel_names(plans) == ["llvm:convolution:im2col transposed"]


@pytest.mark.parametrize("case", ["strided", "small groups"])
def test_new_sizes_need_few_plans(case, plans):
    (_, channels, *_), weight, *geometry, _ = CASES[case]
    convolve, rng = convolver(*CASES[case][:-1]), np.random.default_rng(0)
    for number in range(20):
        data = 2 + number % 2, channels, 10 + number % 5, 9 + number % 7
        check(convolve, operands(rng, data, weight, *geometry), geometry)
    assert len(set(plans)) <= 8


@pytest.mark.parametrize(
    ("data", "weight"), [((1, 2, 4), (1 << 16, 1, 3)), ((1, 1 << 16, 4), (2, 1 << 15, 3))]
)
def test_long_sums_keep_their_accuracy(data, weight):
    arrays = operands(np.random.default_rng(0), data, weight, 2, 1, 1)
    arrays = [np.full_like(array, np.float32(0.1)) for array in arrays]
    check(convolver(data, weight, 2, 1, 1), arrays, (2, 1, 1), 3e-5)
