"""The processor that kernels are compiled for."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

from remx.core.errors import MXNetError
from remx.core.settings import settings

_CAPS = {
    "AVX2": ("avx2", "fma"),
    "AVX2_VNNI": ("avx2", "fma", "avxvnni"),
    "AVX512_CORE": ("avx2", "fma", "avx512f", "avx512vl", "avx512bw", "avx512dq"),
}


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    # How many float32 fit in a vector register, and how many such registers there are.
    width: int
    registers: int
    # Whether it has instructions that multiply such numbers and sum them in 32 bits.
    multiplies_int8: bool
    multiplies_bfloat16: bool


@functools.cache
def host() -> Target:
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list them on every system
        features = {}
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
    return Target(triple, cpu, listed, width, registers, int8, bfloat16)
