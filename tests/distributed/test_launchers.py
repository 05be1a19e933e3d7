"""What is made of the launchers' variables. None of this starts MPI."""

import sys

import pytest
from distributed.launching import run

import mxnet as mx
from remx.backends import threads
from remx.cluster import launcher

SLURM = {"SLURM_STEP_TASKS_PER_NODE": "4(x2),2"}


@pytest.mark.parametrize(
    ("variables", "bound_to", "expected"),
    [
        ({}, 16, 16),
        ({"MPI_LOCALNRANKS": "2"}, 16, 8),
        ({"MPI_LOCALNRANKS": "2"}, 8, 8),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 8, 4),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "40"}, 16, 1),
        (SLURM | {"SLURM_NODEID": "1"}, 16, 4),
        (SLURM | {"SLURM_NODEID": "2"}, 16, 8),
        (SLURM | {"SLURM_CPUS_PER_TASK": "3"}, 16, 3),
        (SLURM | {"MPI_LOCALNRANKS": "8", "SLURM_CPUS_PER_TASK": "1"}, 16, 2),
        ({"MPI_LOCALNRANKS": "2", "OMP_NUM_THREADS": "5"}, 16, 5),
    ],
)
def test_ranks_divide_a_host_of_sixteen_cores(monkeypatch, variables, bound_to, expected):
    monkeypatch.setattr("os.environ", variables)
    monkeypatch.setattr(launcher, "cpus_of_launcher", lambda: set(range(16)))
    monkeypatch.setattr(threads, "usable_cores", lambda cpus: len(cpus or ()) or bound_to)
    monkeypatch.setattr(threads, "cpu_quota", lambda: None)
    assert threads._default_count.__wrapped__() == expected


def test_an_old_worker_is_told_how_to_start(monkeypatch):
    monkeypatch.setenv("DMLC_ROLE", "worker")
    monkeypatch.setenv("DMLC_NUM_WORKER", "3")
    with pytest.raises(mx.MXNetError, match="mpiexec -n 3 python"):
        mx.gluon.Trainer([], "sgd", kvstore="dist_sync")


def test_an_old_server_stops_at_the_import():
    done = run([sys.executable, "-c", "import mxnet"], DMLC_ROLE="server")
    assert done.returncode != 0
    assert "start only the workers" in done.stderr


def test_without_mpi4py_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(mx.MXNetError, match=r"remx\[mpi\]"):
        mx.kv.create("horovod")
