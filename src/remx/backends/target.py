"""The machine that kernels are chosen and compiled for."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from remx.core import forking
from remx.core.cache import clear_caches
from remx.core.errors import MXNetError
from remx.core.settings import settings

_CPUS = Path("/sys/devices/system/cpu")
_CAPS = {
    "AVX2": ("avx2", "fma"),
    "AVX2_VNNI": ("avx2", "fma", "avxvnni"),
    "AVX512_CORE": ("avx2", "fma", "avx512f", "avx512vl", "avx512bw", "avx512dq"),
}


class Target(NamedTuple):
    # By LLVM's names, and empty without it.
    triple: str
    cpu: str
    features: str
    # How many float32 fit in a vector register, and how many such registers there are.
    width: int
    registers: int
    # Whether it has instructions that multiply such numbers and sum them in 32 bits.
    multiplies_int8: bool
    multiplies_bfloat16: bool
    # The bytes of the data caches. The defaults stand where the system does not say.
    l1: int = 48 << 10
    l2: int = 1 << 20
    l3: int = 32 << 20


_chosen: list[Target] = []


def target() -> Target:
    return _chosen[-1] if _chosen else host()


@contextmanager
def targeting(other: Target) -> Iterator[None]:
    """Plans for another machine, in the whole process. Its kernels must run on this one."""
    if other[:4] != host()[:4]:
        raise MXNetError("a process keeps its instruction set; REMX_MAX_ISA chooses another")
    _chosen.append(other)
    clear_caches()
    try:
        yield
    finally:
        _chosen.pop()
        clear_caches()


def cache_sizes(cpu: Path) -> dict[str, int]:
    """From a processor's folder in sysfs, which Linux documents as sysfs-devices-system-cpu."""
    sizes = {}
    for cache in sorted(cpu.glob("cache/index*")):
        with suppress(OSError, ValueError):  # a virtual machine may leave some out
            level, kind, size = ((cache / n).read_text().strip() for n in ("level", "type", "size"))
            kilobytes = int(size.removesuffix("K"))
            if level in ("1", "2", "3") and kind != "Instruction" and kilobytes > 0:
                sizes[f"l{level}"] = kilobytes << 10
    return sizes


def _processor() -> tuple[str, str, dict[str, bool]]:
    try:
        with forking.loading:
            import llvmlite.binding as llvm
    except (ImportError, OSError):
        return "", "", {}
    features = {}
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        features = dict(llvm.get_host_cpu_features())
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@functools.cache
def host() -> Target:
    triple, cpu, features = _processor()
    if settings.max_isa not in ("", *_CAPS):
        raise MXNetError(
            f"REMX_MAX_ISA must be one of {', '.join(_CAPS)}, not {settings.max_isa!r}"
        )
    if settings.max_isa and features.get("avx2"):
        cpu = "haswell"
        features = {name: features.get(name, False) for name in _CAPS[settings.max_isa]}
    if features.get("avx512f") and features.get("avx512vl"):
        width, registers = 16, 32
    elif features.get("avx2"):
        width, registers = 8, 16
    else:
        width, registers = 4, 32 if triple.startswith(("aarch64", "arm64")) else 16
    listed = ",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    int8 = features.get("avx512vnni" if width == 16 else "avxvnni", False)
    bfloat16 = width == 16 and features.get("avx512bf16", False)
    # Always the first processor's: where cores differ, results must not depend on which one we got.
    caches = cache_sizes(_CPUS / "cpu0")
    return Target(triple, cpu, listed, width, registers, int8, bfloat16, **caches)
