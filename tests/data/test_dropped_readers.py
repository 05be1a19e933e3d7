"""Processes and threads end with the loader or iterator that they work for."""

import gc
import multiprocessing
import threading
import time

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon.data import DataLoader

ROWS = np.ones((64, 3), "float32")


@pytest.fixture
def workers():
    """Lists those that the test has started. The cycle collector is off, as it may not run soon."""

    def running():
        return {*multiprocessing.active_children(), *threading.enumerate()}

    before = running()
    gc.disable()
    yield lambda: running() - before
    gc.enable()


def all_end(workers):
    deadline = time.monotonic() + 10
    while workers() and time.monotonic() < deadline:
        time.sleep(0.01)
    return not workers()


@pytest.mark.parametrize("auto_reload", [False, True])
@pytest.mark.parametrize("threads", [False, True])
def test_a_pass_outlives_its_loader_and_the_workers_end_with_it(threads, auto_reload, workers):
    batches = iter(DataLoader(ROWS, 4, num_workers=2, thread_pool=threads, auto_reload=auto_reload))
    assert [next(batches).shape for _ in range(6)] == [(4, 3)] * 6 and workers()
    del batches
    assert all_end(workers)


@pytest.mark.parametrize("threads", [False, True])
def test_workers_end_after_an_error(threads, workers):
    def read():
        try:
            list(
                DataLoader(ROWS, 4, batchify_fn=lambda _: 1 / 0, num_workers=2, thread_pool=threads)
            )
        except ZeroDivisionError:
            return True

    assert read() and all_end(workers)


@pytest.mark.parametrize("threads", [False, True])
def test_a_dropped_pass_does_not_disturb_the_next(threads):
    loader = DataLoader(np.arange(12), 2, num_workers=2, thread_pool=threads)
    next(iter(loader))
    assert [x for batch in loader for x in batch.asnumpy()] == list(range(12))


@pytest.mark.parametrize("prefetching", [False, True])
def test_an_iterators_threads_end_with_it(prefetching, workers, tmp_path):
    path = str(tmp_path / "images.rec")
    records = mx.recordio.MXRecordIO(path, "w")
    for key in range(40):
        records.write(mx.recordio.pack_img((0, 1.0, key, 0), np.zeros((8, 8, 3), "uint8")))
    records.close()
    batches = mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 8, 8), batch_size=2)
    batches = mx.io.PrefetchingIter(batches) if prefetching else batches
    assert next(batches).data[0].shape == (2, 3, 8, 8) and workers()
    del batches
    assert all_end(workers)
