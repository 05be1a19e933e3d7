"""The routes that NumPy kernels take only for long axes."""

import numpy as np
import pytest
from ops.harness import assert_close, call, gradient

from remx.core.errors import MXNetError


@pytest.mark.parametrize("is_ascend", [False, True])
@pytest.mark.parametrize("levels", [2, 150, 10**6])
def test_topk_of_long_lines_keeps_ties_in_order(levels, is_ascend):
    data = np.random.default_rng(0).integers(levels, size=(2, 701, 3)).astype(np.float32)
    expected = (data if is_ascend else -data).argsort(1, kind="stable")[:, :4]
    assert_close(call("topk", data, axis=1, k=4, is_ascend=is_ascend), expected)
    data[0, 700, 0] = np.nan
    assert call("topk", data, axis=1, k=4)[0, 0, 0] == 700


def test_single_draws_from_long_rows_follow_the_probabilities():
    row = np.zeros(140, np.float32)
    row[[0, 31, 32, 139]] = 0.1, 0.2, 0.3, 0.4
    counts = np.bincount(call("sample_multinomial", np.tile(row, (4000, 1))), minlength=140)
    assert_close(counts / 4000, row, 0.03)
    assert not counts[row == 0].any()
    with pytest.raises(MXNetError, match="cannot be negative"):
        call("sample_multinomial", -row)


def test_resizing_stacks_of_wide_maps():
    maps = np.random.default_rng(0).standard_normal((2, 3, 6, 40))
    name, size = "_contrib_AdaptiveAvgPooling2D", (3, 20)
    assert_close(call(name, maps, output_size=size), maps.reshape(2, 3, 3, 2, 20, 2).mean((3, 5)))
    head = maps[:, :, :3, :20]
    spread = head.repeat(2, 2).repeat(2, 3) / 4
    assert_close(gradient(name, maps, head=head, output_size=size), spread)
