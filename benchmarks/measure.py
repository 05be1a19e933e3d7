"""Runs a case: a process for each framework, taking turns, with the others stopped meanwhile."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import flops
from benchmarks.cases import ROOT, Case
from benchmarks.environments import BenchmarkError, Environments, note
from benchmarks.summary import lower_quartile, relative_error

# Random weights amplify rounding far more than trained ones do.
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.15, "int8": 0.5}


class Worker:
    """A process that runs only while it is being asked, since idle thread pools spin."""

    def __init__(
        self, environments: Environments, framework: str, case: Case, folder: Path
    ) -> None:
        self.framework = framework
        self.log, self.output = folder / f"{framework}.log", folder / f"{framework}.npy"
        arguments = [framework, json.dumps(case), str(environments.threads), str(self.output)]
        with self.log.open("w") as log:
            self.process: Any = subprocess.Popen(
                [environments.python(framework), "-m", "benchmarks.worker", *arguments],
                cwd=ROOT,
                env=environments.variables(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                preexec_fn=os.setpgrp,  # so that signals reach its compiler processes too
            )

    def answer(self) -> dict[str, Any]:
        line = self.process.stdout.readline()
        if not line:
            status, log = self.process.wait(), self.log.read_text(errors="replace")
            raise BenchmarkError(f"{self.framework} ended with status {status}:\n{log[-3000:]}")
        self._signal(signal.SIGSTOP)
        return json.loads(line)

    def take_turn(self, seconds: float) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # `answer` says why
            os.write(self.process.stdin.fileno(), f"{seconds}\n".encode())
        self._signal(signal.SIGCONT)
        return self.answer()

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self.process.communicate()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


def measure(
    environments: Environments, case: Case, frameworks: Sequence[str], rounds: int, seconds: float
) -> dict[str, Any]:
    """The case's record. The first framework's output is what the others must agree with."""
    environments.prepare(case, onnx=bool({"openvino", "onnxruntime", "ncnn"} & set(frameworks)))
    if "ncnn" in frameworks and not all(file.exists() for file in case.ncnn_files):
        note(f"converting {case.name} for ncnn")
        environments.run("ncnn", "-m", "benchmarks.runners.ncnn", str(case.network))
    runs: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        workers: list[Worker] = []
        for name in frameworks:
            worker = stack.enter_context(closing(Worker(environments, name, case, Path(folder))))
            workers.append(worker)
            runs[name] = worker.answer()
            error = relative_error(np.load(worker.output), np.load(workers[0].output))
            if not error <= TOLERANCES[case.precision]:
                raise BenchmarkError(
                    f"{name}'s output is not finite, or is {error:.2g} from remx's"
                )
            runs[name] |= {"error": error, "rounds": []}
            note(f"  {name}: first call {runs[name]['first_call']:.2f} s, difference {error:.1e}")
            if rounds:
                worker.take_turn(seconds)  # to warm up
        for number in range(rounds):
            # Back and forth, so that a drift in the machine's speed favours nobody.
            for worker in workers[:: -1 if number % 2 else 1]:
                turn, run = worker.take_turn(seconds), runs[worker.framework]
                run["rounds"].append(lower_quartile(turn["times"]))
                run["memory"] = turn["memory"]
    work = flops.total(flops.per_sample(case), case.training) * case.batch
    return {"case": case, "flops": work, "threads": environments.threads, "runs": runs}
