"""The machine that kernels are chosen and compiled for."""

import ctypes
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from remx.backends import sysctl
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
_ARM = "aarch64", "arm64"
# LLVM does not look for these. For each, the entry and the bit of Linux's auxiliary vector that
# show it (AT_HWCAP or AT_HWCAP2), and its name in macOS.
_ARM_FEATURES = {
    "dotprod": (16, 20, "FEAT_DotProd"),
    "i8mm": (26, 13, "FEAT_I8MM"),
    "bf16": (26, 14, "FEAT_BF16"),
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

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(_ARM)

    @property
    def multiplies_by_lane(self) -> bool:
        """Whether a factor can be one lane of a register. A broadcast then costs a multiplication."""
        return self.is_arm

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    def masks(self, element_bytes: int) -> bool:
        """Whether one instruction loads some lanes of such elements."""
        return self.width == 16 or (self.width == 8 and element_bytes >= 4)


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


def _macos_cache_sizes() -> dict[str, int]:
    """A cluster of Apple's cores shares a second level, and has no third of its own."""
    names = "l1dcachesize", "l2cachesize", "cpusperl2"
    l1, l2, sharers = (sysctl.number(f"hw.perflevel0.{name}") for name in names)
    return {"l1": l1, "l2": l2 // sharers, "l3": l2} if l1 and l2 and sharers else {}


def _arm_features() -> dict[str, bool]:
    if sys.platform == "darwin":
        return {n: sysctl.number(f"hw.optional.arm.{x[2]}") > 0 for n, x in _ARM_FEATURES.items()}
    if sys.platform == "linux":
        ask = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
        return {
            name: bool(ask(entry) >> bit & 1) for name, (entry, bit, _) in _ARM_FEATURES.items()
        }
    return {}


def _processor() -> tuple[str, str, dict[str, bool]]:
    try:
        with forking.loading:
            import llvmlite.binding as llvm
    except (ImportError, OSError):
        return "", "", {}
    features = {}
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        features = dict(llvm.get_host_cpu_features())
    if (triple := llvm.get_process_triple()).startswith(_ARM):
        features |= _arm_features()
    return triple, llvm.get_host_cpu_name(), features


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
        width, registers = 4, 32 if triple.startswith(_ARM) else 16
    listed = ",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    if triple.startswith(_ARM):
        int8 = features.get("dotprod")
        # On Apple's cores bfdot is not known to beat float32, which rounds better.
        bfloat16 = features.get("bf16") and "apple" not in triple + cpu
    else:
        int8 = features.get("avx512vnni" if width == 16 else "avxvnni")
        bfloat16 = width == 16 and features.get("avx512bf16")
    # Always the first processor's: where cores differ, results must not depend on which one we got.
    caches = _macos_cache_sizes() if sys.platform == "darwin" else cache_sizes(_CPUS / "cpu0")
    return Target(triple, cpu, listed, width, registers, bool(int8), bool(bfloat16), **caches)
