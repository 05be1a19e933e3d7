"""The gradients through max pooling and the convolution before it, beside NumPy in float64."""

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
