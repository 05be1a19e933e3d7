import io
import random

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mxnet as mx
from mxnet.gluon.data.vision import transforms

PIXELS = np.random.RandomState(0).randint(256, size=(6, 10, 3), dtype="u1")


@pytest.fixture
def picture():
    for library in (mx.random, np.random, random):
        library.seed(0)
    return mx.nd.array(PIXELS, dtype="uint8")


def png(pixels, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG", **options)
    return stream.getvalue()


def same(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got.asnumpy(), want, atol=1e-4)


def test_decoding():
    same(mx.image.imdecode(png(PIXELS)), PIXELS)
    same(mx.image.imdecode(np.frombuffer(png(PIXELS), "u1"), to_rgb=False), PIXELS[..., ::-1])
    grey = PIXELS[..., :1]
    same(mx.image.imdecode(png(grey[..., 0])), grey.repeat(3, 2))
    same(mx.image.imdecode(png(grey[..., 0].astype("u2") * 257), flag=0), grey)


def test_only_unpack_img_turns_a_photograph_upright():
    tags = Image.Exif()
    tags[0x0112] = 6
    contents = png(PIXELS, exif=tags)
    same(mx.image.imdecode(contents), PIXELS)
    _, bgr = mx.recordio.unpack_img(mx.recordio.pack((0, 0, 0, 0), contents), iscolor=1)
    np.testing.assert_array_equal(bgr[..., ::-1], np.rot90(PIXELS, -1))


def test_unreadable_images(tmp_path):
    for contents in (b"", b"text", png(PIXELS)[:80]):
        with pytest.raises(mx.MXNetError, match="cannot read"):
            mx.image.imdecode(contents)
    with pytest.raises(mx.MXNetError, match="absent"):
        mx.image.imread(tmp_path / "absent.png")


def test_resizing(picture):
    same(mx.image.imresize(picture, 20, 18, interp=0), PIXELS.repeat(3, 0).repeat(2, 1))
    assert mx.image.resize_short(picture, 4, interp=9).shape == (4, 6, 3)
    assert mx.image.scale_down((640, 480), (720, 120)) == (640, 106)
    assert mx.image.scale_down((30, 20), (50, 70)) == (14, 20)
    with pytest.raises(ValueError, match="interp"):
        mx.image.imresize(picture, 2, 2, interp=7)


def test_crops_report_where_they_come_from(picture):
    assert mx.image.center_crop(picture, (4, 3))[1] == (3, 1, 4, 3)
    boxes = set()
    for _ in range(40):
        region, (x, y, width, height) = mx.image.random_crop(picture, (9, 5))
        same(region, PIXELS[y : y + height, x : x + width])
        boxes.add((x, y))
        region, (x, y, width, height) = mx.image.random_size_crop(
            picture, (3, 2), (0.2, 0.4), (1, 1)
        )
        assert region.shape == (2, 3, 3) and 3 <= width == height <= 5
    assert boxes == {(0, 0), (0, 1), (1, 0), (1, 1)}


@pytest.mark.parametrize(("shape", "degrees"), [((2, 90, 131), 33), ((1, 1, 9), 10)])
def test_rotation_by_any_angle_interpolates(shape, degrees):
    image = np.random.default_rng(0).random(shape, "f4")
    expected = ndimage.rotate(image, degrees, (1, 2), False, order=1, mode="grid-constant")
    found = mx.image.imrotate(mx.nd.array(image), degrees)
    np.testing.assert_allclose(found.asnumpy(), expected, atol=1e-4)


def test_rotation():
    square = PIXELS[:, :6].transpose(2, 0, 1).astype("f4")
    same(transforms.Rotate(90)(mx.nd.array(square)), np.rot90(square, axes=(1, 2)))
    batch = mx.image.imrotate(mx.nd.array([square, square]), mx.nd.array([0, 180]))
    same(batch, np.stack([square, square[:, ::-1, ::-1]]))
    white = mx.nd.ones((1, 21, 31))
    assert mx.image.imrotate(white, 30, zoom_in=True).asnumpy().min() > 0.9
    assert mx.image.imrotate(white, 30, zoom_out=True).sum() < mx.image.imrotate(white, 30).sum()
    same(transforms.RandomRotation((10, 20), rotate_with_proba=0)(white), np.ones((1, 21, 31)))
    with pytest.raises(TypeError, match="float32"):
        mx.image.imrotate(white.astype("uint8"), 30)


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_fixed_pipeline(picture, hybrid):
    mean = (0.1, 0.2, 0.3)
    steps = [
        transforms.CropResize(1, 2, 4, 3, size=(8, 6), interpolation=0),
        transforms.Resize(12, keep_ratio=True, interpolation=0),
        transforms.CenterCrop((8, 4)),
        transforms.ToTensor(),
        transforms.Normalize(mean, 0.5),
        transforms.Cast("float64"),
    ]
    pipeline = transforms.Compose(steps)
    pipeline.hybridize(hybrid)
    region = PIXELS[3:4, 2:4].repeat(4, 0).repeat(4, 1)
    same(pipeline(picture), ((region / 255 - mean) / 0.5).transpose(2, 0, 1))
    assert pipeline(picture).dtype == np.float64


@pytest.mark.parametrize(
    ("build", "changed"),
    [
        (transforms.RandomFlipLeftRight, PIXELS[:, ::-1]),
        (transforms.RandomFlipTopBottom, PIXELS[::-1]),
        (lambda: transforms.RandomApply([transforms.CenterCrop(2)]), PIXELS[2:4, 4:6]),
    ],
)
def test_a_coin_decides(picture, build, changed):
    transform = build()
    assert {transform(picture).asnumpy().tobytes() for _ in range(20)} == {
        PIXELS.tobytes(),
        changed.tobytes(),
    }


@pytest.mark.parametrize(
    "name", ["Brightness", "Contrast", "Saturation", "Hue", "ColorJitter", "Lighting"]
)
def test_colour_changes_follow_their_strength(picture, name):
    def change(strength):
        transform = getattr(transforms, f"Random{name}")(strength)
        return np.mean([abs(transform(picture.astype("f4")).asnumpy() - PIXELS) for _ in range(5)])

    assert change(0) < 0.01 < 1 < change(0.4)


def test_random_resized_crop(picture):
    transform = transforms.RandomResizedCrop((5, 4))
    results = [transform(picture).asnumpy() for _ in range(5)]
    assert {each.shape for each in results} == {(4, 5, 3)}
    assert len({each.tobytes() for each in results}) > 1
