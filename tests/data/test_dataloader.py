import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon.data import ArrayDataset, DataLoader, SimpleDataset, dataloader

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

ROWS, LABELS = np.arange(60, dtype="f4").reshape(10, 2, 3), np.arange(10, dtype="i4")
NUMBERS = SimpleDataset(list(range(8)))
POOLS = [{"num_workers": 2}, {"num_workers": 2, "thread_pool": True}]
MODES = [{}, *POOLS, {"num_workers": 1, "prefetch": 0}, {"num_workers": 1, "auto_reload": True}]


def joined(batches):
    return np.concatenate([batch.asnumpy() for batch in batches])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("convert", [np.asarray, mx.nd.array])
@pytest.mark.parametrize("by_sample", [False, True])
def test_batches_hold_the_samples_in_order(mode, convert, by_sample):
    dataset = ArrayDataset(convert(ROWS), LABELS).shard(1, 0)
    loader = DataLoader(dataset.transform(lambda *row: row) if by_sample else dataset, 4, **mode)
    for _ in range(2):
        rows, labels = zip(*loader)
        assert len(rows) == len(loader) == 3
        assert (rows[0].dtype, labels[0].dtype) == (np.float32, np.int32)
        np.testing.assert_array_equal(joined(rows), ROWS)
        np.testing.assert_array_equal(joined(labels), LABELS)
        rows[0][:] = -1  # a batch is the caller's own


@pytest.mark.parametrize("convert", [np.asarray, mx.nd.array, list])
def test_a_bare_array_is_a_data_set(convert):
    np.testing.assert_array_equal(
        joined(DataLoader(convert(ROWS), 4, sampler=[9, 0, 3])), ROWS[[9, 0, 3]]
    )


def test_a_subclass_is_asked_for_each_sample():
    class Doubled(ArrayDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    np.testing.assert_array_equal(joined(DataLoader(Doubled(ROWS), 4)), 2 * ROWS)


@pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged")
def test_samples_that_do_not_stack():
    with pytest.raises(ValueError, match=r"\(1,\), \(2,\)"):
        list(DataLoader([mx.nd.ones(1), mx.nd.ones(2)], 2))
    with pytest.raises(TypeError, match="batchify_fn"):
        list(DataLoader(["a", "b"], 2))


@pytest.mark.parametrize("mode", POOLS)
def test_any_structure_and_size_comes_back(mode):
    def batchify(samples):
        return {
            "ids": samples,
            "big": mx.nd.full((512, 1024), samples[0]),
            "plain": np.array(samples),
        }

    for index, batch in enumerate(DataLoader(NUMBERS, 2, batchify_fn=batchify, **mode)):
        assert batch["ids"] == batch["plain"].tolist() == [2 * index, 2 * index + 1]
        assert (batch["big"].asnumpy() == 2 * index).all()


@pytest.mark.parametrize("mode", POOLS)
def test_abandoned_and_interleaved_passes_keep_apart(mode):
    loader = DataLoader(NUMBERS, 1, batchify_fn=sum, **mode)
    next(iter(loader))
    assert list(zip(loader, loader)) == [(index, index) for index in range(8)]


class NeedsTwoArguments(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@pytest.mark.parametrize(
    ("error", "seen"),
    [
        (KeyError("lost"), KeyError),
        pytest.param(NeedsTwoArguments(1, 2), RuntimeError, marks=pytest.mark.posix),
        (StopIteration(), RuntimeError),
    ],
)
def test_a_workers_error_reaches_the_caller_and_the_pass_goes_on(error, seen):
    def fail_at_one(sample):
        if sample == 1:
            raise error
        return sample

    batches = iter(DataLoader(NUMBERS.transform(fail_at_one), 1, batchify_fn=sum, num_workers=2))
    assert next(batches) == 0
    with pytest.raises(seen):
        next(batches)
    assert list(batches) == [2, 3, 4, 5, 6, 7]


def gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def pid_loader():
    return DataLoader(NUMBERS, 1, batchify_fn=lambda _: os.getpid(), num_workers=2)


@pytest.mark.posix
def test_a_killed_worker_is_an_error_and_the_next_pass_has_new_ones():
    loader = pid_loader()
    first = set(loader)
    os.kill(min(first), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="killed by signal 9"):
        list(loader)
    assert all(map(gone, first))
    assert len(set(loader) - first) == 2


@pytest.mark.posix
def test_workers_end_with_their_loader():
    loader = pid_loader()
    pids = set(loader)
    assert len(pids) == 2 and not any(map(gone, pids))
    del loader
    assert all(map(gone, pids))


def test_workers_end_when_their_parent_is_killed():
    program = """
import os
from mxnet.gluon.data import DataLoader
loaders = [DataLoader(range(4), 1, num_workers=2) for _ in range(2)]
print([len(list(loader)) for loader in loaders], flush=True)
os.kill(os.getpid(), 9)
"""
    # The output ends only when every worker that inherited it has gone.
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert (result.stdout, result.stderr) == ("[4, 4]\n", "")


@pytest.mark.parametrize("mode", POOLS)
def test_a_stuck_worker_times_out(mode):
    release = threading.Event()
    wait = release.wait if "thread_pool" in mode else time.sleep  # no lock can be pickled
    loader = DataLoader(NUMBERS, 1, batchify_fn=lambda _: wait(60), timeout=0.05, **mode)
    try:
        with pytest.raises(multiprocessing.TimeoutError, match="timeout"):
            list(loader)
    finally:
        release.set()


def test_random_streams_are_distinct_and_reproducible():
    def draws(_):
        return mx.nd.random.uniform(dtype="float64").asscalar(), np.random.rand(), random.random()

    def two_passes(seed, workers):
        for library in (mx.random, np.random, random):
            library.seed(seed)
        loader = DataLoader(NUMBERS, 2, batchify_fn=draws, num_workers=workers)
        return np.array([list(loader), list(loader)])

    first = two_passes(1, 2)
    np.testing.assert_array_equal(two_passes(1, 3), first)
    assert len(np.unique([first, two_passes(2, 2)])) == 2 * first.size


def test_workers_do_not_change_the_shuffling():
    def orders(workers):
        np.random.seed(0)
        loader = DataLoader(NUMBERS, 3, shuffle=True, batchify_fn=list, num_workers=workers)
        return [list(loader), list(loader)]

    assert orders(2) == orders(0)


def test_workers_started_while_recording_do_not_record():
    def modes(_):
        return mx.autograd.is_recording(), mx.autograd.is_training()

    with mx.autograd.record():
        assert set(DataLoader(NUMBERS, 4, batchify_fn=modes, num_workers=1)) == {(False, False)}


def test_the_iterator_drives_a_standard_pool():
    def work(indices, batchify, _):
        return pickle.dumps(batchify(indices))

    from multiprocessing.pool import ThreadPool

    with ThreadPool(1) as pool:
        assert list(dataloader._MultiWorkerIter(pool, sum, [[1, 2], [4]], worker_fn=work)) == [3, 4]
