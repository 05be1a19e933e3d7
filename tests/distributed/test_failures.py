"""A job that cannot go on ends, says why, and can be resumed."""

import sys

import pytest
from distributed.launching import ROOT, UNCOMPILED, mpiexec, needs_mpi, run, two_ranks
from numpy.testing import assert_allclose

import mxnet as mx

pytestmark = needs_mpi

EXAMPLE = ROOT / "examples" / "train_distributed.py"
# Rank 0 waits for a rank 1 that does something else.
STRAYING = """
import sys, time
from remx.cluster.world import join
if join().rank == 1:
    {}
join().meet("a barrier")
"""
KILLED_IN_SECOND_EPOCH = f"""
import os, runpy, signal
from mxnet.gluon import Trainer
step = Trainer.step
def step_or_die(trainer, size):
    if trainer.optimizer.num_update == 4 and trainer._kvstore.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    step(trainer, size)
Trainer.step = step_or_die
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
"""


@pytest.mark.parametrize(
    ("deed", "timeout", "message"),
    [
        ("raise ValueError('bad batch')", "", "ends the job: ValueError: bad batch"),
        ("sys.exit()", "", "rank 0 is at a barrier, but rank 1 is at the end of the program"),
        ("join().meet('a barrier', (3, 4))", "", "the same with other arrays, shapes or dtypes"),
        ("time.sleep(200)", "2", "has waited 2 s for the others"),
    ],
)
def test_a_rank_that_strays_ends_the_job(deed, timeout, message):
    done = two_ranks(STRAYING.format(deed), REMX_DIST_TIMEOUT=timeout)
    assert done.returncode != 0
    assert message in done.stderr


def test_an_error_before_the_store_exists_ends_the_job():
    done = two_ranks("""
        import os, mxnet
        from remx.cluster.world import join
        assert os.environ["PMI_RANK"] == "0", "no data on this host"
        join()
    """)
    assert done.returncode != 0
    assert "before it has begun: AssertionError: no data on this host" in done.stderr
    assert "Timeout" not in done.stderr


def test_a_killed_job_resumes_from_its_checkpoint(tmp_path):
    options = ["--epochs", 2, "--batches", 3, "--batch-size", 4, "--out"]
    killed = mpiexec(2, "-c", KILLED_IN_SECOND_EPOCH, *options, tmp_path / "job", **UNCOMPILED)
    assert killed.returncode != 0
    assert "signal 9" in killed.stdout + killed.stderr
    resumed = mpiexec(2, EXAMPLE, *options, tmp_path / "job", **UNCOMPILED)
    assert resumed.stdout.startswith("resuming after epoch 1\nepoch 2:"), resumed.stderr
    alone = run([sys.executable, EXAMPLE, *options, tmp_path / "alone"], **UNCOMPILED)
    assert alone.returncode == resumed.returncode == 0, alone.stderr + resumed.stderr
    found, expected = (mx.nd.load(f"{tmp_path}/{name}/0002.params") for name in ("job", "alone"))
    for name, values in expected.items():
        assert_allclose(found[name].asnumpy(), values.asnumpy(), rtol=1e-5, atol=2e-6)


def test_ranks_that_mpi_did_not_join_are_refused():
    program = "from remx.cluster.world import join; join()"
    done = run([sys.executable, "-c", program], SLURM_STEP_NUM_TASKS="4")
    assert "4 processes were started, but MPI sees only this one" in done.stderr


def test_arrays_too_long_for_one_message_go_in_several():
    done = two_ranks("""
        import numpy as np
        from remx.cluster import messages, world

        messages._MOST_BYTES, job = 24, world.join()
        values = np.arange(14.0).reshape(2, 7)
        assert (job.broadcast(values * (1 + job.rank)) == values).all()
        assert (job.add_up(values * (1 + job.rank)) == 3 * values).all()
        assert job.concatenate(np.arange(4 + job.rank)).tolist() == [*range(4), *range(5)]
        if job.rank == 0:
            job.handouts.offer("values", values)
        else:
            assert job.handouts.take("values").tobytes() == values.tobytes()
        job.meet("the end")
    """)
    assert done.returncode == 0, done.stderr
