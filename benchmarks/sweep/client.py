"""Starts a worker under one framework's Python, and asks it for timings."""

import json
import subprocess
from pathlib import Path
from typing import Any

import remx
from benchmarks.cases import ROOT
from benchmarks.environments import BenchmarkError, Environments

# What holds each side to AVX2. NumPy's names for its AVX-512 kernels differ between releases.
AVX2 = {
    "REMX_MAX_ISA": "AVX2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL "
    "AVX512_ICL AVX512_SPR",
    "PYTHONWARNINGS": "ignore:During parsing environment variable",
}
SOURCE = {"PYTHONPATH": str(Path(remx.__file__).parents[1])}


class Worker:
    def __init__(
        self, environments: Environments, framework: str, module: str = "benchmarks.sweep.worker"
    ) -> None:
        self.command = [environments.python(framework), "-m", module, framework]
        self.variables = environments.variables() | (SOURCE if framework == "remx" else {})
        self.process: Any = None

    def ask(self, *request: Any) -> dict[str, Any]:
        if self.process is None:
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.process = subprocess.Popen(self.command, cwd=ROOT, env=self.variables, **pipes)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            self.close()
            raise BenchmarkError(f"{self.command[-1]} failed")
        return json.loads(line)

    def close(self) -> None:
        if self.process is not None:
            self.process.communicate()
            self.process = None
