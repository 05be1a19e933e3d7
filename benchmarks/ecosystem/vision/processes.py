"""The two frameworks' long-lived processes."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.cases import BUILD, ROOT
from benchmarks.environments import BenchmarkError, Environments
from remx.backends.threads import thread_count

_MODELS_PER_PROCESS = 150  # MXNet's caches only grow
_VARIABLES = {
    "MXNET_ENGINE_TYPE": "NaiveEngine",
    # Reusing freed memory saves most of the time that filling in weights takes.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
}


class Worker:
    """A framework's process, which is started again if it dies."""

    def __init__(self, python: str, log: Path, **variables: str) -> None:
        self.command, self.log = [python, "-m", "benchmarks.ecosystem.vision.worker"], log
        self.variables = Environments(thread_count()).variables() | _VARIABLES | variables
        self.process: Any = None
        self.served = 0

    def ask(self, *request: Any) -> dict[str, Any]:
        if self.process is None:
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with self.log.open("a") as log:
                self.process = subprocess.Popen(
                    self.command, cwd=ROOT, env=self.variables, stderr=log, **pipes
                )
            print(json.dumps(["names"]), file=self.process.stdin, flush=True)
            if not self.process.stdout.readline():
                raise BenchmarkError(f"{self.command[0]} cannot load the models; see {self.log}")
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        self.served += 1
        if not line or self.served % _MODELS_PER_PROCESS == 0:
            self.close()
        return json.loads(line) if line else {"error": "the process died"}

    def close(self) -> None:
        if self.process is not None:
            self.process.communicate()
            self.process = None


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", nargs="?", default="", help="searched for in library/model")
    parser.add_argument("--mxnet-python", required=True, help="one that has MXNet 1.9.1")
    parser.add_argument("--remx-python", default=sys.executable, help="by default this one")
    parser.add_argument("--folder", type=Path, default=BUILD / "vision", help="keeps the results")


def workers_for(options: argparse.Namespace) -> tuple[Worker, Worker]:
    """MXNet's and remx's. Neither starts until it is asked something."""
    options.folder.mkdir(parents=True, exist_ok=True)
    mxnet = Worker(options.mxnet_python, options.folder / "mxnet.log")
    return mxnet, Worker(options.remx_python, options.folder / "remx.log")
