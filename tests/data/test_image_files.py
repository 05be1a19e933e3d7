import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from mxnet import recordio

DEEP = np.random.RandomState(0).randint(1 << 16, size=(64, 23, 4), dtype="u2")
RGBA = (DEEP >> 8).astype("u1")
RGB = RGBA[..., :3]


def saved(format, mode="RGB", **options):
    stream = io.BytesIO()
    Image.fromarray(RGBA).convert(mode).save(stream, format, **options)
    return stream.getvalue()


def by_pillow(data, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGBA").convert(mode))


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(pixels, before=b"", after=b"", size=None, interlaced=False):
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[pixels.shape[2]]
    size = size or pixels.shape[1::-1]
    header = struct.pack(">IIBB2xB", *size, 8 * pixels.itemsize, kind, interlaced)
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header), before, chunk(b"IDAT", zlib.compress(rows)), after
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + chunk(b"IEND", b"")


def unpacked(data, flag=-1):
    return recordio.unpack_img(recordio.pack((0, 0, 0, 0), data), flag)[1]


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *(("JPEG", "RGB", x) for x in ({}, {"subsampling": 0}, {"progressive": True})),
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *((format, "L", {}) for format in ("JPEG", "BMP", "PPM")),
        *((format, "RGB", {}) for format in ("BMP", "GIF", "PPM", "TIFF", "WEBP")),
    ],
)
def test_files_decode_as_in_pillow(format, mode, options):
    data = saved(format, mode, **options)
    np.testing.assert_allclose(mx.image.imdecode(data).asnumpy(), by_pillow(data), atol=0)
    if format != "JPEG":  # whose grey is the stored luma
        np.testing.assert_allclose(unpacked(data, 0).astype(int), by_pillow(data, "L"), atol=1)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("rest", [b"", b"\xff\x05\xff\xd9", saved("JPEG")], ids=len)
def test_a_jpeg_that_ends_early_gives_what_it_has(mode, rest):
    data = saved("JPEG", mode)
    with pytest.warns(UserWarning, match="ends early"):
        top = mx.image.imdecode(data[: len(data) * 3 // 4] + rest).asnumpy()[:14]
    np.testing.assert_allclose(top.astype(int), by_pillow(data)[:14], atol=2)


def test_a_jpeg_with_a_broken_table_is_refused_and_left_as_it_was():
    data = saved("JPEG")
    at = data.rindex(b"\xff\xc4") + 5
    parts = data[:at], b"\x09", data[at + 1 :]
    broken = b"".join(parts)
    with pytest.raises(mx.MXNetError, match="Huffman"):
        mx.image.imdecode(broken)
    assert broken == b"".join(parts)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_photograph_keeps_its_pixels_while_others_are_decoded(mode):
    stream = io.BytesIO()
    Image.fromarray(np.tile(RGB, (5, 10, 1))).convert(mode).save(stream, "JPEG")
    data = stream.getvalue()
    first, _ = mx.image.imdecode(data), unpacked(data, 0)
    np.testing.assert_allclose(first.asnumpy().astype(int), by_pillow(data), atol=2)


@pytest.mark.filterwarnings("error")
def test_bytes_between_and_after_the_parts_of_a_jpeg_are_passed_over():
    data = saved("JPEG")
    padded = data.replace(b"\xff\xdb", b"\0\1\xff\xff\xdb", 1) + b"trailer"
    np.testing.assert_array_equal(mx.image.imdecode(padded), by_pillow(data))


@pytest.mark.parametrize(
    ("kind", "start"), [(b"iTXt", b"xmp\0\1\0\0\0"), (b"zTXt", b"note\0\0"), (b"iCCP", b"icc\0\0")]
)
def test_the_metadata_of_a_png_is_passed_over(kind, start, caplog):
    large = chunk(kind, start + zlib.compress(b" " * (9 << 20), 1))
    for data in (png(RGB, before=large), png(RGB, after=large)):
        np.testing.assert_array_equal(mx.image.imdecode(data), RGB)
    assert not caplog.records


def test_an_interlaced_png_decodes_quietly(caplog):
    pixel = RGB[:1, :1]
    np.testing.assert_array_equal(mx.image.imdecode(png(pixel, interlaced=True)), pixel)
    assert not caplog.records


@pytest.mark.parametrize("order", [0, [0, 0, 0, 1], [2, 1, 0], [2, 1, 0, 3]])
def test_a_png_read_as_stored_keeps_its_16_bits(order):
    data, want = png(DEEP[..., : np.max(order) + 1]), DEEP[..., order]
    np.testing.assert_array_equal(unpacked(data), want)
    np.testing.assert_array_equal(unpacked(data, 1)[..., 2], RGB[..., 0])
    packed = recordio.pack_img((0, 0, 0, 0), want[:, :1], 0, ".png")
    np.testing.assert_array_equal(recordio.unpack_img(packed)[1], want[:, :1])


@pytest.mark.parametrize(("side", "why"), [(65000, "exceed the limit"), (13000, "too short")])
def test_a_size_is_checked_before_memory_is_taken(side, why):
    jpeg = saved("JPEG").replace(struct.pack(">BHH", 8, 64, 23), struct.pack(">BHH", 8, side, side))
    for data in (jpeg, png(RGB, size=(side, side))):
        with pytest.raises(mx.MXNetError, match=why):
            mx.image.imdecode(data)


def test_a_png_that_ends_within_its_pixels_is_refused():
    data = png(RGB[:2, :2])
    for length in range(len(data) - 16):
        with pytest.raises(mx.MXNetError, match="cannot read"):
            mx.image.imdecode(data[:length])
