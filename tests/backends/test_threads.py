"""How many threads are used, on a crowded machine and as a guest in another program."""

import ctypes.util
import importlib.util
import sys

import pytest

import mxnet as mx
from remx.backends.contention import Throttle


def test_crowding_halves_the_threads_for_a_while():
    own = Throttle()
    own.adjust(0.05, threads=8, now=0)
    assert own.limit.value >= 8
    own.adjust(0.6, threads=8, now=1)
    own.adjust(0.0, threads=8, now=1.1)
    assert own.limit.value == 4
    own.adjust(0.0, threads=8, now=10)
    assert own.limit.value >= 8


THIN_PRODUCT = """
    import ctypes
    import numpy as np
    from mxnet import nd
    from remx.backends.onednn_library import load_onednn

    def check(_=None):
        x, w = np.random.default_rng(0).standard_normal((2, 512, 2048), "f4")
        found = nd.FullyConnected(nd.array(x[:8]), nd.array(w), num_hidden=512, no_bias=True)
        errors.append(abs(found.asnumpy() - x[:8].astype("f8") @ w.T).max())

    errors, runtime = [], load_onednn()
    check()
    runtime.omp_set_num_threads(1)
    runtime.omp_set_dynamic(1)
    check()
    assert runtime.omp_get_max_threads() == 1 and runtime.omp_get_dynamic()
    runtime.omp_set_dynamic(0)
    runtime.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(check), None, 2, 0)
    assert len(errors) >= 3 and np.max(errors) < 1e-2, errors
"""


@pytest.mark.needs("onednn")
@pytest.mark.parametrize(
    "setting", [{"OMP_DYNAMIC": "true"}, {"OMP_THREAD_LIMIT": "3"}, {"OMP_MAX_ACTIVE_LEVELS": "0"}]
)
def test_answers_hold_when_openmp_would_grant_fewer_threads(fresh_python, setting):
    """Also after another library has changed the settings, and inside its parallel region."""
    fresh_python(THIN_PRODUCT, OMP_NUM_THREADS="8", **setting)


TEAM = """
    import ctypes, os
    import mxnet as mx
    from backends.test_pool import relay
    from remx.backends.contention import throttle
    from remx.backends.threads import use_pool

    throttle.next_look = float("inf")
    call = relay()

    def team():
        use_pool()
        size = call()
        assert size == mx.engine.get_num_threads()
        return size
"""
needs_libgomp = pytest.mark.skipif(
    sys.platform != "linux" or not ctypes.util.find_library("gomp"), reason="needs libgomp"
)


@pytest.mark.needs("llvm")
@needs_libgomp
def test_the_latest_limit_or_count_holds(fresh_python):
    program = """
    openmp = ctypes.CDLL("libgomp.so.1")
    assert team() == 4
    for limit, expected in ((2, 2), (1, 1), (64, 4), (3, 3)):
        openmp.omp_set_num_threads(limit)
        assert (team(), openmp.omp_get_max_threads()) == (expected, limit)
    mx.engine.set_num_threads(5)
    assert (team(), openmp.omp_get_max_threads()) == (5, 3)
    """
    fresh_python(TEAM + program, OMP_NUM_THREADS="4")


@pytest.mark.needs("llvm")
@pytest.mark.skipif(not importlib.util.find_spec("threadpoolctl"), reason="needs threadpoolctl")
@pytest.mark.parametrize("before", ["", "    import threadpoolctl"])
def test_threadpoolctl_limits_and_restores(fresh_python, before):
    program = """
    import threadpoolctl

    with threadpoolctl.threadpool_limits(2):
        assert team() == 2
        with threadpoolctl.threadpool_limits(1, "openmp"):
            assert team() == 1
        assert team() == 2
    with threadpoolctl.threadpool_limits(1, "blas"):
        assert team() == 4
    """
    fresh_python(before + TEAM + program, OMP_NUM_THREADS="4")


@pytest.mark.needs("llvm")
@needs_libgomp
def test_workers_do_not_inherit_the_core_that_openmp_binds_the_program_to(fresh_python):
    program = """
    import os
    from remx.backends.cores import usable_cores
    cpus, expected = os.sched_getaffinity(0), usable_cores()
    import ctypes
    ctypes.CDLL("libgomp.so.1")
    assert len(os.sched_getaffinity(0)) == 1
    from remx.backends import threads
    threads.cpu_quota = lambda: None
    assert threads.thread_count() == expected
    threads.set_thread_count(2)
    from backends.test_pool import relay
    assert relay()() == 2 and len(os.sched_getaffinity(0)) == 1
    assert cpus in [os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")]
    """
    fresh_python(program, OMP_PROC_BIND="true", OMP_NUM_THREADS="", OPENBLAS_NUM_THREADS="1")


@pytest.mark.needs("llvm", "onednn")
@needs_libgomp
def test_onednn_and_the_pool_take_turns(fresh_python):
    program = """
    import time
    from remx.backends.llvm.pool.workers import _pool
    from remx.core.settings import settings

    def tasks():
        time.sleep(0.02)  # an ended thread is listed a little longer
        return len(os.listdir("/proc/self/task"))

    assert team() == 3
    before, x = tasks(), mx.nd.ones((256, 256))
    for _ in range(2):
        with settings.override(llvm=False):
            assert (mx.nd.dot(x, x).asnumpy() == 256).all()
        assert tasks() > before and not _pool.spins
        assert team() == 3 and _pool.spins
        assert any(tasks() <= before for _ in range(200))
    """
    fresh_python(TEAM + program, OMP_NUM_THREADS="3", OMP_WAIT_POLICY="")


@needs_libgomp
@pytest.mark.parametrize("call", ["mx.runtime.Features()", "mx.engine.get_num_threads()"])
def test_the_program_is_not_bound_on_our_account(fresh_python, call):
    program = f"""
    import os
    cpus = os.sched_getaffinity(0)
    import mxnet as mx
    {call}
    assert os.sched_getaffinity(0) == cpus
    """
    fresh_python(program, OMP_PROC_BIND="true", OMP_NUM_THREADS="")


@pytest.mark.parametrize(
    ("count", "error"), [(0, mx.MXNetError), (10**6, mx.MXNetError), (2.5, TypeError)]
)
def test_a_senseless_count_is_refused(count, error):
    before = mx.engine.get_num_threads()
    with pytest.raises(error):
        mx.engine.set_num_threads(count)
    assert mx.engine.get_num_threads() == before
