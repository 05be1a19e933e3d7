"""Plans the samples for another processor, and checks the code that they need."""

import contextlib
import ctypes
import re
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import llvmlite.binding as llvm
import numpy as np

from remx.backends import target
from remx.core import memory
from scripts.cross_compile.loops import multiplying_loops

# The triple, and the features beyond NEON that remx would find.
PROCESSORS = {
    "neoverse-n1": ("aarch64-unknown-linux-gnu", ["dotprod"]),
    "neoverse-v2": ("aarch64-unknown-linux-gnu", ["dotprod", "i8mm", "bf16"]),
    "apple-m1": ("arm64-apple-darwin23.0.0", ["dotprod"]),
}
_NOTHING = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda words: 0)


def families() -> set[str]:
    """The modules that have kernels compiled."""
    source = Path(target.__file__).parents[2]
    files = (source / "remx/backends/llvm").rglob("*.py")
    callers = [x for x in files if re.search(r"(?<!def )\bcompiled\(", x.read_text("utf-8"))]
    return {".".join(x.relative_to(source).with_suffix("").parts) for x in callers}


@contextlib.contextmanager
def _zeroed_memory() -> Iterator[None]:
    """No kernel runs here, so its caller reads whatever the result's memory held."""
    allocate = memory._allocate

    def zeroed(nbytes: int, exact: bool) -> np.ndarray:
        block = allocate(nbytes, exact)
        block.fill(0)
        return block

    with (
        mock.patch.multiple(np, empty=np.zeros, empty_like=np.zeros_like),
        mock.patch.object(memory, "_allocate", zeroed),
    ):
        yield


def check(processor: str, folder: Path | None) -> list[str]:
    """What is wrong. It needs a new process, since kernels take their width when they are imported."""
    triple, features = PROCESSORS[processor]
    target._processor = lambda: (triple, processor, dict.fromkeys(features, True))
    target.host.cache_clear()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    from remx.backends.llvm import compilation, jit
    from scripts.cross_compile import samples

    counts: Counter[str] = Counter()
    faults, instructions = [], set()

    def assembly_of(text: str) -> Any:
        with mock.patch.object(llvm.TargetMachine, "emit_object", llvm.TargetMachine.emit_assembly):
            return compilation.object_code(text)

    def code_for(key: Hashable, write: Callable[[], Any]) -> bytes:
        family, text = sys._getframe(2).f_globals["__name__"], write().module()
        counts[family] += 1
        name, is_gemm = f"{family.rpartition('.')[2]}{counts[family]}", family.endswith(".gemm")
        assembly = assembly_of(text) if folder or is_gemm else ""
        if folder:
            (folder / f"{processor}-{name}.s").write_text(assembly)
        for loop in multiplying_loops(assembly) if is_gemm else ():
            instructions.update(loop.multiplications)
            if loop.spills:
                faults.append(f"{name} spills {loop.spills} vectors in a tile's loop")
        return compilation.object_code(text)

    unloaded = SimpleNamespace(address=ctypes.cast(_NOTHING, ctypes.c_void_p).value)
    with (
        mock.patch.multiple(jit, _code_for=code_for, _Library=lambda code: unloaded),
        _zeroed_memory(),
    ):
        samples.run_all()
    print(
        f"{processor}: {counts.total()} kernels of {len(counts)} families, with",
        *sorted(instructions),
    )
    wanted = {"fmla", "sdot"} | ({"usdot", "bfdot"} if "bf16" in features else set())
    faults += [f"no product uses {name}" for name in wanted - instructions]
    faults += [f"no sample reaches {name}" for name in sorted(families() - set(counts))]
    return [f"{processor}: {fault}" for fault in faults]
