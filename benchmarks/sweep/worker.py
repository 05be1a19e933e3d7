"""One framework's side. Each line asks for a case and some seconds, and is answered in JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sweep import language_model
from benchmarks.worker import peak_memory

LANGUAGE_MODEL = "lstm"
# A turn has two calls or more, unless one takes this many seconds.
_LONG_CALL = 0.03


def _prepare(framework: str, name: str, backward: bool, scale: float) -> Callable[[], Any] | None:
    if name == LANGUAGE_MODEL:
        build = language_model.with_torch if framework == "torch" else language_model.with_gluon
        return build(backward)
    from benchmarks.sweep import operators

    return operators.prepare(name, backward, scale)


def _sample(framework: str, result: Any) -> list[float]:
    if isinstance(result, list):
        return [value for part in result for value in _sample(framework, part)]
    values = (result.numpy() if framework == "torch" else result.asnumpy()).reshape(-1)
    return values[:: len(values) // 100 + 1].astype(np.float64).tolist()


def serve(framework: str, prepare: Callable[..., Callable[[], Any] | None] = _prepare) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    current, call, first = None, None, {}
    for line in sys.stdin:
        *case, seconds = json.loads(line)
        if case != current:
            call = None
            Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
            before = peak_memory()
            current, call = case, prepare(framework, *case)
            result = call() if call else []
            first = {"bytes": peak_memory() - before, "sample": _sample(framework, result)}
            del result
            deadline = time.perf_counter() + min(seconds, _LONG_CALL)
            while call is not None and time.perf_counter() < deadline:  # memory is still new
                call()
        times: list[float] = []
        cpu_times, deadline = [], time.perf_counter() + seconds
        while call is not None:
            cpu_start, start = time.process_time(), time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
            cpu_times.append(time.process_time() - cpu_start)
            if time.perf_counter() > deadline and (len(times) > 1 or times[0] > _LONG_CALL):
                break
        if os.environ["OMP_NUM_THREADS"] != "1":
            time.sleep(0.01)  # until the pool's threads have stopped spinning
        print(json.dumps({"times": times, "cpu_times": cpu_times, **first}), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1])
