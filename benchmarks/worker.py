"""One framework running one case. It reads a round's seconds from each line, and answers in JSON."""

import gc
import json
import os
import re
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import runners
from benchmarks.cases import Case


def peak_memory() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def time_calls(runner: runners.Runner, seconds: float) -> list[float]:
    """At least one call."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        runner.call()
        times.append(time.perf_counter() - start)
    return times


def serve(framework: str, case: Case, threads: int, output_file: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a framework prints goes to the log

    runner = runners.create(framework, case, threads)
    start = time.perf_counter()
    runner.compile()
    output = runner.call()
    first_call = time.perf_counter() - start
    np.save(output_file, runner.to_numpy(output))
    del output
    gc.collect()
    print(json.dumps({"first_call": first_call, "version": runner.version}), file=answers)
    for line in sys.stdin:
        times = time_calls(runner, float(line))
        print(json.dumps({"times": times, "memory": peak_memory()}), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1], Case(*json.loads(sys.argv[2])), int(sys.argv[3]), sys.argv[4])
