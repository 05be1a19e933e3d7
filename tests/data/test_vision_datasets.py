import gzip
import hashlib
import io
import struct
import tarfile

import numpy as np
import pytest
from layers.repository import serving
from PIL import Image

import mxnet as mx
from mxnet.gluon.data import DataLoader, vision

IMAGES, LABELS = (
    np.random.RandomState(0).randint(256, size=(3, 28, 28), dtype="u1"),
    np.uint8([7, 0, 9]),
)
IMAGE_FILE, LABEL_FILE = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"


@pytest.fixture(autouse=True)
def requests(tmp_path, monkeypatch):
    with serving(tmp_path / "site", monkeypatch) as paths:
        yield paths


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / IMAGE_FILE).write_bytes(gzip.compress(idx(IMAGES)))
    (folder / LABEL_FILE).write_bytes(gzip.compress(idx(LABELS)))


def sha1(path):
    return hashlib.sha1(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("kind", [vision.MNIST, vision.FashionMNIST])
def test_valid_files_are_taken_whatever_their_checksum(kind, tmp_path, requests):
    write_mnist(tmp_path)
    (tmp_path / LABEL_FILE).unlink()
    (tmp_path / LABEL_FILE).with_suffix("").write_bytes(idx(LABELS))
    ((images, labels),) = DataLoader(kind(str(tmp_path), train=False), 3)
    assert (images.dtype, labels.dtype, requests) == (np.uint8, np.int32, [])
    np.testing.assert_array_equal(images.asnumpy(), IMAGES[..., None])
    np.testing.assert_array_equal(labels.asnumpy(), LABELS)
    assert kind(str(tmp_path), False, lambda image, label: label + 1)[2] == 10


@mx.util.use_np
def test_labels_are_arrays_of_mx_np_under_its_rules(tmp_path):
    write_mnist(tmp_path)
    dataset = vision.MNIST(str(tmp_path), train=False)
    assert dataset[2][1].asnumpy().shape == ()
    batches = [next(iter(DataLoader(each, 3))) for each in (dataset, dataset.transform_first(abs))]
    for _, labels in (dataset[:], *batches):
        assert (type(labels), labels.dtype) == (mx.np.ndarray, np.int32)
        np.testing.assert_array_equal(labels.asnumpy(), LABELS)


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b"<html>",
        gzip.compress(idx(IMAGES))[:-9],
        idx(IMAGES)[:-1],
        idx(LABELS),
        idx(IMAGES[:2]),
    ],
    ids=["empty", "text", "cut gzip", "cut pixels", "wrong rank", "too few"],
)
def test_invalid_files_are_reported_and_kept(contents, tmp_path, requests):
    write_mnist(tmp_path)
    (tmp_path / IMAGE_FILE).write_bytes(contents)
    with pytest.raises(ValueError, match=tmp_path.name):
        vision.FashionMNIST(str(tmp_path), train=False)
    assert (tmp_path / IMAGE_FILE).read_bytes() == contents and not requests


def test_missing_files_are_downloaded_to_mxnet_home(tmp_path, monkeypatch):
    site = tmp_path / "site/gluon/dataset/mnist"
    write_mnist(site)
    monkeypatch.setattr(vision.MNIST, "_test_data", (IMAGE_FILE, sha1(site / IMAGE_FILE)))
    monkeypatch.setattr(vision.MNIST, "_test_label", (LABEL_FILE, sha1(site / LABEL_FILE)))
    monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))
    assert len(vision.MNIST(train=False)) == 3
    assert (tmp_path / "home/datasets/mnist" / IMAGE_FILE).exists()


PLANES = np.random.RandomState(1).randint(256, size=(3, 32, 32), dtype="u1")


def test_cifar10_unpacks_only_its_own_files(tmp_path, monkeypatch):
    archive = tmp_path / "site/gluon/dataset/cifar10/cifar.tar.gz"
    archive.parent.mkdir(parents=True)
    names = [f"batches/data_batch_{number}.bin" for number in range(1, 6)]
    with tarfile.open(archive, "w:gz") as members:
        for label, name in enumerate([*names, "../stray"]):
            member = tarfile.TarInfo(name)
            member.size = 1 + PLANES.size
            members.addfile(member, io.BytesIO(bytes([label]) + PLANES.tobytes()))
    monkeypatch.setattr(vision.CIFAR10, "_archive_file", (archive.name, sha1(archive)))
    dataset = vision.CIFAR10(str(tmp_path / "root"))
    assert [dataset[index][1] for index in range(len(dataset))] == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(dataset[4][0].asnumpy(), PLANES.transpose(1, 2, 0))
    assert not list(tmp_path.rglob("stray"))


def test_cifar100_has_two_kinds_of_label(tmp_path):
    (tmp_path / "test.bin").write_bytes(bytes([19, 99]) + PLANES.tobytes())
    assert [vision.CIFAR100(str(tmp_path), fine, False)[0][1] for fine in (False, True)] == [19, 99]
    (tmp_path / "test.bin").write_bytes(PLANES.tobytes())
    with pytest.raises(ValueError, match="not a valid"):
        vision.CIFAR100(str(tmp_path), train=False)


def test_image_folder(tmp_path):
    root = tmp_path / "pets"
    for name, pixels in zip(["dog/a.png", "cat/b.PNG", "cat/a.png"], IMAGES):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)
    (root / "cat/notes.txt").touch()
    with pytest.warns(UserWarning, match="notes.txt"):
        dataset = vision.ImageFolderDataset(str(root), flag=0)
    assert dataset.synsets == ["cat", "dog"]
    ((images, labels),) = DataLoader(dataset, 3)
    np.testing.assert_array_equal(images.asnumpy()[..., 0], IMAGES[::-1])
    assert labels.asnumpy().tolist() == [0, 0, 1]
