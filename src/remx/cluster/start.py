"""Starts MPI, and sees to it that a rank which fails before then does not leave the others waiting."""

import contextlib
import faulthandler
import os
import signal
import sys
from typing import Any

from remx.cluster import launcher
from remx.core.errors import MXNetError
from remx.core.settings import settings

_STANDARD_ERROR = 2
_has_started = False


def at_import() -> None:
    # In MXNet these roles never get past the import, so they must not go on to run the script.
    if os.environ.get("DMLC_ROLE") in ("server", "scheduler"):
        launcher.refuse_parameter_server()
    if "MPI_LOCALNRANKS" in os.environ and launcher.ranks_in_job() > 1:
        _die_of_errors()


def _die_of_errors() -> None:
    """Until a process has started MPI, MPICH's mpiexec heeds a signal but not an exit status."""
    report, process = sys.excepthook, os.getpid()

    def report_and_die(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        report(kind, error, trace)
        if not _has_started and process == os.getpid():
            say_last(f"a rank ends the job before it has begun: {kind.__name__}: {error}")
            os.kill(process, signal.SIGKILL)

    sys.excepthook = report_and_die


def say_last(message: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(f"remx: {message}\n")
        sys.stderr.flush()
        sys.stdout.flush()


def start_mpi() -> Any:
    """mpi4py's MPI module, once all ranks have asked for it."""
    global _has_started
    launcher.refuse_parameter_server()
    expected = launcher.ranks_in_job()
    if expected > 1:  # MPI_Init holds the interpreter's lock, which only this timer does without
        faulthandler.dump_traceback_later(settings.dist_timeout, file=_STANDARD_ERROR, exit=True)
    try:
        mpi = _initialized()
    finally:
        if expected > 1:
            faulthandler.cancel_dump_traceback_later()
    if mpi.COMM_WORLD.size == 1 < expected:
        raise MXNetError(
            f"{expected} processes were started, but MPI sees only this one, so each would train "
            f"alone. Use the mpiexec of the library that mpi4py loads ({mpi.get_vendor()[0]}); "
            "give srun --mpi=pmi2 for MPICH, or --mpi=pmix for Open MPI"
        )
    _has_started = True
    return mpi


def _initialized() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the latter if it finds no library
        raise MXNetError(
            "a distributed kvstore needs mpi4py and an MPI library: pip install 'remx[mpi]', "
            f"and without an MPI on the system also pip install mpich ({error})"
        ) from None
    if not MPI.Is_initialized():
        MPI.Init_thread()
    return MPI
