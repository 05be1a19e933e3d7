import hashlib
import json
import multiprocessing
import pickle
import random
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import recordio
from remx.formats.recordio import MAGIC, RecordReader
from remx.formats.recordio_index import read_index, scan_index
from remx.formats.recordio_list import ListEntry, read_list, write_list

# Written by MXNet. Those of the releases in between are the same, byte for byte.
SAMPLES = Path(__file__).parent / "records"
EXPECTED = {
    f"{path.parent.name}/{name}": contents
    for path in sorted(SAMPLES.glob("*/expected.json"))
    for name, contents in json.loads(path.read_text()).items()
}
RAW = [bytes.fromhex(text) for text in EXPECTED["1.9.1/raw.rec"]["payloads_hex"]]


def of_kind(kind):
    return [name for name, contents in EXPECTED.items() if contents["kind"] == kind]


def payloads(path):
    return list(iter(recordio.MXRecordIO(path, "r").read, None))


def written(folder, records):
    paths = folder / "a.idx", folder / "a.rec"
    with recordio.MXIndexedRecordIO(*paths, "w") as writer:
        for key, payload in records:
            writer.write_idx(key, payload)
    return paths


def test_awkward_payloads_are_read_and_written_as_by_mxnet(tmp_path):
    assert payloads(SAMPLES / "1.9.1/raw.rec") == RAW
    keys = [key for key, _ in EXPECTED["1.9.1/raw.idx"]["entries"]]
    for path in written(tmp_path, zip(keys, RAW)):
        assert path.read_bytes() == (SAMPLES / f"1.9.1/raw{path.suffix}").read_bytes()


@pytest.mark.parametrize("name", of_kind("image_recordio"))
def test_image_samples(name):
    for payload, want in zip(payloads(SAMPLES / name), EXPECTED[name]["records"], strict=True):
        header, content = recordio.unpack(payload)
        assert [np.asarray(x).tolist() for x in header] == [want[x] for x in header._fields]
        assert hashlib.sha256(content).hexdigest() == want["image_sha256"]
        assert recordio.pack(header, content) == payload
        _, image = recordio.unpack_img(payload)
        assert list(image.shape) == (want.get("decoded_shape") or want["decoded_bgr"]["shape"])
        if "decoded_bgr" in want:
            assert image.ravel().tolist() == want["decoded_bgr"]["values"]


@pytest.mark.parametrize("name", of_kind("index"))
def test_index_samples(name):
    path = SAMPLES / name
    reader = recordio.MXIndexedRecordIO(path, path.with_suffix(".rec"), "r")
    assert [[key, reader.idx[key]] for key in reader.keys] == EXPECTED[name]["entries"]
    assert [reader.read_idx(key) for key in reader.keys] == payloads(reader.uri)


@pytest.mark.parametrize("name", of_kind("list"))
def test_list_samples(name, tmp_path):
    want = [(key, tuple(np.ravel(labels)), path) for key, labels, path in EXPECTED[name]["rows"]]
    assert [entry[:3] for entry in read_list(SAMPLES / name)] == want
    write_list(tmp_path / "a.lst", read_list(SAMPLES / name))
    assert [entry[:3] for entry in read_list(tmp_path / "a.lst")] == want


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "text"
    path.write_bytes("\r\n7\t1.5 \tchats/é 1.JPG \t\r\n\r\n".encode(encoding))
    assert list(read_list(path)) == [ListEntry(7, (1.5,), "chats/é 1.JPG", 2)]
    path.write_bytes("3\t0 \r\n\r\n1\t12".encode(encoding))
    assert list(read_index(path)) == [(3, 0), (1, 12)]


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_list, "1,0,a.jpg"),
        (read_list, "one\t0\ta.jpg"),
        (read_list, "1\t0,5\ta.jpg"),
        (read_index, "1\t-4"),
        (read_index, "12"),
    ],
)
def test_a_bad_line_is_named(tmp_path, read, text):
    (tmp_path / "text").write_text(f"\n{text}\n")
    with pytest.raises(mx.MXNetError, match="text, line 2"):
        list(read(tmp_path / "text"))


def test_packing_images():
    bgr = np.random.RandomState(0).randint(256, size=(5, 7, 4), dtype="u1")
    for image in (bgr, bgr[..., :3], bgr[..., 0], bgr[..., 0].astype("u2") * 200):
        _, unpacked = recordio.unpack_img(recordio.pack_img((0, 1, 2, 3), image, 3, ".png"))
        np.testing.assert_array_equal(unpacked, image)
    flat = np.full((8, 8, 3), (200, 100, 10))
    np.testing.assert_allclose(
        recordio.unpack_img(recordio.pack_img((0,) * 4, flat))[1], flat, atol=2
    )


def test_a_lost_index(tmp_path):
    index, records = written(tmp_path, ((n, recordio.pack((0, 0, n, 0), b"x")) for n in (9, 4, 6)))
    original = index.read_bytes()
    index.unlink()
    with pytest.warns(UserWarning, match="indexed again"):
        assert recordio.MXIndexedRecordIO(index, records, "r").keys == [9, 4, 6]
    assert Path(recordio.rebuild_index(records)).read_bytes() == original
    assert list(scan_index(SAMPLES / "1.9.1/raw.rec")) == list(range(len(RAW)))


def read_all(reader):
    assert all(reader.read_idx(key) == b"%d" % key * key for key in reader.keys[::-1] + reader.keys)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.posix
def test_sharing_a_reader(tmp_path):
    paths = written(tmp_path, ((key, b"%d" % key * key) for key in range(500)))
    reader = recordio.MXIndexedRecordIO(*paths, "r")
    child = multiprocessing.get_context("fork").Process(target=read_all, args=(reader,))
    child.start()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(read_all, [reader, reader, pickle.loads(pickle.dumps(reader))]))
        reader.reset()
        shares = pool.map(lambda _: list(iter(reader.read, None)), range(3))
        assert sorted(x for share in shares for x in share) == sorted(payloads(paths[1]))
    child.join()
    assert child.exitcode == 0


def test_a_writer_cannot_be_copied_or_read(tmp_path):
    writer = recordio.MXRecordIO(tmp_path / "a.rec", "w")
    writer.write(bytearray(b"kept"))
    for misuse in (writer.read, lambda: pickle.dumps(writer)):
        with pytest.raises(mx.MXNetError):
            misuse()
    assert payloads(writer.uri) == [b"kept"]


def test_any_offset_leads_to_the_next_record():
    reader = RecordReader(SAMPLES / "1.9.1/raw.rec")
    starts = [offset for _, offset in EXPECTED["1.9.1/raw.idx"]["entries"]] + [reader.size]
    for offset in range(reader.size):
        assert reader.first_record_from(offset) == min(x for x in starts if x >= offset)


def test_truncation_names_the_offset(tmp_path):
    path = tmp_path / "cut.rec"
    path.write_bytes((SAMPLES / "1.9.1/images.rec").read_bytes()[:800])
    with pytest.raises(mx.MXNetError, match=r"cut\.rec, offset 732: .*truncated"):
        payloads(path)


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_fail_cleanly_and_cheaply(tmp_path):
    chance, path, failures = random.Random(0), tmp_path / "damaged.rec", 0
    recordio.unpack_img(payloads(SAMPLES / "1.9.1/images.rec")[1])
    tracemalloc.start()
    try:
        for name in ("raw", "images") * 200:
            data = bytearray((SAMPLES / f"1.9.1/{name}.rec").read_bytes())
            at = chance.randrange(len(data) // 4) * 4
            data[at : at + 4] = chance.choice(
                [MAGIC, b"\xff\xff\xff\x1f", chance.randbytes(4), b""]
            )
            path.write_bytes(data[: chance.choice([None, chance.randrange(len(data))])])
            try:
                records = payloads(path)
            except mx.MXNetError as error:
                assert "damaged.rec, offset" in str(error)
                continue
            try:
                list(map(recordio.unpack_img, records))
            except mx.MXNetError:
                failures += 1
        assert failures and tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_reading_loads_no_kernels():
    program = (
        "import sys, mxnet as mx\n"
        "mx.recordio.unpack_img(mx.recordio.MXRecordIO(sys.argv[1], 'r').read())\n"
        "assert not {'llvmlite', 'remx.backends', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, SAMPLES / "1.9.1/images.rec"], check=True)
