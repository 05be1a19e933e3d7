"""Starts the workers of one row, each in a fresh process, and compares their outputs."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cases import ROOT
from benchmarks.environments import BenchmarkError, Environments
from benchmarks.summary import relative_error


class Runs(NamedTuple):
    environments: Environments
    worker: str
    row: str
    # For the outputs and remx's kernel cache, which the first run therefore fills.
    folder: str

    def run(self, framework: str, *options: str) -> list[float]:
        """The seconds of each call."""
        threads, outputs = str(self.environments.threads), f"{self.folder}/{framework}.npy"
        command = "-m", self.worker, framework, self.row, threads, outputs, *options
        own = {"REMX_CACHE_DIR": f"{self.folder}/kernels", "PYTHONPATH": str(ROOT / "src")}
        printed = self.environments.run(framework, *command, **own if framework == "remx" else {})
        return json.loads(printed.splitlines()[-1])

    def quickest(self, frameworks: list[str], rounds: int) -> dict[str, list[float]]:
        """Each one's quickest run, as they take turns."""
        runs: dict[str, list[list[float]]] = {framework: [] for framework in frameworks}
        for number in range(rounds):
            for framework in frameworks[:: -1 if number % 2 else 1]:
                runs[framework].append(self.run(framework, *["--static-alloc"] * (number % 2)))
        return {framework: min(own, key=sum) for framework, own in runs.items()}

    def difference(self, framework: str, tolerance: float) -> float:
        """Between its latest outputs and remx's."""
        theirs, ours = (np.load(Path(self.folder, f"{x}.npy")) for x in (framework, "remx"))
        if not (error := relative_error(theirs, ours)) <= tolerance:
            raise BenchmarkError(f"{self.row}: {framework}'s output is {error:.2g} from remx's")
        return error
