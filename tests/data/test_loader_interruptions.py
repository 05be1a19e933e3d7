"""However a loader's pass ends, nothing is left behind and the next pass is right."""

import multiprocessing
import os
import signal
import sys
import threading
import time

import pytest

from mxnet.gluon.data import DataLoader, _channel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")


def workers_besides(earlier):
    return set(multiprocessing.active_children()) - earlier


@pytest.mark.parametrize("end", [os._exit, sys.exit])
def test_a_worker_that_exits_within_a_batch(end):
    earlier = set(multiprocessing.active_children())
    loader = DataLoader(range(8), 1, batchify_fn=lambda x: x == [3] and end(3), num_workers=2)
    with pytest.raises(RuntimeError, match="exited with status 3"):
        list(loader)
    assert not workers_besides(earlier)


def test_ctrl_c_ends_the_wait_for_a_batch_and_the_workers(tmp_path):
    def stall_once(samples):
        if samples == [5] and not (tmp_path / "stalled").exists():
            (tmp_path / "stalled").touch()
            time.sleep(100)
        return samples[0]

    def interrupt():
        while not (tmp_path / "stalled").exists():
            time.sleep(0.01)
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    earlier = set(multiprocessing.active_children())
    loader = DataLoader(range(8), 1, batchify_fn=stall_once, num_workers=2)
    batches = iter(loader)
    assert [next(batches) for _ in range(5)] == list(range(5))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            next(batches)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not workers_besides(earlier)
    assert list(loader) == list(range(8))


@pytest.mark.parametrize("function", [_channel.send, _channel.receive])
def test_ctrl_c_just_after_a_message_does_not_shift_the_batches(function):
    seen = []

    def deliver(frame, event, _):
        if event == "return" and frame.f_code is function.__code__:
            seen.append(event)
        elif seen and event == "c_return":
            raise KeyboardInterrupt

    loader = DataLoader(range(8), 1, batchify_fn=sum, num_workers=2)
    assert list(loader) == list(range(8))
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(deliver)
        list(loader)
    assert list(loader) == list(range(8))
