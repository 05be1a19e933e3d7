import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from formats.release_samples import SAMPLES

import mxnet as mx
from mxnet import nd


@pytest.mark.parametrize(
    "name",
    ["dict", "list", "dtypes", "empty_list", "sparse", "bfloat16", "zero_legacy", "np_shape"],
)
def test_saving_gives_the_bytes_that_mxnet_wrote(name, tmp_path):
    sample = SAMPLES / f"1.9.1/{name}.nd"
    with mx.np_shape(name == "np_shape"):
        nd.save(tmp_path / "again", nd.load(sample))
    assert (tmp_path / "again").read_bytes() == sample.read_bytes()


def test_pickling_gives_the_bytes_that_mxnet_wrote():
    data = (SAMPLES / "1.9.1/ndarray_p4.pkl").read_bytes()
    assert pickle.dumps(pickle.loads(data), 4) == data


def test_scalars_survive_under_the_legacy_rules(tmp_path):
    nd.save(tmp_path / "scalar", nd.array(3))
    assert nd.load(tmp_path / "scalar")[0].asnumpy().tolist() == [3]
    assert pickle.loads(pickle.dumps(nd.array(3))).asnumpy().tolist() == 3


def test_a_rank_of_zero_is_read_with_or_without_an_element():
    head = struct.pack("<QQQIii", 0x112, 0, 1, 0xF993FAC9, 0, 0)
    names = struct.pack("<QQ", 1, 1) + b"a"
    assert nd.load_frombuffer(head + struct.pack("<iiif", 1, 0, 0, 2.5) + names)["a"] == 2.5
    assert nd.load_frombuffer(head + names) == {"a": None}


@pytest.mark.parametrize("name", ["0.9.5/dict.nd", "0.11.0/dict.nd", "1.9.1/sparse.nd"])
def test_every_truncation_names_the_place(name):
    data = (SAMPLES / name).read_bytes()
    for size in range(len(data)):
        with pytest.raises(mx.MXNetError, match=r"at byte \d+"):
            nd.load_frombuffer(data[:size])


@pytest.mark.parametrize("name", ["0.9.5/dict.nd", "1.9.1/sparse.nd"])
def test_a_corrupt_byte_never_causes_another_error_or_a_large_allocation(name):
    data, refused = (SAMPLES / name).read_bytes(), 0
    nd.load(SAMPLES / "1.9.1/bfloat16.nd")
    tracemalloc.start()
    try:
        for offset in range(len(data)):
            for byte in (b"\x7f", b"\xff"):
                try:
                    nd.load_frombuffer(data[:offset] + byte + data[offset + 1 :])
                except mx.MXNetError:
                    refused += 1
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert refused > len(data) // 2


def test_errors_name_the_file(tmp_path):
    path = tmp_path / "net.params"
    with pytest.raises(mx.MXNetError, match=r"net\.params"):
        nd.load(path)
    path.write_text("<html>this download failed</html>")
    with pytest.raises(mx.MXNetError, match=r"net\.params.*at byte 0"):
        nd.load(path)
    with pytest.raises(mx.MXNetError, match="nowhere"):
        nd.save(tmp_path / "nowhere" / "x", [])


@pytest.mark.parametrize("data", [3, [np.ones(2)], {1: nd.ones(1)}, {"\ud800": nd.ones(1)}])
def test_a_failed_save_keeps_the_old_file(data, tmp_path):
    nd.save(tmp_path / "x", nd.arange(2))
    with pytest.raises((TypeError, ValueError)):
        nd.save(tmp_path / "x", data)
    assert nd.load(tmp_path / "x")[0].asnumpy().tolist() == [0, 1]
    assert len(list(tmp_path.iterdir())) == 1
