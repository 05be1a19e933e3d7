"""JPEG thumbnails that share one call of the decoder get the pixels that they get alone."""

import io

import numpy as np
import pytest
from PIL import Image

from remx.imaging import codecs, strips


def thumbnails(rng, mode, count=12, **options):
    size, files = tuple(rng.integers(1, 50, 2)), []
    for _ in range(count):
        picture = Image.fromarray(rng.integers(0, 256, (9, 9, 3), np.uint8)).resize(size)
        picture.convert(mode).save(stream := io.BytesIO(), "JPEG", **options)
        files.append(stream.getvalue())
    return files


@pytest.fixture
def shared(monkeypatch):
    """How many files each call has decoded."""
    counts, decode = [], strips.decode

    def counting(*arguments):
        counts.append(len(images := decode(*arguments)))
        return images

    monkeypatch.setattr(strips, "decode", counting)
    return counts


@pytest.mark.parametrize("mode, subsampling", [("L", 0), ("RGB", 0), ("RGB", 1), ("RGB", 2)])
def test_whole_files_share_a_call_and_have_pillows_pixels(mode, subsampling, shared):
    files = thumbnails(np.random.default_rng(subsampling), mode, subsampling=subsampling)
    images = codecs.decode_all(files, codecs.GREY if mode == "L" else codecs.COLOR, "files")
    assert shared == [len(files)]
    for data, image in zip(files, images, strict=True):
        np.testing.assert_array_equal(image, np.atleast_3d(Image.open(io.BytesIO(data))))


@pytest.mark.filterwarnings("ignore:a JPEG file ends early")
@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_file_is_read_as_it_is_alone(seed):
    rng = np.random.default_rng(seed)
    files = list(map(bytearray, thumbnails(rng, "RGB", quality=95)))
    for data in files:
        for place in rng.integers(data.index(b"\xff\xda") + 14, len(data), rng.integers(3)):
            data[place] = rng.choice([0, 255, rng.integers(256)])
    files = list(map(bytes, files))
    for data, image in zip(files, codecs.decode_all(files, codecs.COLOR, "files"), strict=True):
        np.testing.assert_array_equal(image, codecs.decode(data))
