import numpy as np
import pytest
from PIL import Image

import mxnet as mx


@pytest.fixture
def samples(weights):
    data = np.random.default_rng(0).normal(size=(80, 3, 12, 12)).astype("f4")
    np.save("samples.npy", data)
    return data


def predict(prefix, epoch, data):
    symbol, arguments, _ = mx.model.load_checkpoint(prefix, epoch)
    inputs = {"data": mx.nd.array(data), "softmax_label": mx.nd.zeros(len(data))}
    return symbol.bind(mx.cpu(), arguments | inputs).forward()[0].asnumpy()


def test_the_report_describes_the_model_that_was_written(remx, samples):
    report = remx.json("quantize net --data samples.npy")
    exact, rounded = predict("net", 2, samples[1::2]), predict("net-int8", 0, samples[1::2])
    assert report["agreement"] == np.mean(exact.argmax(1) == rounded.argmax(1))
    error = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
    assert 0 < report["relative_error"] == pytest.approx(error, rel=1e-3)
    assert {layer["name"] for layer in report["layers"]} == {"conv", "fc"}
    assert "softmax_output" in remx.text("run net-int8 samples.npy")


def test_the_worst_layer_stays_in_float32_to_meet_an_agreement(remx, samples):
    samples[::2, 0, 0, 0] = 500  # the first layer's range becomes far too wide
    np.save("samples.npy", samples)
    assert remx.json("quantize net --data samples.npy")["agreement"] < 0.9
    report = remx.json("quantize net --data samples.npy --agreement 0.9 --out better")
    assert (
        report["agreement"] >= 0.9 and report["kept_in_float32"][0] == report["layers"][0]["name"]
    )


def test_a_folder_of_images_calibrates(remx, weights, tmp_path):
    (tmp_path / "photos").mkdir()
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(6, 9, 9, 3), dtype="u1")
    ):
        Image.fromarray(pixels).save(f"photos/{number}.PNG")
    line = (
        "quantize net --data photos --shape 1x3x12x12 --std 255 --calibration entropy --exclude fc"
    )
    assert "1 of 2 layers in int8" in remx.text(line)


@pytest.mark.parametrize(
    ("options", "words"),
    [("--out net", "overwrite"), ("--samples 1", "two samples"), ("--exclude relu", "relu is not")],
)
def test_mistakes(remx, samples, options, words):
    remx.text(f"quantize net --data samples.npy {options}", status=1)
    assert words in remx.err
