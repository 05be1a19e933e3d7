"""Time DeepAR's training and BERT's and YOLOv3's inference beside MXNet 1.9.1 in its best mode.

Both interpreters need GluonTS, GluonNLP and GluonCV.
"""

import argparse
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.environments import BenchmarkError, Environments
from benchmarks.summary import lower_quartile, relative_error
from benchmarks.sweep.client import Worker
from remx.backends.threads import thread_count

_WORKER = "benchmarks.ecosystem.speed_cases"
_TARGET, _TOLERANCE = 1.3, 1e-3


class Mode(NamedTuple):
    name: str
    framework: str = "mxnet"
    fuse: bool = False
    one_thread: bool = False


_STATIC, _FUSED = Mode("static"), Mode("MKLDNN backend", fuse=True)
# Each case's title, and MXNet's modes, of which the quickest counts.
CASES = {
    "deepar": ("DeepAR, 25 training steps", [_STATIC, Mode("one thread", one_thread=True)]),
    "bert-1": ("BERT-base, 128 tokens, batch 1", [_STATIC, _FUSED]),
    "bert-4": ("BERT-base, 128 tokens, batch 4", [_STATIC, _FUSED]),
    "yolo": ("YOLOv3, 416 x 416, batch 1", [_FUSED]),
}


def _measure(environments: Environments, name: str, options: Any) -> float:
    """Prints a row, and gives remx's speed relative to MXNet."""
    title, rivals = CASES[name]
    modes = [Mode("remx", "remx"), *rivals]
    times: dict[Mode, list[float]] = {mode: [] for mode in modes}
    samples, workers = {}, {}
    with ExitStack() as stack:
        for mode in modes:
            where = replace(environments, threads=1) if mode.one_thread else environments
            workers[mode] = stack.enter_context(closing(Worker(where, mode.framework, _WORKER)))
        for number in range(options.rounds):
            for mode in modes[:: -1 if number % 2 else 1]:
                answer = workers[mode].ask(name, mode.fuse, options.seconds)
                times[mode].append(lower_quartile(answer["times"]))
                samples[mode] = np.array(answer["sample"])
    for mode in rivals:
        if not (error := relative_error(samples[modes[0]], samples[mode])) <= _TOLERANCE:
            raise BenchmarkError(f"{name}: the outputs differ from MXNet's by {error:.1e}")
    ours, best = times[modes[0]], min(rivals, key=lambda mode: geometric_mean(times[mode]))
    ratio = geometric_mean(times[best]) / geometric_mean(ours)
    columns = [title, *(f"{median(x) * 1e3:.0f}" for x in (ours, times[best])), best.name]
    print(f"| {' | '.join(columns)} | {ratio:.2f}x |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ecosystem.speed", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument(
        "--seconds", type=float, default=0.4, help="of a turn, of two calls or more"
    )
    parser.add_argument("--mxnet-python", required=True, help="one that has MXNet 1.9.1")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    environments = Environments(thread_count(), options.mxnet_python)
    print("| Case | remx, ms | MXNet, ms | MXNet's best mode | Speed-up |")
    print("| --- | ---: | ---: | --- | ---: |")
    ratios = {name: _measure(environments, name, options) for name in options.names or CASES}
    if slow := [name for name, ratio in ratios.items() if ratio < _TARGET]:
        raise BenchmarkError(f"below {_TARGET}x: {', '.join(slow)}")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
