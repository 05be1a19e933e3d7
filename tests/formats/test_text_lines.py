import os

import pytest

import mxnet as mx
from remx.formats.files.text_lines import KEEP_BYTES, numbered_lines


@pytest.mark.posix
def test_a_pipe_loses_no_lines():
    source, sink = os.pipe()
    os.write(sink, "first\r\n\n last\n".encode("utf-8-sig"))
    os.close(sink)
    try:
        assert list(numbered_lines(f"/dev/fd/{source}")) == [(1, "first"), (3, "last")]
    finally:
        os.close(source)


@pytest.mark.parametrize("errors", ["strict", KEEP_BYTES])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_utf16_is_refused_with_the_remedy(tmp_path, encoding, errors):
    (tmp_path / "text").write_text("1,2\n", encoding)
    with pytest.raises(mx.MXNetError, match=r"line 1: .*save the file as UTF-8"):
        list(numbered_lines(tmp_path / "text", errors=errors))


def test_vectors_in_another_encoding(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("".join(f"word{i} 0 0\n" for i in range(2000)) + "café 1 2\n", "cp1252")
    with pytest.raises(ValueError, match=r"vectors.txt, line 2001: .*`encoding`"):
        mx.contrib.text.embedding.CustomEmbedding(path)
    vectors = mx.contrib.text.embedding.CustomEmbedding(path, encoding="cp1252")
    assert vectors.get_vecs_by_tokens("café").asnumpy().tolist() == [1, 2]
