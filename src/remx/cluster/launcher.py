"""What the program that started this process says about the job. It needs no MPI."""

import os
import re
from pathlib import Path

from remx.core.errors import MXNetError

# In each, mpiexec's variables come before Slurm's, since mpiexec may run inside a Slurm step.
_JOB_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_HOST_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")
_HOST_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
)


def _first_number(*names: str) -> int | None:
    texts = (os.environ.get(name, "") for name in names)
    return next((int(text) for text in texts if text.isdigit()), None)


def ranks_in_job() -> int:
    return _first_number(*_JOB_SIZES) or 1


def rank_on_host() -> int:
    return _first_number(*_HOST_RANKS) or 0


def ranks_on_host() -> int:
    if count := _first_number(*_HOST_SIZES):
        return count
    # Slurm writes 4, 4, 4, 2 as "4(x3),2".
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
    node = _first_number("SLURM_NODEID") or 0
    return max(1, counts[node]) if node < len(counts) else 1


def cpus_of_launcher() -> set[int]:
    """What the ranks on this host have between them, whether or not each is bound to a part."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    own = os.sched_getaffinity(0)
    try:
        # A launcher gives each rank a process group, which holds any script that wraps it.
        status = Path(f"/proc/{os.getpgrp()}/stat").read_text()
        return own | os.sched_getaffinity(int(status.rpartition(")")[2].split()[1]))
    except OSError:
        return own


def cpus_granted() -> int | None:
    """What Slurm allows this rank, which it may not enforce. Under mpiexec, that is not a rank's."""
    return None if _first_number(*_HOST_SIZES) else _first_number("SLURM_CPUS_PER_TASK")


def refuse_parameter_server() -> None:
    """Raises if MXNet's own launcher started this process."""
    role = os.environ.get("DMLC_ROLE")
    if role in ("server", "scheduler") or (role and ranks_in_job() == 1):
        count = _first_number("DMLC_NUM_WORKER") or "N"
        raise MXNetError(
            f"DMLC_ROLE={role} is for MXNet's parameter server, but remx has no servers and no "
            "scheduler. Install remx[mpi], unset the DMLC_ variables and start only the workers: "
            f"`mpiexec -n {count} python train.py`, or `srun -n {count} --mpi=pmi2 python train.py`"
        )
