import io
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from mxnet import recordio
from mxnet.io.records import batches as record_batches
from remx.backends import selection
from remx.imaging import codecs
from remx.imaging.changes import Changes

PIXELS = np.random.RandomState(0).randint(256, size=(40, 40, 4), dtype="u1")


def saved(height=21, width=21, mode="RGB", format="JPEG", start=0, **options):
    stream = io.BytesIO()
    picture = Image.fromarray(np.roll(PIXELS, start, 0)[:height, :width].copy())
    picture.convert(mode).save(stream, format, **options)
    return stream.getvalue()


def without(marker, data):
    while (at := data.find(marker, 0, data.index(b"\xff\xda"))) >= 0:
        data = data[:at] + data[at + 2 + int.from_bytes(data[at + 2 : at + 4], "big") :]
    return data


JPEGS = [
    saved(),
    saved(start=3),
    saved(23, 37, optimize=True),
    saved(35, 21, progressive=True),
    saved(mode="L", quality=30),
    saved(subsampling=0),
]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def filtered_png(height, width, channels, filters=range(5), rows=None):
    """Any bytes are valid after a row's filter. The stream is split over two chunks."""
    lines = [
        bytes([filters[y % len(filters)]]) + PIXELS[y % 40, :width, :channels].tobytes()
        for y in range(rows or height)
    ]
    header = struct.pack(">IIBB3x", width, height, 8, {1: 0, 3: 2, 4: 6}[channels])
    stream = zlib.compress(b"".join(lines))
    chunks = (b"IHDR", header), (b"IDAT", stream[:7]), (b"IDAT", stream[7:]), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*parts) for parts in chunks)


PNGS = [saved(format="PNG", dpi=(72, 72)), *(filtered_png(25, 23, n) for n in (1, 3, 4))]


def decoded_together(files, flag=codecs.COLOR, most_pixels=1 << 16):
    return codecs.decode_all(files, flag, "a test", most_pixels=most_pixels)


def assert_decodes_as_singly(files, flag=codecs.COLOR):
    for got, data in zip(decoded_together(files, flag), files, strict=True):
        # What a stack of thumbnails reads: rows without gaps, of pixels that may have a spare byte.
        assert got.flags.c_contiguous or got.strides == (4 * got.shape[1], 4, 1)
        np.testing.assert_array_equal(got, codecs.decode(data, flag))


@pytest.mark.parametrize("flag", [codecs.COLOR, codecs.GREY])
def test_files_of_any_kind_decode_together(flag):
    tags = Image.Exif()
    tags[0x0112] = 6
    others = [saved(9, 5, exif=tags), saved(mode="CMYK"), saved(format="BMP")]
    for first in (*others, JPEGS[0]):
        assert_decodes_as_singly([first, first, *JPEGS * 4, *PNGS, *others], flag)


@pytest.mark.parametrize("options", [{"mode": "L"}, *({"subsampling": n} for n in range(3))])
def test_jpegs_that_share_a_header_keep_their_own_pixels(options):
    tables = {}, {"quality": 1}, {"optimize": True}, {"progressive": True}, {"comment": "a note"}
    kinds = [(size, more) for more in tables for size in [(2, 1), (21, 35), (35, 21), (21, 35)]]
    files = [saved(*size, start=n, **options, **more) for n, (size, more) in enumerate(kinds)]
    for got, data in zip(decoded_together(files), files, strict=True):
        np.testing.assert_array_equal(got, Image.open(io.BytesIO(data)).convert("RGB"))
    with pytest.raises(mx.MXNetError, match="limit"):
        decoded_together(files, most_pixels=400)


def test_a_known_header_does_not_vouch_for_a_short_file():
    stream = io.BytesIO()
    Image.new("L", (1024, 1024)).save(stream, "JPEG")
    with pytest.raises(mx.MXNetError, match="too short"):
        decoded_together([stream.getvalue(), stream.getvalue()[:999]], most_pixels=None)


def test_tags_after_the_pixels_of_a_png_turn_it():
    tags = Image.Exif()
    tags[0x0112] = 6
    plain = saved(5, 9, format="PNG")
    turned = plain[:-12] + chunk(b"eXIf", tags.tobytes()[6:]) + plain[-12:]
    assert [x.shape for x in decoded_together([plain, turned])] == [(5, 9, 3), (9, 5, 3)]


def test_a_file_never_gets_the_tables_of_the_one_before():
    before = [saved(optimize=True)] * 4
    assert_decodes_as_singly([*before, without(b"\xff\xc4", JPEGS[0])])
    at = JPEGS[0].index(b"\xff\xc4") + 5
    for bad in (without(b"\xff\xdb", JPEGS[0]), JPEGS[0][:at] + b"\x09" + JPEGS[0][at + 1 :]):
        with pytest.raises(mx.MXNetError, match="cannot read"):
            decoded_together([*before, bad, *before])


@pytest.mark.filterwarnings("ignore:a JPEG file ends early")
@pytest.mark.parametrize("good", [JPEGS, JPEGS[:2], JPEGS[3:4], [saved(format="PNG"), *PNGS]])
def test_corrupt_files_give_what_they_give_singly(good, count=200):
    chance = random.Random(0)
    for _ in range(count):
        data = bytearray(chance.choice(good))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        files = [
            chance.choice(good),
            bytes(data[: chance.choice([None, None, -9, 640])]),
            *good[:1] * 3,
        ]
        try:
            image = codecs.decode(files[1])
        except mx.MXNetError:
            with pytest.raises(mx.MXNetError):
                decoded_together(files)
        else:
            if image.size <= 1 << 16:
                assert_decodes_as_singly(files)


def write(files, labels=float):
    with recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
        for key, data in enumerate(files):
            writer.write_idx(key, recordio.pack((0, labels(key), key, 0), data))
        return writer.idx


def batches(**options):
    return mx.io.ImageRecordIter(
        **{"path_imgrec": "a.rec", "data_shape": (3, 19, 19), "batch_size": 11} | options
    )


def everything(**options):
    return [(x.data[0].asnumpy(), x.label[0].asnumpy(), x.index, x.pad) for x in batches(**options)]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"pad": 4, "fill_value": 7, "mean_r": 120.3, "std_b": 57.1, "shuffle": True},
        {"pad": 30, "data_shape": (1, 5, 40), "dtype": "uint8", "round_batch": False},
        {"pad": 1, "data_shape": (4, 21, 21), "label_width": 2},
        {"mean_img": "mean.bin", "resize": 21},
        {"dtype": "int8", "mean_g": 100, "batch_size": 300},
        {"data_shape": (3, 22, 22)},
        {"brightness": 0.3, "max_random_contrast": 0.2},
        {"contrast": 0.5, "saturation": 0.5, "pca_noise": 0.1, "random_h": 20, "random_l": 40},
        {"resize": 25, "inter_method": 10, "contrast": 0.5},
        {"resize": 9, "inter_method": 9, "pad": 2, "data_shape": (1, 15, 17)},
        {"rand_crop": False, "random_resized_crop": True, "min_random_area": 0.1, "resize": 30},
        {"min_crop_size": 5, "max_crop_size": 21, "inter_method": 3, "data_shape": (3, 4, 4)},
        {"max_rotate_angle": 30, "min_random_scale": 0.5, "inter_method": 10},
        {"max_shear_ratio": 0.3, "resize": 30, "pad": 1, "data_shape": (1, 19, 19)},
        {"rotate": 45, "data_shape": (4, 9, 9), "label_width": 2},
        {"data_shape": (3, 5, 3)},
    ],
)
def test_many_at_a_time_equal_one_by_one(options, compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "label_width" in options:
        write([saved(mode="RGBA", format="PNG")] * 30, lambda key: (key, 5))
    else:
        write(JPEGS[:2] * 15 if options.get("pad") == 4 or "contrast" in options else JPEGS * 5)
    if not compiled:
        monkeypatch.setattr(selection, "data_kernels", lambda: None)
    options = {"rand_crop": True, "rand_mirror": True} | options
    together = everything(preprocess_threads=2, **options)
    monkeypatch.setattr(record_batches, "_SMALL", 0)
    np.testing.assert_equal(together, everything(preprocess_threads=1, **options))


def test_no_augmentation_takes_small_images_one_by_one(tmp_path, monkeypatch):
    if not selection.data_kernels():
        pytest.skip("nothing is compiled")
    monkeypatch.chdir(tmp_path)
    write(JPEGS * 5)
    monkeypatch.delattr(Changes, "results")
    colours = "brightness contrast saturation pca_noise max_random_contrast max_random_illumination"
    options = dict.fromkeys([*colours.split(), "max_shear_ratio", "min_random_area"], 0.2)
    options |= dict.fromkeys(["resize", "pad", "max_rotate_angle", "random_h", "random_s"], 15)
    found = everything(random_resized_crop=True, inter_method=10, rand_mirror=True, **options)
    assert len({image.tobytes() for data, *_ in found for image in data}) == 33


def test_a_bad_record_is_located_and_spoils_only_its_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offsets = write([*JPEGS * 2, JPEGS[0][:100], *JPEGS * 4])
    reader = batches()
    assert reader.next().index.tolist() == list(range(11))
    with pytest.raises(mx.MXNetError, match=f"a.rec, offset {offsets[12]}: cannot read"):
        reader.next()
    assert reader.next().index.tolist() == list(range(22, 33))
