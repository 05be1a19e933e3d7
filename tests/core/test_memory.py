import itertools
import pickle
import weakref

import numpy as np
import pytest

from remx.core import memory
from remx.core.cache import LRU, SelectiveLRU
from remx.core.collector import collector_paused
from remx.core.errors import MXNetError
from remx.core.layout import channels_last, reshaped_strides, strides_of
from remx.core.settings import Settings
from remx.core.tensor import Tensor, stamp_of
from remx.core.types import TensorType
from remx.graph.op import find_op
from remx.runtime.eager.calls import Call


def test_the_cache_drops_what_was_used_least_recently():
    cache = LRU(10)
    for key in "abc":
        cache.put(key, key.upper(), 3)
    assert cache.get("a") == "A"
    cache.put("d", "D", 3)
    assert [key in cache for key in "abcd"] == [True, False, True, True]
    cache.put("a", "again", 1)
    assert cache.weight == 7
    assert cache.put("huge", "returned", 11) == "returned"
    assert cache.weight <= 10
    assert len(pickle.loads(pickle.dumps(cache))) == 0


def test_a_selective_cache_keeps_what_recurs_and_what_is_dear():
    cache = SelectiveLRU(10_000)
    for key, weight in enumerate((1, 1, 1, 5)):
        cache.put(key, str(key), weight)
    assert cache.get(0) == "0"
    for key in range(100, 5000):
        cache.put(key, "once")
    cache.put(1, "again")
    assert [cache.get(key) for key in range(4)] == ["0", "again", None, "3"]
    assert len(cache) == 3


@pytest.mark.parametrize("length", [3, 1 << 20])
def test_an_eager_call_is_freed_without_the_cycle_collector(length):
    with collector_paused():
        call = Call(find_op("relu").parse({}), [TensorType((length,), np.dtype("f4"))])
        own = weakref.ref(call._pullbacks)
        del call
        assert own() is None


@pytest.mark.parametrize("nbytes", [0, 1, 1000, 1 << 15, 1_000_001])
def test_memory_is_aligned(nbytes):
    block = memory.allocate(nbytes)
    assert block.nbytes >= nbytes and block.ctypes.data % memory.ALIGNMENT == 0


def test_a_block_is_recycled_only_after_its_last_view_dies(monkeypatch):
    monkeypatch.setattr(memory, "_pool", memory._Pool())
    view = memory.allocate(1 << 20)[64:128]
    address = view.ctypes.data - 64
    assert memory.allocate(1 << 20).ctypes.data != address
    del view
    assert memory.allocate(1 << 20).ctypes.data == address


def test_an_idle_block_serves_a_somewhat_smaller_array(monkeypatch):
    monkeypatch.setattr(memory, "_pool", memory._Pool())
    address = memory.allocate(8 << 20).ctypes.data
    assert memory.allocate(3 << 20).ctypes.data != address
    assert memory.allocate(7 << 20).ctypes.data == address


def test_a_packed_weight_takes_the_block_of_another_that_fits_closely(monkeypatch):
    monkeypatch.setattr(memory, "_pool", pool := memory._Pool())
    address, _ = [block.ctypes.data for block in list(map(memory.allocate, (8 << 20, 3 << 20)))]
    memory.release_idle(sparing=(8 << 20) + 4096)
    assert memory.allocate((8 << 20) + 4096, exact=True).ctypes.data == address
    assert pool.idle_bytes == 0
    assert memory.allocate(6 << 20, exact=True).nbytes == 6 << 20


def test_the_pool_holds_little_more_than_was_ever_in_use(monkeypatch):
    monkeypatch.setattr(memory, "_pool", pool := memory._Pool())
    for megabytes in range(1, 100):
        memory.allocate(megabytes << 20)
    assert pool.idle_bytes + pool.in_use <= 200 << 20
    pool.release_idle()
    assert pool.in_use == 0


def test_reshaped_strides_agree_with_numpy():
    whole = np.arange(48, dtype="f4").reshape(2, 1, 4, 6)
    sources = [whole[..., ::-1], whole[:, :, ::2], np.broadcast_to(whole[:, :, :1], whole.shape)]
    for source in sources + [whole.transpose(p) for p in itertools.permutations(range(4))]:
        for shape in [(-1,), (2, -1), (-1, 6), (2, 2, 1, -1), (4, -1, 2), (-1, 2, 3)]:
            expected = source.reshape(shape)
            strides = reshaped_strides(source.shape, strides_of(source), expected.shape)
            assert strides == (strides_of(expected) if np.shares_memory(expected, whole) else None)


def test_a_view_makes_a_storage_row_major_and_its_writes_count():
    values = np.arange(24, dtype="f4").reshape(2, 3, 4)
    buffer = memory.empty(values.shape, values.dtype, channels_last(values.shape))
    buffer[...] = values
    tensor = Tensor.adopt(buffer)
    before = stamp_of(tensor)
    tensor.view((3, 4), 12).modify()[...] = -1
    assert stamp_of(tensor) != before
    np.testing.assert_array_equal(buffer, values)  # a running call keeps what it read
    values[1] = -1
    np.testing.assert_array_equal(tensor.read(), values)


@pytest.mark.parametrize("name", ["MKLDNN_VERBOSE", "MXNET_CPU_WORKER_NTHREADS"])
def test_a_bad_setting_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "many")
    with pytest.raises(MXNetError, match=name):
        Settings()
