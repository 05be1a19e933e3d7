import io
import tarfile
import zipfile

import pytest

import mxnet as mx
from mxnet.gluon.contrib.data import text
from remx.formats.files.archives import untar


@pytest.mark.parametrize(
    "name", ["../outside", pytest.param("link/outside", marks=pytest.mark.posix), "{}/outside"]
)
def test_nothing_is_written_outside_the_folder(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/link").symlink_to(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(name.format(tmp_path)), io.BytesIO())
    with pytest.raises(mx.MXNetError, match="outside"):
        untar(tmp_path / "a.tar", tmp_path / "folder")
    assert not (tmp_path / "outside").exists()


def test_wikitext_comes_from_the_repository(tmp_path, monkeypatch):
    def download(url, path, sha1_hash):
        assert url == "http://127.0.0.1:1/gluon/dataset/wikitext-2/wikitext-2-v1.zip" and sha1_hash
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("wikitext-2/wiki.train.tokens", " a b \n\n b c c\n")
        return path

    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    monkeypatch.setenv("MXNET_GLUON_REPO", "http://127.0.0.1:1")
    monkeypatch.setattr(mx.gluon.utils, "download", download)
    words = text.WikiText2(seq_len=3)
    runs = [[words.vocabulary.to_tokens(x.asnumpy().tolist()) for x in pair] for pair in words]
    assert [list(map(" ".join, pair)) for pair in runs] == [
        ["a b <eos>", "b <eos> b"],
        ["b c c", "c c <eos>"],
    ]
    assert (tmp_path / "datasets/wikitext-2/wiki.train.tokens").exists()


def test_download_model(tmp_path, monkeypatch):
    fetched = {}
    monkeypatch.setattr(
        mx.gluon.utils, "download", lambda url, path, **_: fetched.update({url: path})
    )
    known = {"net": {"symbol": "s", "params": "p"}}
    prefix, epoch = mx.test_utils.download_model("net", str(tmp_path), known)
    assert fetched == {"s": f"{prefix}-symbol.json", "p": f"{prefix}-{epoch:04d}.params"}
