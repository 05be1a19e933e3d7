import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet.gluon import utils

BODY = b"weights" * 100
SHA1 = hashlib.sha1(BODY).hexdigest()


def test_splitting():
    batch = np.arange(14, dtype="f4").reshape(2, 7)
    with pytest.raises(ValueError, match="even_split"):
        utils.split_data(mx.nd.array(batch), 3, 1)
    contexts = [mx.cpu(i) for i in range(3)]
    for axis in (0, 1):
        parts = utils.split_and_load(batch, contexts, axis, even_split=False)
        assert [part.context for part in parts] == contexts
        for part, expected in zip(parts, np.array_split(batch, 3, axis), strict=True):
            assert_array_equal(part.asnumpy(), expected)


@pytest.mark.parametrize("size", [1, 1e25])
def test_clipping(size):
    arrays = [mx.nd.array([3 * size]), mx.nd.array([[4 * size]])]
    assert utils.clip_global_norm(arrays, 10 * size) == pytest.approx(5 * size)
    assert utils.clip_global_norm(arrays, 1, False).asscalar() == pytest.approx(5 * size)
    assert_allclose([array.asnumpy().item() for array in arrays], [0.6, 0.8], rtol=1e-6)
    with pytest.warns(UserWarning, match="nan"):
        utils.clip_global_norm([*arrays, mx.nd.array([np.nan])], 0.1)
    assert arrays[0].asscalar() == pytest.approx(0.6)


@pytest.fixture
def replies(monkeypatch):
    """The (status, body) pairs that a local repository will answer with, in turn."""
    queue = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = queue.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield queue
        server.shutdown()


def test_download_retries_and_then_keeps_the_file(replies, tmp_path):
    replies += [(503, b""), (200, BODY[:9]), (200, BODY)]
    url = utils._get_repo_file_url("models", "net.zip")
    for _ in range(2):
        assert utils.download(url, tmp_path, sha1_hash=SHA1) == str(tmp_path / "net.zip")
    assert not replies and utils.check_sha1(tmp_path / "net.zip", SHA1)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [((200, BODY[::-1]), "SHA-1"), ((200, b"w"), "699 more|1 of 700"), ((404, b""), "404")],
)
def test_a_failed_download_leaves_the_old_file(replies, tmp_path, reply, problem):
    replies.append(reply)
    target = tmp_path / "net.zip"
    target.write_bytes(b"old")
    with pytest.raises(RuntimeError, match=problem):
        utils.download(utils._get_repo_url() + "net.zip", target, sha1_hash=SHA1, retries=0)
    assert list(tmp_path.iterdir()) == [target] and target.read_bytes() == b"old"


def test_rows_of_a_csr_batch_stay_sparse():
    values = np.eye(5, 7, dtype="f4")
    parts = mx.gluon.utils.split_data(mx.nd.array(values).tostype("csr"), 2, even_split=False)
    assert [part.stype for part in parts] == ["csr", "csr"]
    np.testing.assert_array_equal(np.concatenate([part.asnumpy() for part in parts]), values)
