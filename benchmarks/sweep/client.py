"""Starts a worker under one framework's Python, and asks it for timings."""

import json
import subprocess
from typing import Any

from benchmarks.cases import ROOT
from benchmarks.environments import BenchmarkError, Environments


class Worker:
    def __init__(
        self, environments: Environments, framework: str, module: str = "benchmarks.sweep.worker"
    ) -> None:
        self.command = [environments.python(framework), "-m", module, framework]
        self.variables = environments.variables()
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
