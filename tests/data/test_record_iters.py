import multiprocessing
import random
import struct

import numpy as np
import pytest

import mxnet as mx
from mxnet import recordio

# A pixel holds its own x and y, times ten, and the number of its image.
ROWS, COLUMNS = np.indices((12, 16)) * 10
IMAGES = np.array([np.dstack([COLUMNS, ROWS, ROWS * 0 + n]) for n in range(10)], "u1")
# Two objects: 60 to 120 across by 30 to 90 down, and a corner.
BOXES = [2, 5, 1, 0.375, 0.25, 0.75, 0.75, 0, 0, 0, 0.125, 0.25]


def write(stem, labels):
    with recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w") as writer:
        for key, (image, label) in enumerate(zip(IMAGES, labels)):
            writer.write_idx(
                key, recordio.pack_img((0, label, key, 0), image[..., ::-1], 1, ".png")
            )


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random.seed(0)
    write("a", range(10))
    write("boxes", [BOXES, BOXES[:7]] * 5)


def records(kind=mx.io.ImageRecordIter, **options):
    return kind(**{"path_imgrec": "a.rec", "data_shape": (3, 8, 8), "batch_size": 4} | options)


def epoch(batches):
    seen = [(batch.label[0].asnumpy().astype(int).tolist(), batch.pad) for batch in batches]
    batches.reset()
    return seen


def first(batches):
    batch = batches.next()
    return batch.data[0].asnumpy(), batch.label[0].asnumpy()


def test_the_next_epoch_lends_to_the_last_batch():
    batches = records()
    assert epoch(batches) == [([0, 1, 2, 3], 0), ([4, 5, 6, 7], 0), ([8, 9, 0, 1], 2)]
    assert epoch(batches) == [([2, 3, 4, 5], 0), ([6, 7, 8, 9], 0)]
    assert epoch(records(round_batch=False))[-1] == ([8, 9, 0, 0], 2)
    assert epoch(records(batch_size=25)) == [([n % 10 for n in range(25)], 15)]


@pytest.mark.parametrize("index", ["", "a.idx"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_parts_hold_each_record_once(index, shuffle):
    options = {"path_imgidx": index, "shuffle": shuffle, "batch_size": 1, "num_parts": 3}
    seen = [x for n in range(3) for (x,), _ in epoch(records(part_index=n, **options))]
    assert sorted(seen) == list(range(10)) and (seen == sorted(seen)) != shuffle


def test_crop_mirror_and_normalisation():
    centre = IMAGES[:4, 2:10, 4:12].transpose(0, 3, 1, 2).astype(float)
    data, _ = first(records(mirror="True", mean_g=5, std_g="4", scale=2))
    want = (centre[..., ::-1] - [[[0]], [[5]], [[0]]]) * [[[2]], [[0.5]], [[2]]]
    np.testing.assert_allclose(data, want)
    np.testing.assert_array_equal(first(records(mx.io.ImageRecordUInt8Iter))[0], centre)
    signed, _ = first(records(mx.io.ImageRecordInt8Iter, mean_r=200, mean_g=200, mean_b=200))
    np.testing.assert_array_equal(signed, np.maximum(centre - 200, -128))
    for _ in ("computed", "loaded"):
        data, _ = first(records(mean_img="mean.bin"))
        assert not data[:, :2].any() and data[:, 2, 0, 0].tolist() == [-4.5, -3.5, -2.5, -1.5]


@pytest.mark.parametrize(
    "options",
    [
        {"rand_crop": True, "pad": 2},
        {"rand_mirror": True},
        {"random_resized_crop": True, "min_random_area": 0.2},
        {"min_crop_size": 4, "max_crop_size": 12},
        {"max_rotate_angle": 30, "max_shear_ratio": 0.2, "min_random_scale": 0.8},
        {"brightness": 0.3, "contrast": 0.3, "saturation": 0.3, "pca_noise": 0.1},
        {"random_h": 30, "random_s": 30, "random_l": 30},
        {"max_random_contrast": 0.3, "max_random_illumination": 9},
    ],
)
def test_augmentation_follows_the_seed_alone(options):
    same, again, other = (
        first(records(batch_size=10, seed=seed, preprocess_threads=threads, **options))[0]
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert (same == again).all() and (same != other).any()


def test_rotation_then_the_central_crop():
    data, _ = first(records(rotate=90))
    np.testing.assert_array_equal(data[0].transpose(1, 2, 0), np.rot90(IMAGES[0, 2:10, 5:13]))


def many(**options):
    """The ten images, thirty times each, as (image, row, column, channel)."""
    return first(records(batch_size=300, **options))[0].transpose(0, 2, 3, 1)


def test_a_turn_and_a_stretch_about_the_centre():
    data = many(rotate=30, min_aspect_ratio=2, max_aspect_ratio=2, data_shape=(3, 4, 4))[0]
    cos, sin = np.cos(np.pi / 6), np.sin(np.pi / 6)
    forward = np.diag([2 / 3, 4 / 3]) @ [[cos, sin], [-sin, cos]]
    offsets = np.stack(np.meshgrid(range(-2, 2), range(-2, 2)), -1)
    want = (offsets @ np.linalg.inv(forward).T + (8, 6)) * 10
    np.testing.assert_allclose(data[..., :2], want, atol=0.7)


def test_random_crops_reach_every_place():
    corners = many(rand_crop=True, data_shape=(3, 10, 13))[:, 0, 0, :2] / 10
    assert set(map(tuple, corners.tolist())) == {(x, y) for x in range(4) for y in range(3)}


def test_resized_crops_keep_to_their_areas_and_ratios():
    limits = {"min_random_area": 0.3, "max_random_area": 0.6, "min_aspect_ratio": 1}
    data = many(random_resized_crop=True, max_aspect_ratio=2, data_shape=(3, 32, 32), **limits)
    widths, heights = np.ptp(data[..., :2], (1, 2)).T / 10 + 1
    areas, ratios = widths * heights / (12 * 16), widths / heights
    assert 0.25 < areas.min() < 0.33 and 0.55 < areas.max() < 0.67
    assert 0.4 < ratios.min() < 0.7 and 1.7 < ratios.max() < 2.3


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_jitter_moves_colours_along_a_line(name):
    plain, jittered = many(), many(**{name: 0.3})
    grey = plain @ [[0.299], [0.587], [0.114]]
    anchor = {"brightness": 0, "contrast": grey.mean((1, 2), keepdims=True), "saturation": grey}[
        name
    ]
    before, after = plain - anchor, jittered - anchor
    factors = (after * before)[..., :2].sum((1, 2, 3)) / (before**2)[..., :2].sum((1, 2, 3))
    want = (anchor + before * factors[:, None, None, None]).clip(0, 255)
    np.testing.assert_allclose(jittered, want, atol=1.5)
    assert 0.68 < factors.min() < 0.73 and 1.27 < factors.max() < 1.32


def test_pca_noise_shifts_whole_images():
    shifts = (many(pca_noise=0.1) - many())[..., 0]
    assert np.ptp(shifts, (1, 2)).max() == 0
    assert shifts[:, 0, 0].std() == pytest.approx(55.46 * 0.5675 * 0.1, rel=0.15)


def test_labels_from_a_list(tmp_path):
    (tmp_path / "a.lst").write_text("".join(f"{n}\t{n * 2}\t7\tx.png\n" for n in range(10)))
    assert first(records(path_imglist="a.lst", label_width=2))[1][3].tolist() == [6, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data_shape": (5, 8, 8)}, "data_shape"),
        ({"data_shape": (1, 8, 8), "random_h": -5}, "colour changes need 3 channels"),
        ({"batch_size": "many"}, "batch_size"),
        ({"label_width": 2}, "a.rec, offset 0: it has 1 labels"),
        ({"path_imgrec": "a.idx"}, "not a RecordIO file"),
        ({"part_index": 1}, "part_index"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(mx.MXNetError, match=message):
        records(**options)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.posix
def test_a_forked_child_carries_on():
    def rest():
        assert epoch(batches) == [([4, 5, 6, 7], 0), ([8, 9, 0, 1], 2)]

    batches = records()
    batches.next()
    child = multiprocessing.get_context("fork").Process(target=rest)
    child.start()
    child.join()
    assert child.exitcode == 0
    rest()


def assert_box_is_on_its_object(planes, box):
    height, width = planes.shape[1:]
    x, y = int((box[1] + box[3]) / 2 * width), int((box[2] + box[4]) / 2 * height)
    assert 50 <= planes[0, y, x] <= 120 and 20 <= planes[1, y, x] <= 90


def test_detection_records():
    options = {"kind": mx.io.ImageDetRecordIter, "path_imgrec": "boxes.rec", "batch_size": 30}
    data, labels = first(records(resize_mode="fit", **options))
    assert labels[1].tolist() == [3, 6, 8, 7, *BOXES[:7], *[-1] * 5] and not data[:, :, 6:].any()
    options |= {"rand_crop_prob": 1, "min_crop_scales": (0.3,), "data_shape": (3, 40, 40)}
    data, labels = first(records(rand_mirror_prob=0.5, rand_pad_prob=1, max_pad_scale=2, **options))
    for planes, label in zip(data[1::2], labels[1::2]):
        assert_box_is_on_its_object(planes, label[6:11])
    assert len(np.unique(labels[1::2, 7])) > 5


def test_detection_augmenters_keep_boxes_on_their_objects():
    changes = {"rand_crop": 1, "rand_pad": 1, "rand_mirror": True, "inter_method": 0}
    batches = mx.image.ImageDetIter(30, (3, 40, 40), "boxes.rec", **changes)
    data, labels = first(batches)
    assert labels.shape == (30, 2, 5) and (labels[1::2, 1] == -1).all()
    for planes, label in zip(data[1::2], labels[1::2]):
        assert_box_is_on_its_object(planes, label[0])
    assert len(np.unique(labels[1::2, 0, 1])) > 5
    batches.reshape(label_shape=(4, 5))
    batches.reset()
    assert first(batches)[1].shape == (30, 4, 5)
    batches.reset()
    assert (next(batches.draw_next(color=(1, 2, 255))) == (1, 2, 255)).all(-1).any()


@pytest.mark.parametrize(
    ("handle", "last", "following"),
    [
        ("pad", ([8, 9, 0, 1], 2), ([0, 1, 2, 3], 0)),
        ("discard", ([4, 5, 6, 7], 0), ([0, 1, 2, 3], 0)),
        ("roll_over", ([4, 5, 6, 7], 0), ([8, 9, 0, 1], 2)),
    ],
)
def test_image_iter_last_batches(handle, last, following):
    batches = records(mx.image.ImageIter, last_batch_handle=handle)
    assert (epoch(batches)[-1], epoch(batches)[0]) == (last, following)


def test_image_iter_reads_listed_files(tmp_path):
    (tmp_path / "é").mkdir()
    (tmp_path / "é/1.PNG").write_bytes(mx.gluon.data.RecordFileDataset("a.rec")[3][24:])
    (tmp_path / "a.lst").write_bytes("5\t2\té\\1.PNG \r\n".encode("utf-8-sig"))
    mean, std = np.array([1, 2, 3]), np.array([2, 4, 8])
    data, labels = first(mx.image.ImageIter(1, (3, 8, 8), path_imglist="a.lst", mean=mean, std=std))
    np.testing.assert_allclose(data[0].transpose(1, 2, 0), (IMAGES[3, 2:10, 4:12] - mean) / std)
    assert labels.tolist() == [2]


def test_colour_augmenters():
    pixels = IMAGES[9].astype("f4")
    grey, factor = pixels @ [0.299, 0.587, 0.114], 1 + random.Random(0).uniform(-0.5, 0.5)
    for step, anchor in (
        ("Brightness", 0),
        ("Contrast", grey.mean()),
        ("Saturation", grey[..., None]),
    ):
        random.seed(0)
        got = getattr(mx.image, f"{step}JitterAug")(0.5)(mx.nd.array(pixels))
        np.testing.assert_allclose(got, anchor + (pixels - anchor) * factor, atol=1e-3)
    turned = mx.image.HueJitterAug(1)(mx.nd.array(pixels)).asnumpy()
    np.testing.assert_allclose(turned @ [0.299, 0.587, 0.114], grey, atol=0.2)
    assert abs(turned - pixels).max() > 20


def test_image_record_dataset():
    image, label = mx.gluon.data.vision.ImageRecordDataset("a.rec")[-1]
    assert label == 9 and (image.asnumpy() == IMAGES[9]).all()


def test_mnist_iter(tmp_path):
    (tmp_path / "x").write_bytes(struct.pack(">4I", 0x803, 10, 12, 16) + IMAGES[..., 2].tobytes())
    (tmp_path / "y").write_bytes(struct.pack(">2I", 0x801, 10) + bytes(range(10)))
    data, labels = first(mx.io.MNISTIter(image="x", label="y", batch_size=8, flat=True))
    assert (data * 256 == labels[:, None]).all() and labels.tolist() != list(range(8))
    part = mx.io.MNISTIter(image="x", label="y", batch_size=2, shuffle=0, num_parts=2, part_index=1)
    assert epoch(part) == [([5, 6], 0), ([7, 8], 0)]
