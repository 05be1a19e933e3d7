"""oneDNN, through its C API."""

import mmap
import sys

from remx.backends import hardened_runtime
from remx.backends.interface import Backend
from remx.backends.onednn_library import load_onednn, why_missing
from remx.backends.openmp import allowed_cpus
from remx.backends.registry import Registration, UnavailableError, register
from remx.core.settings import settings


def _may_generate_code() -> bool:
    if sys.platform == "linux":
        try:
            mmap.mmap(-1, 1, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC).close()
        except PermissionError:
            return False
    return not hardened_runtime.forbids_generated_code()


def _load() -> Backend:
    if not _may_generate_code():
        raise UnavailableError("remx runs without oneDNN, since memory may not be made executable.")
    allowed_cpus()  # before oneDNN brings in OpenMP, which may bind this thread
    if (library := load_onednn()) is None:
        raise UnavailableError(f"remx runs without oneDNN. {why_missing()}")
    from remx.backends.onednn.backend import OneDnn

    return OneDnn(library)


def _switched_off_by() -> str:
    return "" if settings.onednn else "REMX_ONEDNN"


register(Registration("onednn", "oneDNN", 20, _load, _switched_off_by, log_prefix="dnnl_verbose"))
