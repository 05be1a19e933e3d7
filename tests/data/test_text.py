import hashlib
import threading
import zipfile
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from mxnet import nd
from mxnet.contrib.text import embedding, utils, vocab


def embedded(folder, text, **options):
    (folder / "vectors").write_bytes(text.encode())
    return embedding.CustomEmbedding(folder / "vectors", **options)


def test_counting_and_numbering():
    counts = utils.count_tokens_from_str("\ufeffb A\r\n\r\na c  b\r\nb d", to_lower=True)
    assert counts == {"b": 3, "a": 2, "c": 1, "d": 1}
    words = vocab.Vocabulary(counts, most_freq_count=2, reserved_tokens=["a"])
    assert words.idx_to_token == ["<unk>", "a", "b", "c"]
    assert words.to_indices(["c", "d"]) == [3, 0]
    assert words.to_tokens(np.int64(2)) == "b"
    with pytest.raises(ValueError, match="not an index"):
        words.to_tokens([-1])


@pytest.mark.parametrize(
    "text", ["é 1 2\nb 3 4", "\ufeffé 1 2\r\n\r\nb 3 4 \r\n\r\n", "\ufeff2 2\né 1 2 \nb 3 4 \n"]
)
def test_files_as_people_save_them(tmp_path, text):
    made = embedded(tmp_path, text, reserved_tokens=["<pad>", "b"], init_unknown_vec=nd.ones)
    assert made.idx_to_token == ["<unk>", "<pad>", "b", "é"]
    assert made.idx_to_vec.asnumpy().tolist() == [[1, 1], [1, 1], [3, 4], [1, 2]]
    assert made.get_vecs_by_tokens("É", lower_case_backup=True).asnumpy().tolist() == [1, 2]


@pytest.mark.parametrize("line", ["b", "b 1 2 3", "b 1 x"])
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises((AssertionError, ValueError), match="line 3"):
        embedded(tmp_path, f"a 1 2\n\n{line}\n")


def test_joining_and_updating(tmp_path):
    words = vocab.Vocabulary(Counter("aab"))
    parts = [embedded(tmp_path, "b,1\n<unk>,9", elem_delim=","), embedded(tmp_path, "a 2 3")]
    joined = embedding.CompositeEmbedding(words, parts)
    joined.update_token_vectors("<unk>", nd.array([7, 7, 7]))
    with pytest.raises(ValueError, match="'z'"):
        joined.update_token_vectors(["a", "z"], nd.zeros((2, 3)))
    assert joined.idx_to_vec.asnumpy().tolist() == [[7, 7, 7], [9, 2, 3], [1, 0, 0]]


def test_every_published_file_has_an_archive():
    for kind in (embedding.GloVe, embedding.FastText):
        names = embedding.get_pretrained_file_names(kind.__name__)
        assert set(map(kind._get_download_file_name, names)) == set(
            kind.pretrained_archive_name_sha1
        )


def test_a_download_is_unpacked_and_kept(tmp_path, monkeypatch):
    archive, content = tmp_path / "gluon/embeddings/glove/glove.6B.zip", b"a 1 2\n"
    archive.parent.mkdir(parents=True)
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("glove.6B.50d.txt", content)
    for table, name, data in (
        (embedding.GloVe.pretrained_file_name_sha1, "glove.6B.50d.txt", content),
        (embedding.GloVe.pretrained_archive_name_sha1, archive.name, archive.read_bytes()),
    ):
        monkeypatch.setitem(table, name, hashlib.sha1(data).hexdigest())
    options = {"pretrained_file_name": "glove.6B.50d.txt", "embedding_root": tmp_path / "home"}
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert embedding.create("GloVe", **options).idx_to_token == ["<unk>", "a"]
    assert embedding.create("glove", **options).vec_len == 2
