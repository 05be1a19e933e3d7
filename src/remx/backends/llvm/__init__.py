"""Our own kernels, written as Python arithmetic on vectors and compiled by LLVM at run time."""

from remx.backends import hardened_runtime
from remx.backends.interface import Backend
from remx.backends.registry import Registration, UnavailableError, register
from remx.core.settings import settings


def _load() -> Backend:
    if hardened_runtime.forbids_generated_code():
        raise UnavailableError(
            "remx runs on NumPy, which is much slower, since macOS's hardened runtime forbids "
            f"compiled kernels. Sign the app with the entitlement {hardened_runtime.ENTITLEMENT}."
        )
    try:
        from llvmlite.binding import check_jit_execution

        from remx.backends.llvm.backend import Llvm
    except (ImportError, OSError) as error:
        raise UnavailableError(
            f"remx runs without its compiled kernels, and is much slower ({error}). "
            "`pip install llvmlite` brings them, but it has no wheel for musl Linux such as Alpine."
        ) from None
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
