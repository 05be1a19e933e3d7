import os

import pytest

from remx.formats.text_lines import numbered_lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_pipe_loses_no_lines(encoding):
    source, sink = os.pipe()
    os.write(sink, "first\r\n\n last\n".encode(encoding))
    os.close(sink)
    try:
        assert list(numbered_lines(f"/dev/fd/{source}")) == [(1, "first"), (3, "last")]
    finally:
        os.close(source)
