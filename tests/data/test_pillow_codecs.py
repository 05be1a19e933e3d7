"""Without imagecodecs, Pillow gives the same pixels."""

import io

import numpy as np
import pytest
from PIL import Image

from remx.core.errors import MXNetError
from remx.imaging import codecs, pillow_codecs, strips

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 17, 4), np.uint8)
DEEP = PIXELS.astype(np.uint16) * 251


def file_of(mode, format_, **options):
    stream = io.BytesIO()
    source = Image.fromarray(PIXELS if "A" in mode else PIXELS[..., :3])
    source.convert(mode).save(stream, format_, **options)
    return stream.getvalue()


FILES = {
    **{f"JPEG {mode}": file_of(mode, "JPEG") for mode in ("L", "RGB", "CMYK")},
    "JPEG progressive": file_of("RGB", "JPEG", progressive=True),
    "JPEG cut": file_of("RGB", "JPEG")[:-60],
    **{f"PNG {mode}": file_of(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    **{f"PNG {mode} keyed": file_of(mode, "PNG", transparency=100) for mode in ("L", "P")},
    "PNG RGB keyed": file_of("RGB", "PNG", transparency=tuple(PIXELS[0, 0, :3].tolist())),
    "PNG 16 bits": codecs.encode(DEEP[..., 0], ".png", 3),
}


@pytest.fixture
def use_pillow(monkeypatch):
    def use():
        monkeypatch.setattr(codecs, "library", pillow_codecs)
        monkeypatch.setattr(strips, "library", pillow_codecs)
        monkeypatch.setattr(codecs, "_decode_jpeg", pillow_codecs.jpeg8_decode)

    return use


@pytest.mark.filterwarnings("ignore:a JPEG file ends early")
@pytest.mark.parametrize("name", FILES)
def test_decoding(use_pillow, name):
    def results():
        for flag in codecs.CHANNELS:
            yield codecs.decode(FILES[name], flag, keep_depth=True)
        yield codecs.decode_all([FILES[name]] * 2, codecs.COLOR, name)[1]

    expected = list(results())
    use_pillow()
    for found, wanted in zip(results(), expected):
        assert found.dtype == wanted.dtype and found.flags.writeable
        np.testing.assert_array_equal(found, wanted)


def test_encoding_loses_nothing_and_deep_colour_is_refused(use_pillow):
    deep = codecs.encode(DEEP, ".png", 3)
    use_pillow()
    for pixels in (PIXELS, PIXELS[..., :3], PIXELS[..., :1], DEEP[..., :1]):
        found = codecs.decode(codecs.encode(pixels, ".png", 3), codecs.UNCHANGED, keep_depth=True)
        np.testing.assert_array_equal(found, pixels)
    with pytest.raises(MXNetError, match="needs the package imagecodecs"):
        codecs.decode(deep)
    with pytest.raises(MXNetError, match="needs the package imagecodecs"):
        codecs.encode(DEEP, ".png", 3)
