"""The sweep of vision models must not call a wrong or an empty comparison an agreement."""

import numpy as np
import pytest

from benchmarks.ecosystem.vision.verdicts import AGREES, DIFFERS, INCONCLUSIVE, judge


def _verdict(ours, theirs, other):
    common = {"parameters": {}, "types": [f"float32[{len(values)}]" for values in theirs]}
    return judge(common | {"values": theirs, "other": other}, common | {"values": ours})[0]


@pytest.mark.parametrize(
    ("ours", "theirs", "other", "expected"),
    [
        ([1, 2.00001], [1, 2], [2, 1], AGREES),
        ([1, 2.1], [1, 2], [2, 1], DIFFERS),
        ([1, np.nan], [1, 2], [2, 1], DIFFERS),
        ([-1, -1], [-1, -1], [-1, -1], INCONCLUSIVE),
        ([1, np.inf], [1, np.inf], [2, 1], INCONCLUSIVE),
        ([1, 2.001], [1, 2], [1, 2.002], INCONCLUSIVE),
    ],
)
def test_agreement_needs_finite_outputs_that_follow_the_input(ours, theirs, other, expected):
    assert _verdict([ours], [theirs], [other]) == expected


@pytest.mark.parametrize(("second_score", "expected"), [(0.89999, AGREES), (0.5, DIFFERS)])
def test_detections_may_swap_only_if_their_scores_nearly_tie(second_score, expected):
    first, second = [0, 0, 5, 5], [3, 3, 9, 9]
    theirs = [[1, 2], [0.9, second_score], first + second]
    ours = [[2, 1], [second_score, 0.9], second + first]
    assert _verdict(ours, theirs, [[0, 0], [0, 0], [0] * 8]) == expected
