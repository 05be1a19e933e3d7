"""One framework's side. Each line asks for a case and some seconds, and is answered in JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.sweep import language_model

LANGUAGE_MODEL = "lstm"


def _prepare(framework: str, name: str, backward: bool) -> Callable[[], Any] | None:
    if name == LANGUAGE_MODEL:
        build = language_model.with_torch if framework == "torch" else language_model.with_gluon
        return build(backward)
    from benchmarks.sweep import operators

    return operators.prepare(name, backward)


def serve(framework: str, prepare: Callable[..., Callable[[], Any] | None] = _prepare) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    current, call, sample = None, None, []
    for line in sys.stdin:
        *case, seconds = json.loads(line)
        if case != current:
            current, call = case, prepare(framework, *case)
            if call is not None:
                result = call()
                values = (result.numpy() if framework == "torch" else result.asnumpy()).reshape(-1)
                sample = values[:: len(values) // 100 + 1].astype(np.float64).tolist()
        times, deadline = [], time.perf_counter() + seconds  # type: ignore[var-annotated]
        while call is not None and (len(times) < 2 or time.perf_counter() < deadline):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        time.sleep(0.01)  # until the pool's threads have stopped spinning
        print(json.dumps({"times": times, "sample": sample}), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1])
