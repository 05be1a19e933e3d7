"""The box operators against plain loops and worked examples."""

import math

import numpy as np
import pytest
from ops.harness import assert_close, call, gradient

from remx.core.errors import MXNetError
from remx.ops.detection.box_geometry import best_first


def random_boxes(rng, *shape):
    corner = rng.uniform(0, 0.7, (*shape, 2))
    return np.concatenate([corner, corner + rng.uniform(0.02, 0.3, (*shape, 2))], -1)


def iou(a, b):
    common = math.prod(max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return common / (sum((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b)) - common)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("threshold", [0.1, 0.7])
def test_nms_is_the_greedy_one(force, threshold):
    rng = np.random.default_rng(0)
    records = np.c_[rng.integers(0, 4, 800), rng.uniform(0, 1, 800), random_boxes(rng, 800)]
    kept = []
    for row in sorted(records.tolist(), key=lambda row: -row[1]):
        rivals = (other for other in kept if force or other[0] == row[0])
        if row[1] > 0.1 and row[0] != 2 and all(iou(row[2:], x[2:]) <= threshold for x in rivals):
            kept.append(row)
    options = {"overlap_thresh": threshold, "valid_thresh": 0.1, "force_suppress": force}
    found = call("_contrib_box_nms", records, id_index=0, background_id=2, **options)
    assert_close(found, kept + [[-1] * 6] * (800 - len(kept)))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nms_converts_boxes_and_routes_gradients(dtype):
    records = np.array([[0, 0.5, -2, 0, 2, 2], [0, 0.25, 5, 5, 6, 6], [0, 1, -2, 0, 2, 1.5]], dtype)
    found = call("_contrib_box_nms", records, out_format="center", topk=2)
    assert found.dtype == dtype
    assert_close(found, [[0, 1, 0, 0.75, 4, 1.5], [-1] * 6, [-1] * 6])
    head = np.arange(18, dtype=dtype).reshape(3, 6)
    assert_close(gradient("_contrib_box_nms", records, head=head), [[0] * 6, head[1], head[0]])


def test_tied_scores_keep_their_order():
    scores = np.array([0, 1, -0.0, -2, 1, np.inf, -np.inf, 0, -1], np.float32)
    assert best_first(scores).tolist() == sorted(range(9), key=lambda i: -scores[i])


def test_iou_has_every_pair_and_a_zero_gradient():
    rng = np.random.default_rng(1)
    lhs, rhs = random_boxes(rng, 2, 5), random_boxes(rng, 6)
    expected = [[[iou(a, b) for b in rhs] for a in image] for image in lhs]
    assert_close(call("_contrib_box_iou", lhs, rhs), expected)
    assert_close(
        call("_contrib_box_iou", [[1, 1, 2, 2]], [[2, 1, 2, 2]], format="center"), [[1 / 3]]
    )
    assert_close(call("_contrib_box_iou", [[0] * 4], [[0] * 4]), [[0]])
    assert_close(gradient("_contrib_box_iou", lhs, rhs), 0 * lhs)


@pytest.mark.parametrize("ascend", [False, True])
@pytest.mark.parametrize("topk", [-1, 2])
def test_matching_is_the_greedy_one(ascend, topk):
    scores, sign = np.random.default_rng(2).integers(0, 9, (7, 5)).astype(float), 1 - 2 * ascend
    rows, columns = np.full(7, -1), np.full(5, -1)
    for i, j in sorted(np.ndindex(7, 5), key=lambda at: -sign * scores[at]):
        if rows[i] == columns[j] == -1 and sign * (scores[i, j] - 4) > 0 and sum(rows >= 0) != topk:
            rows[i], columns[j] = j, i
    found = call("_contrib_bipartite_matching", scores, threshold=4, is_ascend=ascend, topk=topk)
    assert_close(np.concatenate(found), [*rows, *columns])


def test_box_codes():
    anchors, refs, stds = [[[0, 0, 2, 4], [1, 1, 2, 2]]], [[[0] * 4, [1, 0, 5, 4]]], [1, 1, 0.5, 1]
    codes, mask = call("_contrib_box_encode", [[1, -1]], [[1, -1]], anchors, refs, [0] * 4, stds)
    assert_close(codes, [[[1, 0, 2 * math.log(2), 0], [0] * 4]])
    assert_close(mask, [[[1] * 4, [0] * 4]])
    options = {"std2": 0.5, "format": "corner"}
    assert_close(
        call("_contrib_box_decode", codes, anchors, **options), [[refs[0][1], anchors[0][1]]]
    )
    clipped = call("_contrib_box_decode", codes, anchors, clip=math.log(1.5), **options)
    assert_close(clipped[0, 0], [1.5, 0, 4.5, 4])
    with pytest.raises(MXNetError, match="must match one"):
        call("_contrib_box_encode", [[1, 1]], [[1, 2]], anchors, refs, [0] * 4, stds)


def test_priors():
    found = call("_contrib_MultiBoxPrior", np.zeros((1, 1, 2, 4)), sizes=(0.4, 0.8), ratios=(1, 4))
    expected = [
        [x - w, y - h, x + w, y + h]
        for y in (0.25, 0.75)
        for x in (0.125, 0.375, 0.625, 0.875)
        for w, h in ((0.1, 0.2), (0.2, 0.4), (0.2, 0.1))
    ]
    assert_close(found, [expected])


@pytest.mark.parametrize(
    "options, classes",
    [
        ({}, [3, 3, 0, 0, 0]),
        ({"overlap_threshold": 0.9}, [3, 0, 0, 0, 0]),
        ({"negative_mining_ratio": 0.5}, [3, 3, -1, 0, -1]),
        ({"negative_mining_ratio": 0.5, "minimum_negative_samples": 2}, [3, 3, -1, 0, 0]),
    ],
)
def test_targets(options, classes):
    anchors = [[[0, 0, 4, 4], [0, 0, 5, 4], [6, 6, 7, 7], [7, 7, 8, 8], [8, 8, 9, 9]]]
    labels, logits = [[[2, 0, 0, 4, 4], [-1] * 5]], [[[0] * 5, [0, 0, 1, 3, 2]]]
    codes, mask, found = call("_contrib_MultiBoxTarget", anchors, labels, logits, **options)
    assert_close(found, [classes])
    assert_close(mask, [np.repeat(np.equal(classes, 3), 4)])
    assert_close(codes[0, 4:8], np.array([-1, 0, math.log(0.8) / 0.2, 0]) * (classes[1] == 3))


@pytest.mark.parametrize("background", [0, 2])
def test_detections(background):
    anchors = [[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.25], [0.5, 0.5, 1, 1], [0, 0, 1, 1]]
    scores = np.insert(np.float32([[0.6, 0.9, 0, 0], [0, 0, 0.7, 0]]), background, 1, 0)
    codes = [[0] * 8 + [2, 0, 0, 0] + [0] * 4]
    found = call(
        "_contrib_MultiBoxDetection", scores[None], codes, [anchors], background_id=background
    )
    expected = [[0, 0.9, *anchors[1]], [1, 0.7, 0.6, 0.5, 1, 1], [-1, 0.6, *anchors[0]], [-1] * 6]
    assert_close(found, [expected])


def test_proposals_are_ranked_suppressed_and_repeated():
    scores, codes = np.zeros((2, 2, 1, 3), np.float32), np.zeros((2, 4, 1, 3), np.float32)
    scores[:, 1, 0] = [[0.2, 0.9, 0.5], [0.8, 0.7, 0.1]]
    codes[1, 0, 0, 1] = -1
    options = {"scales": (1,), "ratios": (1,), "rpn_post_nms_top_n": 3, "output_score": True}
    inputs = (scores, codes, [[16, 48, 1]] * 2)
    rois, kept = call("_contrib_MultiProposal", *inputs, **options)
    cells = zip([0, 0, 0, 1, 1, 1], [16, 32, 0, 0, 32, 0])
    assert_close(rois, [[image, x, 0, x + 15, 15] for image, x in cells])
    assert_close(kept[:, 0], [0.9, 0.5, 0.2, 0.8, 0.1, 0.8])
    assert_close(call("_contrib_Proposal", *[x[:1] for x in inputs], **options)[0], rois[:3])
    with pytest.raises(MXNetError, match="MultiProposal"):
        call("_contrib_Proposal", *inputs, **options)
