"""Time whole models of many kinds beside MXNet, at sizes that a seed draws."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks import profile
from benchmarks.environments import BenchmarkError, Environments
from benchmarks.measure import TOLERANCES
from benchmarks.models import catalog
from benchmarks.models.parts import Model
from benchmarks.models.worker import prepare
from benchmarks.report import milliseconds
from benchmarks.summary import lower_quartile, relative_error, speedup
from benchmarks.sweep.client import AVX2, Worker
from remx.backends.threads import thread_count
from remx.diagnostics.measuring import measure


def _modes(entry: catalog.Entry, model: Model) -> Sequence[str]:
    """Those of MXNet's that may be its best. Module asks for the MKLDNN backend by itself."""
    if entry.interface == "Module":
        return ["static"]
    return ["static", "plain" if model.label else "MKLDNN"]


def _compare(workers: Sequence[Worker], name: str, options: Any) -> float:
    """Prints a row, and gives remx's speed relative to the best of MXNet's modes that agree."""
    entry, model = catalog.ENTRIES[name], catalog.model(name, options.seed)
    modes = _modes(entry, model)
    sides = list(zip(["remx", *modes], workers))
    runs: dict[str, dict[str, Any]] = {side: {"rounds": []} for side, _ in sides}
    for number in range(options.rounds + 1):
        for side, worker in sides[:: -1 if number % 2 else 1]:
            answer = worker.ask(name, options.seed, side, options.seconds)
            times = answer["cpu_times" if options.cpu_time else "times"]
            runs[side]["rounds"] += [lower_quartile(times)] if number else []  # the first warms up
            runs[side]["sample"] = np.array(answer["sample"])
    errors = {mode: relative_error(runs["remx"]["sample"], runs[mode]["sample"]) for mode in modes}
    agreeing = [mode for mode in modes if errors[mode] <= TOLERANCES["float32"]]
    best = min(agreeing or modes, key=lambda mode: geometric_mean(runs[mode]["rounds"]))
    ratio = speedup(runs, [best])
    assert ratio is not None
    cells = [
        entry.title,
        f"{entry.interface}, {'training' if model.label else 'inference'}",
        "x".join(map(str, model.inputs[0].shape)),
        *(milliseconds(median(runs[side]["rounds"])) for side in ("remx", best)),
        f"{ratio:.2f}x",
        f"{errors[best]:.0e}" + ("" if agreeing else " DIFFERS"),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return ratio


def _compare_all(names: Sequence[str], options: Any) -> None:
    environments = Environments(1 if options.cpu_time else options.threads, options.mxnet_python)
    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(environments, name, "benchmarks.models.worker")))
            for name in ("remx", "mxnet", "mxnet")
        ]
        for worker in workers:
            worker.variables |= AVX2 if options.avx2 else {}
        print("| Model | Run as | Input | remx, ms | MXNet, ms | Speed-up | Difference |")
        print("| --- | --- | --- |" + " ---: |" * 4)
        ratios = {name: _compare(workers, name, options) for name in names}
    mean, slowest = geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    print(f"\nGeometric mean {mean:.2f}x. The least is {ratios[slowest]:.2f}x, for {slowest}.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(catalog.ENTRIES)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=0.2, help="of a turn")
    parser.add_argument("--profile", action="store_true", help="time remx's steps instead")
    parser.add_argument("--mxnet-python", help="one that has MXNet 1.9.1")
    options = parser.parse_args()
    if unknown := set(options.names) - {*catalog.ENTRIES}:
        parser.error(f"there is no model {min(unknown)}")
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    names = options.names or list(catalog.ENTRIES)
    if not options.profile:
        _compare_all(names, options)
        return
    for name in names:
        steps = measure(prepare("remx", name, options.seed, "plain"), options.rounds).steps
        print(f"{name}\n\n{profile.tables(steps, each_step=True)}\n")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
