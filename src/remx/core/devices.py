"""Pretended GPUs: contexts that programs take for GPUs, and that compute on the CPU."""

import mmap
import os

from remx.core.errors import MXNetError
from remx.core.settings import settings


def check_gpu(number: int) -> None:
    """Raise unless there is such a pretended GPU."""
    if 0 <= number < settings.gpus:
        return
    if number < 0:
        raise MXNetError(f"there is no gpu({number}), since GPUs are numbered from 0")
    if settings.gpus:
        raise MXNetError(
            f"there is no gpu({number}) with REMX_GPUS={settings.gpus}; set it to {number + 1}"
        )
    raise MXNetError(
        f"remx runs on the CPU only, so there is no gpu({number}); use mx.cpu(), or set the "
        f"environment variable REMX_GPUS={number + 1} for gpu contexts that compute on the CPU"
    )


def main_memory() -> tuple[int, int]:
    """The free and the total bytes, on Linux."""
    free, total = (os.sysconf(name) for name in ("SC_AVPHYS_PAGES", "SC_PHYS_PAGES"))
    return free * mmap.PAGESIZE, total * mmap.PAGESIZE
