import itertools

import numpy as np
import pytest
from scipy import special

import mxnet as mx
from mxnet.gluon import loss

rng = np.random.RandomState(0)
X, Y, Z = rng.randn(3, 4, 5)
P = special.softmax(Y, 1)
LOG_Q = special.log_softmax(X, 1)
BITS, SIGNS = (Y > 0) * 1.0, np.sign(Y)
CLASSES, COUNTS = np.array([4, 0, 2, 2]), rng.poisson(1.5, (4, 5))
BY_ROW, BY_COLUMN = rng.rand(4, 1), rng.rand(1, 5)
S, E = special.expit(X), abs(X - Y)
COSINE = ((X * Y).sum(1) / np.linalg.norm(X, axis=1) / np.linalg.norm(Y, axis=1))[:, None]
KINDS = np.array([1, -1, -1, 1])
SMOOTH = np.where(np.eye(4), 0.7, 0.1)
NEARNESS = special.softmax(-((X[:, None] - Y) ** 2).sum(2), 1)
STIRLING = np.where(
    COUNTS > 1, special.xlogy(COUNTS + 0.5, COUNTS.clip(1)) - COUNTS + np.log(2 * np.pi) / 2, 0
)


def binary_entropy(pos_weight=1):
    return -(pos_weight * BITS * np.log(S) + (1 - BITS) * np.log(1 - S))


CASES = [
    (loss.L2Loss, {}, (X, Y.ravel()), (E**2).mean(1) / 2),
    (loss.L2Loss, {"weight": 3, "batch_axis": 1}, (X, Y, BY_ROW), (E**2 * BY_ROW).mean(0) * 1.5),
    (loss.L1Loss, {}, (X, Y), E.mean(1)),
    (loss.L1Loss, {}, (X[0], Y[0]), E[0]),
    (loss.HuberLoss, {"rho": 0.7}, (X, Y), special.huber(0.7, E).mean(1) / 0.7),
    (loss.SigmoidBCELoss, {}, (X, BITS), binary_entropy().mean(1)),
    (
        loss.SigmoidBCELoss,
        {},
        (X, BITS, BY_ROW, BY_COLUMN),
        (binary_entropy(BY_COLUMN) * BY_ROW).mean(1),
    ),
    (loss.SigmoidBCELoss, {"from_sigmoid": True}, (S, BITS), binary_entropy().mean(1)),
    (loss.SigmoidBCELoss, {}, ([[1e4], [-1e4]], [1, 1]), np.array([0, 1e4])),
    (loss.LogisticLoss, {}, (X, SIGNS), np.logaddexp(0, -X * SIGNS).mean(1)),
    (loss.LogisticLoss, {"label_format": "binary"}, (X, BITS), binary_entropy().mean(1)),
    (loss.SoftmaxCELoss, {}, (X, CLASSES), -LOG_Q[range(4), CLASSES]),
    (
        loss.SoftmaxCELoss,
        {"from_logits": True},
        (X, CLASSES, BY_ROW),
        -X[range(4), CLASSES] * BY_ROW[:, 0],
    ),
    (loss.SoftmaxCELoss, {"sparse_label": False}, (X, P), -(P * LOG_Q).sum(1)),
    (loss.KLDivLoss, {"from_logits": False}, (X, P), special.rel_entr(P, np.exp(LOG_Q)).sum(1)),
    (loss.HingeLoss, {"margin": 2}, (X, SIGNS), (2 - X * SIGNS).clip(0).mean(1)),
    (loss.SquaredHingeLoss, {}, (X, SIGNS), ((1 - X * SIGNS).clip(0) ** 2).mean(1)),
    (loss.TripletLoss, {}, (X, Y, Z), ((E**2 - (X - Z) ** 2).sum(1) + 1).clip(0)),
    (
        loss.PoissonNLLLoss,
        {"from_logits": False},
        (S, COUNTS),
        (S - COUNTS * np.log(S)).mean()[None],
    ),
    (
        loss.PoissonNLLLoss,
        {"compute_full": True},
        (X, COUNTS),
        (np.exp(X) - COUNTS * X + STIRLING).mean()[None],
    ),
    (
        loss.CosineEmbeddingLoss,
        {"margin": -0.2},
        (X, Y, KINDS),
        np.where(KINDS[:, None] == 1, 1 - COSINE, (COSINE + 0.2).clip(0)),
    ),
    (loss.SDMLLoss, {"weight": 2}, (X, Y), 2 * special.rel_entr(SMOOTH, NEARNESS).sum(1)),
]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(("kind", "options", "inputs", "want"), CASES)
def test_loss_matches_its_formula(kind, options, inputs, want, hybrid):
    block = kind(**options)
    block.hybridize(hybrid)
    arrays = [mx.nd.array(each, dtype="float32") for each in inputs]
    arrays[0].attach_grad()
    with mx.autograd.record():
        got = block(*arrays)
    got.backward()
    assert got.shape == want.shape
    np.testing.assert_allclose(got.asnumpy(), want, rtol=1e-4, atol=1e-5)
    gradient = arrays[0].grad.asnumpy()
    assert np.isfinite(gradient).all() and gradient.any()


def test_binary_entropy_has_the_right_gradient_at_zero():
    logits = mx.nd.zeros((2, 1))
    logits.attach_grad()
    with mx.autograd.record():
        cost = loss.SigmoidBCELoss()(logits, mx.nd.array([0, 1]))
    cost.backward()
    np.testing.assert_allclose(logits.grad.asnumpy(), [[0.5], [-0.5]])


def ctc_by_enumeration(scores, label):
    chances, (steps, classes) = special.softmax(scores, 1), scores.shape
    spelt = lambda path: [key for key, _ in itertools.groupby(path) if key != classes - 1]  # noqa: E731
    paths = (
        path for path in itertools.product(range(classes), repeat=steps) if spelt(path) == label
    )
    return -np.log(sum(chances[range(steps), path].prod() for path in paths))


@pytest.mark.parametrize(("layout", "label_layout"), [("NTC", "NT"), ("TNC", "TN")])
def test_ctc_sums_over_alignments(layout, label_layout):
    scores, labels = np.random.RandomState(1).randn(2, 4, 3), np.array([[0, 0], [1, -1]])
    inputs = [
        mx.nd.array(each if layout == "NTC" else each.swapaxes(0, 1)) for each in (scores, labels)
    ]
    block = loss.CTCLoss(layout, label_layout)
    want = [ctc_by_enumeration(scores[0], [0, 0]), ctc_by_enumeration(scores[1], [1])]
    np.testing.assert_allclose(block(*inputs).asnumpy(), want, rtol=1e-4)
    want = [ctc_by_enumeration(scores[0], [0]), ctc_by_enumeration(scores[1], [1])]
    np.testing.assert_allclose(block(*inputs, None, mx.nd.ones(2)).asnumpy(), want, rtol=1e-4)
    want = [ctc_by_enumeration(scores[0, :3], [0, 0]), ctc_by_enumeration(scores[1, :2], [1])]
    np.testing.assert_allclose(block(*inputs, mx.nd.array([3, 2])).asnumpy(), want, rtol=1e-4)


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="label_format"):
        loss.LogisticLoss(label_format="other")
    with pytest.raises(ValueError, match="layout"):
        loss.CTCLoss("NCT")
    with pytest.raises(TypeError, match="sample_weight"):
        loss.L1Loss(weight=mx.nd.ones(2))(mx.nd.ones(2), mx.nd.ones(2))


ROW_WEIGHTED = [
    *((kind, {}, (X, Y)) for kind in (loss.L1Loss, loss.L2Loss, loss.HuberLoss)),
    *(
        (kind, {}, (X, SIGNS))
        for kind in (loss.HingeLoss, loss.SquaredHingeLoss, loss.LogisticLoss)
    ),
    (loss.SigmoidBCELoss, {}, (X, BITS)),
    (loss.PoissonNLLLoss, {"compute_full": True}, (X, COUNTS)),
    (loss.KLDivLoss, {"from_logits": False}, (X, P)),
    (loss.SoftmaxCELoss, {"sparse_label": False}, (X, P)),
    (loss.SoftmaxCELoss, {"sparse_label": False, "axis": 1}, (X, P)),
    (loss.CosineEmbeddingLoss, {}, (X, Y, KINDS)),
    (loss.CTCLoss, {}, (np.stack([X, Y, Z], 1), CLASSES[:, None] % 4, None, None)),
]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(("kind", "options", "inputs"), ROW_WEIGHTED)
def test_a_sample_of_weight_zero_may_hold_anything(kind, options, inputs, hybrid):
    block, is_ctc = kind(**options), kind is loss.CTCLoss
    block.hybridize(hybrid)
    weights = mx.nd.array([0, 1, 2, 1]).reshape((4,) if is_ctc else (4, 1))

    def outcome(position=None, value=None):
        arrays = [None if each is None else mx.nd.array(each) for each in inputs]
        if position is not None:
            arrays[position][0] = value
        for array in arrays[:2]:
            array.attach_grad()
        with mx.autograd.record():
            costs = block(*arrays, weights)
        costs.backward()
        return [x.asnumpy() for x in (costs, arrays[0].grad, arrays[1].grad)]

    clean = outcome()
    assert not clean[1][0].any() and clean[1][1:].any()
    for position, value in itertools.product(range(2 - is_ctc), (np.nan, np.inf)):
        for found, expected in zip(outcome(position, value), clean):
            np.testing.assert_array_equal(found, expected)


# A loss, its inputs and their dtype; then its costs and the first input's gradient.
LEFT_OUT = [
    (loss.CosineEmbeddingLoss, ([[np.nan, 1]], [[1, 2]], [0]), "float32", [[0]], [[0, 0]]),
    (loss.CosineEmbeddingLoss, ([[1, 1]], [[np.inf, 2]], [2], [[3]]), "float32", [[0]], [[0, 0]]),
    (loss.HingeLoss, ([[np.nan, 0]], [[0, 1]]), "float32", [1], [[0, -0.5]]),
    (loss.SquaredHingeLoss, ([[np.inf, 0]], [[0, 1]]), "float32", [1], [[0, -1]]),
    (loss.TripletLoss, ([[1, 2]], [[1, 1]], [[np.inf, 0]]), "float32", [0], [[0, 0]]),
    (loss.SigmoidBCELoss, ([[np.nan]], [[1]], None, [[0]]), "float32", [0], [[0]]),
    (lambda: loss.SigmoidBCELoss(True), ([[1, 0]], [[1, 0]]), "float16", [0], [[-0.5, 0.5]]),
    (lambda: loss.PoissonNLLLoss(from_logits=False), ([[0]], [[0]]), "float16", [0], [[1]]),
    (lambda: loss.SDMLLoss(0), ([[0], [1e20]], [[0], [1e20]]), "float32", [0, 0], [[0], [0]]),
]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(("make", "inputs", "dtype", "costs", "gradient"), LEFT_OUT)
def test_a_term_that_is_left_out_gives_no_nan(make, inputs, dtype, costs, gradient, hybrid):
    block = make()
    block.hybridize(hybrid)
    arrays = [None if each is None else mx.nd.array(each, dtype=dtype) for each in inputs]
    arrays[0].attach_grad()
    with mx.autograd.record():
        found = block(*arrays)
    found.backward()
    assert (found.asnumpy().tolist(), arrays[0].grad.asnumpy().tolist()) == (costs, gradient)
