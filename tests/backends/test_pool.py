"""The pool that kernels run on: its teams and barriers, and its life beside forks and exits."""

import os
import platform
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.needs("llvm")

ROUNDS, PLANNED = 20, 5


def relay(meets=True):
    """A call in which, round after round, each of 15 cells becomes its neighbour's value plus one.
    Without barriers it is its own neighbour. The call returns the team's size."""
    from remx.backends.llvm import jit
    from remx.backends.llvm.language.arguments import Arguments
    from remx.backends.llvm.language.builder import Builder
    from remx.backends.llvm.language.values import Int

    def write():
        k = Builder(2)
        cells, teams = k.operands
        teams.store_word(k.thread, k.threads)
        for turn in k.range(0, ROUNDS):
            for cell in k.range(*k.share(15)):
                value = cells.load_word(turn * 15 + (cell + int(meets)) % 15, Int)
                cells.store_word((turn + 1) * 15 + cell, value + 1)
            if meets:
                k.barrier()
        return k

    kernel = jit.kernel("relay", jit.compiled((relay, meets), write), [], [], PLANNED, Arguments())

    def call():
        cells, teams = np.zeros((ROUNDS + 1, 15), np.int64), np.zeros(PLANNED, np.int64)
        cells[0] = np.arange(15) * 100
        kernel.run_once(cells, teams)
        assert cells[-1].tolist() == (np.roll(cells[0], -ROUNDS * meets) + ROUNDS).tolist()
        assert teams.tolist() == [teams[0]] * teams[0] + [0] * (PLANNED - teams[0])
        return teams[0]

    return call


PRELUDE = """
    import os, threading, time
    from concurrent.futures import ThreadPoolExecutor
    from backends.test_pool import relay
    from remx.backends import threads
    from remx.backends.contention import throttle

    throttle.next_look = float("inf")
    calls = [relay(), relay(meets=False)]
"""


@pytest.mark.parametrize("policy", ["passive", ""])
def test_teams_of_any_size_and_many_callers(fresh_python, policy):
    program = """
    for count in (5, 1, 3, 9):
        threads.set_thread_count(count)
        assert {call() for call in calls * 10} == {min(count, 5)}
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda call: call(), calls * 100))
    assert calls[0]() == 5

    def forever():
        while True:
            calls[0]()

    threading.Thread(target=forever, daemon=True).start()  # Python must end all the same
    """
    assert not fresh_python(PRELUDE + program, OMP_WAIT_POLICY=policy).stderr


# An emulator has threads of its own, so they are counted first.
FORKING = f"""
    import os
    at_start = len(os.listdir("/proc/self/task"))
    {PRELUDE}
    def fork():
        if (child := os.fork()) == 0:
            alone = calls[0]()
            threads.set_thread_count(3)
            os._exit((alone, calls[0](), calls[1]()) != (1, 3, 3))
        assert os.waitpid(child, 0)[1] == 0

    assert calls[0]() == 4
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_forks_leave_both_sides_working(fresh_python):
    program = """
    fork()
    deadline = time.monotonic() + 20
    while len(os.listdir("/proc/self/task")) > at_start:  # they are listed a little longer
        assert time.monotonic() < deadline
    assert calls[0]() == 4
    """
    fresh_python(FORKING + program, OMP_NUM_THREADS="4", OPENBLAS_NUM_THREADS="1")


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.skipif("QEMU_CPU" in os.environ, reason="qemu itself aborts at such a child's threads")
def test_forks_while_another_thread_runs_kernels(fresh_python):
    program = """
    with ThreadPoolExecutor(1) as other:
        busy = other.submit(lambda: [call() for call in calls * 150])
        for _ in range(3):
            fork()
        busy.result()
    assert calls[0]() == 4
    """
    fresh_python(FORKING + program, OMP_NUM_THREADS="4", OPENBLAS_NUM_THREADS="1")


@pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets MXCSR"
)
def test_workers_treat_tiny_numbers_as_their_caller_does(fresh_python):
    program = """
        import ctypes
        import numpy as np
        from mxnet import nd

        x, library, mode = nd.full((256, 4096), 1e-30), ctypes.CDLL("libm.so.6"), (ctypes.c_int * 8)()
        zeros = lambda: np.mean(nd.sum(x * 1e-10, axis=1).asnumpy().view("i4") == 0)
        assert zeros() == 0
        library.fegetenv(mode)
        mode[7] |= 1 << 15
        library.fesetenv(mode)
        assert [zeros() for _ in range(20)] == [1] * 20
    """
    fresh_python(program, OMP_NUM_THREADS="3")


def test_threads_that_sleep_at_every_barrier_are_always_woken(fresh_python):
    program = """
    import faulthandler
    faulthandler.dump_traceback_later(120, exit=True)
    assert {calls[0]() for _ in range(3000)} == {2}
    """
    fresh_python(PRELUDE + program, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")


@pytest.mark.skipif(sys.platform != "linux", reason="reads affinities")
def test_threads_that_have_slept_keep_the_cpus_that_they_were_given(fresh_python):
    program = """
    calls[0]()
    every, tasks = os.sched_getaffinity(0), list(map(int, os.listdir("/proc/self/task")))
    for cpus in (every, {min(every)}, every):
        for task in tasks:
            os.sched_setaffinity(task, cpus)
        for _ in range(5):
            time.sleep(0.02)
            assert calls[0]() == 3  # with barriers, so that every worker has run
        assert [os.sched_getaffinity(task) for task in tasks] == [cpus] * len(tasks)
    """
    fresh_python(PRELUDE + program, OMP_NUM_THREADS="3", OMP_WAIT_POLICY="")
