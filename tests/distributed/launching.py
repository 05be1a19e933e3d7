"""Starts ranks on this host. They talk over shared memory and the loopback device only."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

MPIEXEC = Path(sys.executable).with_name("mpiexec")
ROOT = Path(__file__).parents[2]

# Every rank would spend longer loading the compiler than training.
UNCOMPILED = {"MXNET_MKLDNN_ENABLED": "0"}

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC.exists() and importlib.util.find_spec("mpi4py")),
    reason="needs the mpi4py and mpich packages",
)


def run(command, **variables):
    own = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "tests"), os.getenv("PYTHONPATH")])),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "UCX_TLS": "self,sm",
        "FI_TCP_IFACE": "lo",
        "REMX_DIST_TIMEOUT": "200",
        "REMX_CHECK_GRAPHS": "0",
        # Or each of some twenty processes may compile the same sources.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": os.environ["REMX_CACHE_DIR"] + "-bytecode",
    }
    environment = {name: text for name, text in (os.environ | own | variables).items() if text}
    command = list(map(str, command))
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)


def mpiexec(count, *arguments, **variables):
    place = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    return run([MPIEXEC, *place, "-n", count, sys.executable, *arguments], **variables)


def two_ranks(program, **variables):
    return mpiexec(2, "-c", textwrap.dedent(program), **variables)
