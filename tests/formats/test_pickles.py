import copyreg
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest

import mxnet as mx
from mxnet.optimizer.states import read_states
from remx.formats import pickles


class Warmup(mx.lr_scheduler.LRScheduler):
    pass


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_under_every_protocol(protocol):
    table = np.asfortranarray(np.arange(6, dtype="float32").reshape(2, 3))
    plain = {1: (None, 2.5, "é"), "b": [bytearray(b"\0\xff"), {3}, np.float32(2)]}
    assert pickles.loads(pickle.dumps(plain, protocol), {}) == plain
    if protocol < 5:
        np.testing.assert_array_equal(pickles.loads(pickle.dumps(table, protocol), {}), table)


def test_objects_as_python_2_wrote_them():
    class Old:
        def __reduce__(self):
            return (
                copyreg._reconstructor,
                (mx.optimizer.Adam, object, None),
                vars(mx.optimizer.Adam(0.5)),
            )

    assert read_states(pickle.dumps(({}, Old()), 0), mx.optimizer.SGD())[1].lr == 0.5


def test_states_may_be_arrays_of_mx_np():
    states, _ = read_states(pickles.dumps({0: mx.np.array(2.5)}), mx.optimizer.SGD())
    assert (type(states[0]), states[0].item()) == (mx.np.ndarray, 2.5)


def test_other_callables_are_refused_and_not_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(mx.MXNetError, match=r"at byte \d+.*mkdir.*not allowed"):
        read_states(pickle.dumps({0: Maker()}), mx.optimizer.SGD())
    assert not (tmp_path / "made").exists()


def test_an_allowed_class_cannot_be_altered():
    data = b"cm\nWarmup\n(N}Vchanged\nI1\nstb."
    with pytest.raises(mx.MXNetError, match="alter"):
        pickles.loads(data, {("m", "Warmup"): Warmup})
    assert not hasattr(Warmup, "changed")


HUGE = struct.pack("<Q", 1 << 33)
COSTLY = {
    "memo index": b"\x80\x02Nr\xff\xff\xff\x7f",
    "bytes": b"\x80\x04\x8e" + HUGE,
    "bytearray": b"\x80\x05\x96" + HUGE,
    "frame": b"\x80\x04\x95" + HUGE,
    "nesting": b"\x80\x02)" + b"\x85" * 100_000 + b".",
    "doubling": b"\x80\x02)" + b"2\x86" * 60 + b".",
    "cycle": b"\x80\x02]2a.",
    "copies": b"\x80\x03cbuiltins\nbytearray\nq\0B\0\0\1\0"
    + bytes(1 << 16)
    + b"\x85q\1"
    + b"h\0h\1R" * 9999
    + b".",
    "object array": pickle.dumps(np.array([None]), 2),
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_small_pickle_cannot_be_costly(name):
    tracemalloc.start()
    try:
        with pytest.raises(mx.MXNetError, match=r"at byte \d+"):
            pickles.loads(COSTLY[name], {})
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
