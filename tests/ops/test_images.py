"""Resizing and colour operators against SciPy, Pillow, colorsys and loops."""

import colorsys

import numpy as np
import pytest
from ops.harness import assert_close, call
from PIL import Image
from scipy import ndimage

from remx.graph.op import find_op

IMAGE = np.random.default_rng(0).integers(0, 256, (12, 18, 3)).astype(np.uint8)
REAL = IMAGE.astype(np.float64)
MAPS = REAL.transpose(2, 0, 1)[None]
GREY = (REAL * [0.299, 0.587, 0.114]).sum(-1, keepdims=True)


@pytest.mark.parametrize("height, width", [(5, 7), (20, 31), (12, 9)])
def test_linear_resizing(height, width):
    zoom = (height / 12, width / 18, 1)
    centred = ndimage.zoom(REAL, zoom, order=1, mode="nearest", grid_mode=True)
    assert_close(call("_image_resize", REAL, size=(width, height)), centred)
    assert np.abs(call("_image_resize", IMAGE, size=(width, height)) - centred).max() <= 0.501
    for corners, expected in (
        (True, ndimage.zoom(REAL, zoom, order=1, mode="nearest")),
        (False, centred),
    ):
        options = {"height": height, "width": width, "align_corners": corners}
        assert_close(
            call("_contrib_BilinearResize2D", MAPS, **options)[0], expected.transpose(2, 0, 1)
        )


def test_nearest_and_area_resizing():
    assert_close(call("_image_resize", IMAGE, size=(6, 6), interp=0), IMAGE[::2, ::3])
    fine = REAL.repeat(5, 0).repeat(4, 1)
    assert_close(
        call("_image_resize", REAL, size=(4, 5), interp=3),
        fine.reshape(5, 12, 4, 18, 3).mean((1, 3)),
    )
    assert call("_image_resize", IMAGE, size=7, keep_ratio=True).shape == (7, 10, 3)


def test_cubic_resizing_weighs_four_neighbours_and_saturates():
    halfway = sum(w * REAL[:, i : i + 14 : 2] for i, w in enumerate((-3, 19, 19, -3), 1)) / 32
    assert_close(call("_image_resize", REAL, size=(9, 12), interp=2)[:, 1:-1], halfway)
    found = call("_image_resize", IMAGE, size=(9, 12), interp=2)[:, 1:-1]
    assert np.abs(found - halfway.clip(0, 255)).max() <= 0.501


def test_lanczos_resizing_is_near_pillows_on_a_smooth_image():
    smooth = ndimage.gaussian_filter(REAL[..., 0], 2).astype(np.float32)
    expected = np.asarray(Image.fromarray(smooth).resize((40, 30), Image.Resampling.LANCZOS))
    assert_close(
        call("_image_resize", smooth[..., None], size=(40, 30), interp=4)[..., 0], expected, 0.01
    )


def test_adaptive_pooling():
    found = call("_contrib_AdaptiveAvgPooling2D", MAPS, output_size=(5, 7))
    for y, x in np.ndindex(5, 7):
        window = MAPS[..., y * 12 // 5 : -(-(y + 1) * 12 // 5), x * 18 // 7 : -(-(x + 1) * 18 // 7)]
        assert_close(found[..., y, x], window.mean((2, 3)))


def test_nearest_upsampling():
    coarse, options = MAPS[..., ::2, ::2], {"scale": 2, "sample_type": "nearest", "num_args": 2}
    parts = [np.kron(MAPS, np.ones((2, 2))), np.kron(coarse, np.ones((4, 4)))]
    assert_close(call("UpSampling", MAPS, coarse, **options), np.concatenate(parts, 1))
    assert_close(call("UpSampling", MAPS, coarse, multi_input_mode="sum", **options), sum(parts))


def test_tensors_crops_and_flips():
    assert_close(call("_image_to_tensor", IMAGE[None]), MAPS / 255)
    expected = ((REAL - [1, 2, 3]) / 2).transpose(2, 0, 1)
    assert_close(call("_image_normalize", MAPS[0], mean=(1, 2, 3), std=2), expected)
    assert_close(call("_image_crop", IMAGE, x=1, y=2, width=5, height=3), IMAGE[2:5, 1:6])
    assert_close(call("_image_flip_left_right", IMAGE), IMAGE[:, ::-1])
    assert_close(call("_image_flip_top_bottom", IMAGE[:5]), IMAGE[4::-1])


@pytest.mark.parametrize("name, axis", [("left_right", 1), ("top_bottom", 0)])
def test_random_flips_happen_half_the_time(name, axis):
    op = find_op(f"_image_random_flip_{name}")()
    results = [op.compute(IMAGE, np.array([0, i], np.uint64)) for i in range(200)]
    flipped = sum(np.array_equal(x, np.flip(IMAGE, axis)) for x in results)
    assert 70 < flipped < 130
    assert sum(np.array_equal(x, IMAGE) for x in results) == 200 - flipped


def _turned(pixel):
    hue, lightness, saturation = colorsys.rgb_to_hls(*pixel / 255)
    return np.array(colorsys.hls_to_rgb((hue + 1.4) % 1, lightness, saturation)) * 255


@pytest.mark.parametrize(
    "name, expected",
    [
        ("brightness", REAL * 1.4),
        ("contrast", GREY.mean() + (REAL - GREY.mean()) * 1.4),
        ("saturation", GREY + (REAL - GREY) * 1.4),
        ("hue", np.apply_along_axis(_turned, -1, REAL)),
    ],
)
def test_colour_changes(name, expected):
    factor = {"min_factor": 1.4, "max_factor": 1.4}
    assert_close(call(f"_image_random_{name}", REAL, **factor), expected)
    assert (
        np.abs(call(f"_image_random_{name}", IMAGE, **factor) - expected.clip(0, 255)).max() < 1.001
    )


def test_jitter_applies_only_what_is_asked_for():
    amounts = {"contrast": 0, "saturation": 0, "hue": 0}
    ratios = call("_image_random_color_jitter", REAL + 1, brightness=0.5, **amounts) / (REAL + 1)
    assert np.ptp(ratios) < 1e-9 and 0 < abs(ratios.mean() - 1) <= 0.5


def test_lighting_shifts_all_pixels_along_orthogonal_colours():
    shifts = [call("_image_adjust_lighting", REAL, alpha=tuple(row)) - REAL for row in np.eye(3)]
    assert np.ptp(shifts, axis=(1, 2)).max() < 1e-9
    directions = np.array(shifts)[:, 0, 0] / [[55.46], [4.794], [1.148]]
    assert_close(directions @ directions.T, np.eye(3), 1e-3)
