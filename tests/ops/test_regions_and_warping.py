"""Operators that sample or compare maps, against SciPy's interpolation and plain loops."""

import itertools

import numpy as np
import pytest
from ops.harness import assert_close, call, gradient
from scipy.ndimage import map_coordinates

from remx.core.errors import MXNetError


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


MAPS = normal(2, 8, 6, 7)


def sampled(image, y, x, mode="grid-constant"):
    points = np.broadcast_arrays(y, x)
    return np.array([map_coordinates(plane, points, order=1, mode=mode) for plane in image])


def test_sampler_is_zero_outside_and_keeps_nan():
    grid = normal(2, 2, 3, 4)
    expected = [sampled(image, (y + 1) * 2.5, (x + 1) * 3) for image, (x, y) in zip(MAPS, grid)]
    assert_close(call("BilinearSampler", MAPS, grid), expected)
    found = call("BilinearSampler", MAPS[:1, :1], np.array([[[[np.nan, np.inf, -1e30]]] * 2]))
    assert_close(found.ravel(), [np.nan, 0, 0])


def test_grids():
    y, x = np.meshgrid(np.linspace(-1, 1, 3), np.linspace(-1, 1, 5), indexing="ij")
    matrices, flow = normal(2, 6), normal(2, 2, 3, 5)
    grid = np.einsum("nij,jhw->nihw", matrices.reshape(2, 2, 3), [x, y, np.ones_like(x)])
    options = {"transform_type": "affine", "target_shape": (3, 5)}
    assert_close(call("GridGenerator", matrices, **options), grid)
    found = call("SpatialTransformer", MAPS, matrices, sampler_type="bilinear", **options)
    assert_close(found, call("BilinearSampler", MAPS, grid))
    assert_close(call("GridGenerator", flow, transform_type="warp"), flow / [[[2]], [[1]]] + [x, y])


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align(aligned):
    rois = np.array([[1, 0.5, 1, 12.5, 9], [-1, 0, 0, 4, 4], [0, 40, 40, 50, 50]])
    y, x = np.mgrid[:4, :6] + 0.5 - 0.5 * aligned
    expected = sampled(MAPS[1], y + 0.5, x + 0.25, "nearest").reshape(8, 2, 2, 2, 3).mean((2, 4))
    options = {"pooled_size": (2, 2), "spatial_scale": 0.5, "aligned": aligned}
    found = call("_contrib_ROIAlign", MAPS, rois, **options)
    assert_close(found, [expected, 0 * expected, 0 * expected])
    found = call("_contrib_ROIAlign", MAPS, rois, position_sensitive=True, **options)
    assert_close(found[0], np.einsum("cijij->cij", expected.reshape(2, 2, 2, 2, 2)))


@pytest.mark.parametrize(
    "roi, message",
    [
        ([2, 0, 0, 1, 1], "beyond the batch"),
        ([0, 0, 0, np.nan, 1], "finite"),
        ([0, 0, 0, 1e9, 1e9], "too many"),
    ],
)
def test_bad_regions_are_refused(roi, message):
    with pytest.raises(MXNetError, match=message):
        call("_contrib_ROIAlign", MAPS, np.array([roi], float), pooled_size=(2, 2), spatial_scale=1)


def test_a_quarter_turn_of_a_region_turns_the_result():
    rois = np.array([[1, 3, 2.5, 4, 4, 90]])
    found = call("_contrib_RROIAlign", MAPS, rois, pooled_size=(4, 4), spatial_scale=1)
    y, x = np.mgrid[1:5, 1.5:5]
    assert_close(found[0], np.rot90(sampled(MAPS[1], y, x), -1, (1, 2)))


def test_mask_targets():
    inputs = (np.array([[[1.5, 0.5, 3.5, 2.5]]]), MAPS[:1], np.array([[5.0]]), np.array([[2.0]]))
    options = {"num_rois": 1, "num_classes": 3, "mask_size": (2, 2), "sample_ratio": 1}
    targets, weights = call("_contrib_mrcnn_mask_target", *inputs, **options)
    assert_close(targets[0, 0], [MAPS[0, 5, 1:3, 2:4]] * 3)
    assert_close(weights[0, 0].mean((1, 2)), [0, 0, 1])


def test_roi_pooling():
    rois = np.array([[1, 1, 2, 10, 8], [0, 30, 30, 40, 40], [2, 0, 0, 4, 4]], float)
    expected = np.zeros((3, 8, 2, 2))
    for i, j in np.ndindex(2, 2):
        expected[0, :, i, j] = MAPS[1, :, 1 + 2 * i : 3 + 2 * i, 1 + 2 * j : 4 + 2 * j].max((1, 2))
    assert_close(call("ROIPooling", MAPS, rois, pooled_size=(2, 2), spatial_scale=0.5), expected)
    tied = [[[[0, 1], [1, 1]]]]
    found = gradient("ROIPooling", tied, [[0, 0, 0, 1, 1]], pooled_size=(1, 1), spatial_scale=1)
    assert_close(found, [[[[0, 1], [0, 0]]]])


def test_position_sensitive_pooling():
    rois, trans = np.array([[1, 1, 1, 4, 4]], float), np.clip(normal(1, 4, 2, 2), -1, 1)
    plain, moved = np.zeros((2, 1, 2, 2, 2))
    for c, i, j in np.ndindex(2, 2, 2):
        plane = MAPS[1, 4 * c + 2 * i + j]
        plain[0, c, i, j] = plane[1 + 2 * i : 3 + 2 * i, 1 + 2 * j : 3 + 2 * j].mean()
        y, x = np.mgrid[:2, :2] + 0.5
        right, down = 0.4 * trans[0, 2 * c : 2 * c + 2, i, j]
        moved[0, c, i, j] = sampled([plane], y + 2 * i + down, x + 2 * j + right).mean()
    options = {"spatial_scale": 1, "output_dim": 2, "pooled_size": 2, "group_size": 2}
    assert_close(call("_contrib_PSROIPooling", MAPS, rois, **options), plain)
    options |= {"sample_per_part": 2, "trans_std": 0.1}
    assert_close(call("_contrib_DeformablePSROIPooling", MAPS, rois, trans, **options), moved)


@pytest.mark.parametrize("modulated", [False, True])
def test_deformable_convolution(modulated):
    offset, mask, weight = normal(2, 2, 3, 2, 2, 3, 5), normal(2, 2, 3, 2, 3, 5), normal(4, 4, 3, 2)
    expected, (rows, columns) = np.ones((2, 4, 3, 5)), np.mgrid[:3, :5]
    for n, channel, i, j in np.ndindex(2, 8, 3, 2):
        group = channel // 4
        y, x = offset[n, group, i, j] + [2 * rows - 1 + i, columns + 2 * j]
        if modulated:
            values = sampled([MAPS[n, channel]], y, x) * mask[n, group, i, j]
        else:
            values = sampled([MAPS[n, channel]], y, x, "nearest")
            values *= (y >= 0) & (y < 6) & (x >= 0) & (x < 7)
        filters = slice(2 * group, 2 * group + 2)
        expected[n, filters] += weight[filters, channel % 4, i, j, None, None] * values
    steering = [x.reshape(2, -1, 3, 5) for x in (offset, mask)[: 1 + modulated]]
    window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 0), "dilate": (1, 2)}
    options = {"num_filter": 4, "num_group": 2, "num_deformable_group": 2, **window}
    name = f"_contrib_{'Modulated' * modulated}DeformableConvolution"
    assert_close(call(name, MAPS, *steering, weight, np.ones(4), **options), expected)


@pytest.mark.parametrize("multiply", [False, True])
def test_correlation(multiply):
    first, second = (np.pad(x, [(0, 0), (2, 2), (2, 2)]) for x in MAPS)
    expected = np.zeros((9, 2, 3))
    for d, (down, right) in enumerate(itertools.product((0, 2, 4), repeat=2)):
        for i, j in np.ndindex(2, 3):
            a = first[:, 2 * i + 2 :, 2 * j + 2 :][:, :3, :3]
            b = second[:, 2 * i + down :, 2 * j + right :][:, :3, :3]
            expected[d, i, j] = np.mean(a * b if multiply else abs(a - b))
    options = {"kernel_size": 3, "max_displacement": 2, "stride1": 2, "stride2": 2, "pad_size": 2}
    found = call("Correlation", MAPS[:1], MAPS[1:], is_multiply=multiply, **options)
    assert_close(found[0], expected)
