"""Large arrays are read after the rest of their file, on several threads."""

import os

import numpy as np
import pytest

import mxnet as mx
from remx.formats.files import bulk

pytestmark = pytest.mark.skipif(not bulk.IS_AVAILABLE, reason="reads at offsets")


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "_PIECE_BYTES", 50_000)
    monkeypatch.setattr(bulk, "_BYTES_PER_THREAD", 100_000)
    monkeypatch.setattr(bulk, "threads_in_use", lambda: 3)
    random = np.random.RandomState(0)
    kinds = [(70_001, "float32"), (3, "int8"), (90_000, "bool"), (65_537, "uint8"), (9000, "f8")]
    values = [random.randint(0, 99, length).astype(dtype) for length, dtype in kinds]
    path = str(tmp_path / "arrays")
    mx.nd.save(path, [mx.nd.array(x, dtype=x.dtype) for x in values])
    return path, values


def test_every_byte_arrives_even_if_reads_are_short(saved, monkeypatch):
    path, values = saved
    read = os.preadv
    monkeypatch.setattr(os, "preadv", lambda file, into, at: read(file, [into[0][:7001]], at))
    for loaded, expected in zip(mx.nd.load(path), values, strict=True):
        np.testing.assert_array_equal(loaded.asnumpy(), expected)


def test_a_file_that_shrinks_meanwhile_is_refused(saved, monkeypatch):
    path, fill = saved[0], bulk.fill
    monkeypatch.setattr(bulk, "fill", lambda *given: (os.truncate(path, 200_000), fill(*given)))
    with pytest.raises(mx.MXNetError, match="shrank"):
        mx.nd.load(path)
