"""Convolutions by plain sums in float64, and a judge that holds each element to its own terms."""

import numpy as np

import mxnet as mx

NAMES = ("output", "data gradient", "weight gradient")


def plain_convolution(x, w, head, pad, stride=1, groups=1):
    """The output and both gradients. Only the forward pass has terms in the padding."""
    x, w, head = (np.asarray(a, np.float64) for a in (x, w, head))
    (count, _, height, width), side = head.shape, w.shape[-1]
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    padded = padded.reshape(count, groups, -1, *padded.shape[2:])
    w = w.reshape(groups, -1, *w.shape[1:])
    head = head.reshape(count, groups, -1, height * width)
    out, by_data, by_weight = np.zeros_like(head), np.zeros_like(padded), np.zeros_like(w)
    with np.errstate(invalid="ignore"):
        for i, j in np.ndindex(side, side):
            cells = np.s_[..., i : i + height * stride : stride, j : j + width * stride : stride]
            taps, seen = (
                w[..., i, j].copy(),
                padded[cells].reshape(count, groups, -1, height * width),
            )
            out += taps @ seen
            by_data[cells] += (taps.swapaxes(1, 2) @ head).reshape(by_data[cells].shape)
            by_weight[..., i, j] = (head @ seen.swapaxes(2, 3)).sum(0)
    by_data = by_data[..., pad : pad + x.shape[2], pad : pad + x.shape[3]].reshape(x.shape)
    return out.reshape(count, -1, height, width), by_data, by_weight.reshape(-1, *w.shape[2:])


def convolution(x, w, head, pad, stride=1, groups=1):
    data, weight = mx.nd.array(x), mx.nd.array(w)
    data.attach_grad()
    weight.attach_grad()
    options = {
        "kernel": w.shape[2:],
        "pad": (pad, pad),
        "stride": (stride, stride),
        "no_bias": True,
    }
    block = mx.gluon.nn.HybridLambda(
        lambda F, x, w: F.Convolution(x, w, num_filter=len(weight), num_group=groups, **options)
    )
    block.hybridize()
    with mx.autograd.record():
        out = block(data, weight)
    out.backward(mx.nd.array(head))
    return out.asnumpy(), data.grad.asnumpy(), weight.grad.asnumpy()


def assert_within_terms(found, expected, terms, what="", tolerance=1e-4):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite], what)
    wrong = ~(abs(found[finite] - expected[finite]) <= tolerance * terms[finite])
    assert not wrong.any(), f"{what}: {wrong.sum()} of {found.size} elements are wrong"


def check_convolution(x, w, head, what, tolerance=1e-4, **geometry):
    x, w, head = (np.asarray(a, np.float32) for a in (x, w, head))
    found, expected = (f(x, w, head, **geometry) for f in (convolution, plain_convolution))
    terms = plain_convolution(abs(x), abs(w), abs(head), **geometry)
    for name, *arrays in zip(NAMES, found, expected, terms):
        assert_within_terms(*arrays, f"{what}, {name}", tolerance)


def hard_cases(rng, shapes):
    """Each is a name, then the data, the weight and the head."""

    def fresh():
        return [rng.standard_normal(shape) for shape in shapes]

    def anywhere(array):
        return tuple(rng.integers(array.shape))

    yield "tame", *fresh()
    for marker in (-9999, 1e20, 1e36, np.inf, np.nan):
        for position in range(3):
            arrays = fresh()
            arrays[position][anywhere(arrays[position])] = marker
            yield f"one {marker} in operand {position}", *arrays
        x, w, head = fresh()
        x[0, :, 3, 3], head[0, :, :5, :5] = marker / 100, 0
        yield f"a pixel of {marker / 100} that the loss leaves out", x, w, head
        x, w, head = fresh()
        x[-1, 0, -1, -1] = head[0, 2, 0, 0] = marker
        yield f"{marker} in corners", x, w, head
    for level in (0, 1e-6, 1e-3, 0.05):
        x, w, head = fresh()
        x[..., 2:6, 3:] *= level
        head[..., 1:, :4] *= level
        yield f"regions scaled by {level}", x, w, head
    for density in (0.001, 0.02, 0.2):
        x, w, head = (a * (rng.random(a.shape) < density) for a in fresh())
        yield f"a density of {density}", x, fresh()[1], head
    x, w, head = fresh()
    yield "heavy tails", x**7, w, head**7
    yield "tiny values", x * 1e-25, w, head * 1e-8
    yield "a large mean", x + 1e4, w, head
    for floor in (0, 1e-5):
        identity = w * floor
        identity[..., 1, 1] += np.eye(*w.shape[:2])
        yield f"an identity over {floor}", np.maximum(x, 0), identity, np.maximum(head, 0)
    x[:, :, 2, 2], head[:, :, 2, 2], w[:, :, 1, 1] = 1e9, 1e9, 0
    yield "a blind spot", x, w, head
    for large in (300, 3000):
        x, w, head = fresh()
        w[0, 0, 0, 0] = w[1, -1, 0, :2] = large
        flat = [(rng.random(a[:, :1].shape) > 0.2) * np.ones_like(a) for a in (x, head)]
        yield f"a few weights of {large} that meet holes", flat[0], w, flat[1]
    for ignoring in (0, slice(None)):
        x, w, head = fresh()
        x[..., :4, :4], w[ignoring, 0] = 0, 0
        x[:, 0] = 1e6
        yield "a large channel that is ignored", x, w, head
