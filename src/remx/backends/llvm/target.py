"""The processor that kernels are compiled for."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

from remx.core.errors import MXNetError
from remx.core.settings import settings


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    # How many float32 fit in a vector register, and how many such registers there are.
    width: int
    registers: int


@functools.cache
def host() -> Target:
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list them on every system
        features = {}
    if settings.max_isa not in ("", "AVX2"):
        raise MXNetError(f"REMX_MAX_ISA can only be AVX2, not {settings.max_isa!r}")
    if settings.max_isa and features.get("avx2"):
        cpu, features = "haswell", {name: features[name] for name in ("avx2", "fma")}
    if features.get("avx512f") and features.get("avx512vl"):
        width, registers = 16, 32
    elif features.get("avx2"):
        width, registers = 8, 16
    else:
        width, registers = 4, 32 if triple.startswith(("aarch64", "arm64")) else 16
    listed = ",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    return Target(triple, cpu, listed, width, registers)
