"""The gradients through max pooling and the convolution before it, beside NumPy in float64."""

import numpy as np
import pytest
from compiler.ways import check, kernel_names, normal

pytestmark = pytest.mark.needs("llvm")


@pytest.mark.parametrize(
    ("sizes", "kernel", "pad", "convention"),
    [
        ((6, 8), (2, 2), (0, 0), "valid"),
        ((7, 11), (2, 3), (0, 0), "valid"),
        ((7, 8), (3, 2), (1, 1), "full"),
        ((3, 5, 4), (1, 2, 2), (0, 0, 0), "valid"),
    ],
)
def test_windows_that_abut_leave_no_cell_unwritten(plans, sizes, kernel, pad, convention):
    def pooled(F, x):
        options = {"kernel": kernel, "stride": kernel, "pad": pad, "pooling_convention": convention}
        return [F.Pooling(x, **options)]

    check(pooled, normal((2, 61, *sizes)), ["hybridized channels-last"], [True])
    assert "llvm:pooling:max gradient" in kernel_names(plans)


@pytest.mark.parametrize(
    ("data", "weight", "stride", "dilation", "pad"),
    [
        ((2, 32, 12, 14), (70, 32, 3, 3), 1, 1, 1),
        ((3, 21, 200), (40, 21, 4), 2, 1, 0),
        ((1, 11, 4, 8, 8), (64, 11, 2, 3, 3), 1, 2, 2),
    ],
)
@pytest.mark.parametrize("marker", [1, np.inf])
def test_a_weight_gradient_skips_the_maps_that_pooling_left_out(
    plans, data, weight, stride, dilation, pad, marker
):
    rank = len(weight) - 2
    geometry = {"stride": (stride,) * rank, "dilate": (dilation,) * rank, "pad": (pad,) * rank}

    def layer(F, x, w):
        y = F.Convolution(x, w, kernel=weight[2:], num_filter=weight[0], no_bias=True, **geometry)
        window = [(16,), (4, 4), (2, 4, 4)][rank - 1]
        return [F.Pooling(F.relu(y), kernel=window, stride=window)]

    values = normal(data, weight)
    values[0].flat[-1] = marker
    with np.errstate(invalid="ignore"):
        check(layer, values, ["hybridized", "hybridized channels-last"], [True])
    assert "llvm:convolution:pooled weight gradient" in kernel_names(plans)
