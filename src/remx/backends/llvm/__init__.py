"""Our own kernels, written as Python arithmetic on vectors and compiled by LLVM at run time."""

from remx.backends.interface import Backend
from remx.backends.registry import Registration, UnavailableError, register
from remx.core.settings import settings


def _load() -> Backend:
    try:
        from llvmlite.binding import check_jit_execution

        from remx.backends.llvm.backend import Llvm
    except (ImportError, OSError) as error:
        advice = "`pip install llvmlite` brings them"
        message = f"remx runs without its compiled kernels ({error}); {advice}."
        raise UnavailableError(message) from None
    try:
        check_jit_execution()  # or loading the first kernel would abort the process
    except OSError:
        raise UnavailableError(
            "remx runs on NumPy, which is much slower, since this process may not make memory "
            "executable. That is denied by a policy such as SELinux's or systemd's "
            "MemoryDenyWriteExecute."
        ) from None
    return Llvm()


def _switched_off_by() -> str:
    return "" if settings.llvm else "REMX_LLVM"


register(Registration("llvm", "LLVM", 10, _load, _switched_off_by, ("kernels", "LLVM kernels")))
