"""Runs whole epochs of a case for each request, under either framework."""

import functools
import json
import random
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import mxnet as mx

BATCH = 32
_SHORTEST_TURN = 0.1  # seconds
_SHAPE, _FACE, _THUMBNAIL = (3, 224, 224), (3, 112, 112), (3, 32, 32)
_MEAN, _STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)
Epoch = Callable[[], int]


def _in_order(stem: str, _: int) -> Epoch:
    def epoch() -> int:
        reader = mx.recordio.MXRecordIO(f"{stem}.rec", "r")
        return sum(1 for _ in iter(reader.read, None))

    return epoch


def _by_key(stem: str, _: int) -> Epoch:
    reader = mx.recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "r")
    keys = random.Random(0).sample(reader.keys, len(reader.keys))
    return lambda: sum(1 for key in keys if mx.recordio.unpack(reader.read_idx(key)))


def _drained(batches: Any) -> Epoch:
    def epoch() -> int:
        batches.reset()
        return sum(_waited(batch.data[0]) for batch in batches)

    return epoch


def _waited(images: Any) -> int:
    images.wait_to_read()
    return len(images)


def _record_iter(
    shape: tuple[int, ...] = _SHAPE, kind: str = "ImageRecordIter", **options: Any
) -> Callable[[str, int], Epoch]:
    names = [f"{kind}_{channel}" for kind in ("mean", "std") for channel in "rgb"]
    options.update(zip(names, _MEAN + _STD), data_shape=shape, batch_size=BATCH, verbose=False)

    def prepare(stem: str, threads: int) -> Epoch:
        files = {"path_imgrec": f"{stem}.rec", "path_imgidx": f"{stem}.idx"}
        return _drained(getattr(mx.io, kind)(**files, preprocess_threads=threads, **options))

    return prepare


def _image_iter(shape: tuple[int, ...]) -> Callable[[str, int], Epoch]:
    names = "shuffle", "rand_crop", "rand_resize", "rand_mirror", "mean", "std"

    def prepare(stem: str, _: int) -> Epoch:
        files = {"path_imgrec": f"{stem}.rec", "path_imgidx": f"{stem}.idx"}
        return _drained(mx.image.ImageIter(BATCH, shape, **files, **dict.fromkeys(names, True)))

    return prepare


def _gluon(training: bool, side: int = 224) -> Callable[[str, int], Epoch]:
    def prepare(stem: str, _: int) -> Epoch:
        vision = mx.gluon.data.vision
        steps = vision.transforms
        if training:
            first = [steps.RandomResizedCrop(side), steps.RandomFlipLeftRight()]
            first += [steps.RandomColorJitter(0.4, 0.4, 0.4), steps.RandomLighting(0.1)]
        else:
            first = [steps.Resize(256, keep_ratio=True), steps.CenterCrop(side)]
        pipeline = steps.Compose([*first, steps.ToTensor(), steps.Normalize(0.45, 0.22)])
        images = vision.ImageRecordDataset(f"{stem}.rec").transform_first(pipeline)
        loader = mx.gluon.data.DataLoader(images, BATCH, shuffle=training)
        return lambda: sum(_waited(batch) for batch, _ in loader)

    return prepare


_thumbnails = functools.partial(_record_iter, _THUMBNAIL)
_RANDOM = {"shuffle": True, "rand_mirror": True}
_PLACED = {"rand_crop": True, **_RANDOM}
_CROPS = {"min_random_area": 0.08, "min_aspect_ratio": 0.75, "max_aspect_ratio": 4 / 3}
_JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "pca_noise": 0.1}
_TRAINING = {"random_resized_crop": True, **_RANDOM, **_CROPS}
_WARPING = {"max_rotate_angle": 10, "random_h": 36, "random_s": 50, "random_l": 50}
# The augmentation of Liu et al., 2016.
_SSD = {
    **{f"random_{name}_prob": 0.5 for name in ("hue", "saturation", "illumination", "contrast")},
    "max_random_hue": 18,
    "max_random_saturation": 32,
    "max_random_illumination": 32,
    "max_random_contrast": 0.5,
    "rand_mirror_prob": 0.5,
    "inter_method": 10,
    "rand_pad_prob": 0.5,
    "max_pad_scale": 4,
    "rand_crop_prob": 0.83,
    "num_crop_sampler": 5,
    "min_crop_scales": (0.3,) * 5,
    "min_crop_overlaps": (0.1, 0.3, 0.5, 0.7, 0.9),
    "min_crop_aspect_ratios": (0.5,) * 5,
    "max_crop_aspect_ratios": (2.0,) * 5,
}
# The data set of each case, and what prepares its epoch.
CASES: dict[str, tuple[str, Callable[[str, int], Epoch]]] = {
    "read in order, photos": ("photos", _in_order),
    "read in order, thumbnails": ("thumbnails", _in_order),
    "read by key, photos": ("photos", _by_key),
    "read by key, thumbnails": ("thumbnails", _by_key),
    "ImageRecordIter, centre crop": ("photos", _record_iter(resize=256)),
    "ImageRecordIter, random crop": ("photos", _record_iter(**_TRAINING)),
    "ImageRecordIter, colour jitter": ("photos", _record_iter(**_TRAINING, **_JITTER)),
    "ImageRecordIter, rotation and HLS": ("photos", _record_iter(**_RANDOM, **_WARPING)),
    "ImageRecordIter, PNG photos": ("PNG photos", _record_iter(**_TRAINING)),
    "ImageRecordIter, faces": ("faces", _record_iter(_FACE, **_RANDOM)),
    "ImageRecordIter, faces, colour jitter": ("faces", _record_iter(_FACE, **_RANDOM, **_JITTER)),
    "ImageRecordIter, faces, resized": ("faces", _record_iter(_FACE, resize=128, **_PLACED)),
    "ImageRecordIter, thumbnails": ("thumbnails", _record_iter((3, 28, 28), **_PLACED)),
    "ImageRecordIter, padded thumbnails": ("thumbnails", _thumbnails(pad=4, **_PLACED)),
    "ImageRecordIter, thumbnails, resized": ("thumbnails", _thumbnails(resize=40, **_PLACED)),
    "ImageRecordIter, thumbnails, random crop": ("thumbnails", _thumbnails(**_TRAINING)),
    "ImageRecordIter, thumbnails, colour jitter": ("thumbnails", _thumbnails(**_RANDOM, **_JITTER)),
    "ImageRecordIter, thumbnails, rotation and HLS": (
        "thumbnails",
        _thumbnails(**_RANDOM, **_WARPING),
    ),
    "ImageRecordIter, PNG thumbnails": ("PNG thumbnails", _thumbnails(pad=4, **_PLACED)),
    "ImageRecordIter, thumbnails of mixed sizes": ("mixed thumbnails", _thumbnails(**_PLACED)),
    "ImageRecordIter, PNG thumbnails of mixed sizes": (
        "mixed PNG thumbnails",
        _thumbnails(**_PLACED),
    ),
    "ImageDetRecordIter, as for SSD": (
        "photos with boxes",
        _record_iter((3, 300, 300), "ImageDetRecordIter", shuffle=True, **_SSD),
    ),
    "ImageIter, random crop": ("photos", _image_iter(_SHAPE)),
    "ImageIter, thumbnails": ("thumbnails", _image_iter(_THUMBNAIL)),
    "Gluon, centre crop": ("photos", _gluon(training=False)),
    "Gluon, colour jitter": ("photos", _gluon(training=True)),
    "Gluon, thumbnails, colour jitter": ("thumbnails", _gluon(training=True, side=32)),
}


def main() -> None:
    prepared, epoch = None, None
    for line in sys.stdin:
        request = name, stem, threads, warms_up = json.loads(line)
        if epoch is None or request != prepared:
            prepared, epoch = request, CASES[name][1](stem, threads)
            if warms_up:
                epoch()
        wall, processor = time.perf_counter(), time.process_time()
        count = epoch()
        while time.perf_counter() - wall < _SHORTEST_TURN:
            count += epoch()
        answer = {
            "wall": (time.perf_counter() - wall) / count,
            "processor": (time.process_time() - processor) / count,
            "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        }
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
