"""Time layers of random geometry beside MXNet: eager and hybridized, forward and with backward."""

import argparse
import itertools
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.environments import BenchmarkError, Environments
from benchmarks.layers import chart
from benchmarks.layers.generator import KINDS, Layer, layer
from benchmarks.summary import lower_quartile
from benchmarks.sweep.client import AVX2, SOURCE, Worker
from remx.backends.threads import thread_count

# A name, whether the block is hybridized, and whether backward runs too.
_MODES = (
    ("eager", False, False),
    ("eager+backward", False, True),
    ("hybridized", True, False),
    ("hybridized+backward", True, True),
)


class Timing(NamedTuple):
    """Pairs have remx first."""

    mode: str
    seconds: list[float]
    megabytes: list[float]
    bound: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.seconds[1] / self.seconds[0]


class Result(NamedTuple):
    number: int
    layer: Layer
    timings: list[Timing]

    @property
    def ratio(self) -> float:
        return geometric_mean(timing.ratio for timing in self.timings)

    @property
    def megabytes(self) -> list[float]:
        return [max(side) for side in zip(*(timing.megabytes for timing in self.timings))]

    def __str__(self) -> str:
        modes = "; ".join(
            f"{t.mode} {t.seconds[0] * 1e3:.3g} ms {t.ratio:.2f}x {t.bound / t.seconds[0]:.0%}"
            + ("" if t.agrees else " DIFFERS")
            for t in self.timings
        )
        memory = "{:.0f} MB against {:.0f}".format(*self.megabytes)
        return f"{self.ratio:.2f}x #{self.number} {self.layer}\n      {modes}; {memory}"


def _bytes_per_second() -> float:
    """Of one thread, which copies as much as a large layer reads."""
    source, copy, times = np.ones(1 << 20), np.ones(1 << 20), []
    for _ in range(10):
        start = time.perf_counter()
        copy[:] = source
        times.append(time.perf_counter() - start)
    return 2 * source.nbytes / min(times)


def _bound(layer: Layer, backward: bool, flops: float, bandwidth: float) -> float:
    """The seconds that its arithmetic or its bytes take. Pooling needs next to no arithmetic."""
    itemsize = np.dtype(layer.dtype).itemsize
    moving = layer.values * itemsize / bandwidth
    if layer.kind == "pooling":
        return moving * (2 if backward else 1)
    return max(moving, 2 * layer.work * itemsize / 4 / flops) * (3 if backward else 1)


def _measure(
    workers: Sequence[Worker], layer: Layer, mode: tuple[str, bool, bool], options: Any
) -> Timing:
    name, hybridized, backward = mode
    rounds = [
        [worker.ask(layer, hybridized, backward, options.seconds) for worker in workers]
        for _ in range(options.rounds)
    ]
    clock = "cpu_times" if options.cpu_time else "times"
    seconds = [lower_quartile([t for turn in side for t in turn[clock]]) for side in zip(*rounds)]
    ours, theirs = (np.array(answer["sample"]) for answer in rounds[0])
    agrees = ours.shape == theirs.shape and np.allclose(
        ours, theirs, 2e-3, 2e-4 * abs(theirs).max()
    )
    megabytes = [answer["bytes"] / 1e6 for answer in rounds[0]]
    return Timing(name, seconds, megabytes, _bound(layer, backward, *options.peaks), bool(agrees))


def _summary(name: str, ratios: Sequence[float]) -> str:
    behind = sum(ratio < 1 for ratio in ratios) / len(ratios)
    mean = geometric_mean(ratios)
    return f"| {name} | {len(ratios)} | {mean:.2f}x | {behind:.0%} | {min(ratios):.2f}x |"


def _report(results: Sequence[Result], worst: int) -> None:
    print("\nThe worst. Each mode has remx's time, its speed beside MXNet's, and beside the bound.")
    print(*sorted(results, key=lambda result: result.ratio)[:worst], sep="\n")
    groups: dict[str, list[float]] = {}
    for result in results:
        for name in (result.layer.kind, result.layer.dtype):
            groups.setdefault(name, []).append(result.ratio)
        for timing in result.timings:
            groups.setdefault(timing.mode, []).append(timing.ratio)
    print("\n| Layers | Count | Geometric mean | Behind | Least |\n| --- |" + " ---: |" * 4)
    for name, ratios in [*sorted(groups.items()), ("all", [r.ratio for r in results])]:
        print(_summary(name, ratios))
    large = [r.number for r in results if r.megabytes[0] > 2 * r.megabytes[1] + 50]
    differing = [r.number for r in results if not all(timing.agrees for timing in r.timings)]
    print(f"\nOver twice MXNet's memory plus 50 MB: {large or 'none'}")
    print(f"Results or gradients differ: {differing or 'none'}")


def _options() -> Any:
    parser = argparse.ArgumentParser("python -m benchmarks.layers", description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="only these layers of the seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--dtype", choices=("float32", "float64"), help="of every layer")
    parser.add_argument("--mode", nargs="+", choices=[mode[0] for mode in _MODES])
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.02, help="of a turn, of 2 calls or more")
    parser.add_argument("--worst", type=int, default=15, help="how many layers to list")
    parser.add_argument("--verbose", action="store_true", help="print each layer as it is timed")
    parser.add_argument("--json", type=Path, help="a file for every figure")
    parser.add_argument("--chart", type=Path, help="an SVG file for the distribution of speeds")
    parser.add_argument("--mxnet-python", help="one that has MXNet 1.9.1")
    return parser.parse_args()


def main() -> None:
    options = _options()
    environments = Environments(1 if options.cpu_time else options.threads, options.mxnet_python)
    workers = [Worker(environments, name, "benchmarks.layers.worker") for name in ("remx", "mxnet")]
    capped = AVX2 if options.avx2 else {}
    for worker in workers:
        worker.variables |= capped
    gflops = float(environments.run("remx", "-m", "benchmarks.peak", **capped, **SOURCE))
    options.peaks = gflops * 1e9, _bytes_per_second() * environments.threads
    modes = [mode for mode in _MODES if not options.mode or mode[0] in options.mode]
    drawn = ((n, layer(options.seed, n)) for n in options.numbers or itertools.count())
    wanted = ((number, one) for number, one in drawn if one.kind in options.kind)
    results = []
    for worker in workers:  # so that no layer's memory includes loading the libraries
        worker.ask(layer(0, 4), True, True, 0)
    for number, one in itertools.islice(wanted, options.count):
        one = one._replace(dtype=options.dtype or one.dtype)
        try:
            timings = [_measure(workers, one, mode, options) for mode in modes]
        except BenchmarkError as error:
            print(f"{error} on #{number} {one}", flush=True)
            continue
        results.append(Result(number, one, timings))
        if options.verbose:
            print(results[-1], flush=True)
    for worker in workers:
        worker.close()
    if options.json:
        options.json.write_text(json.dumps(results))
    if results:
        _report(results, options.worst)
    if results and options.chart:
        options.chart.write_text(chart.svg([(result.layer, result.ratio) for result in results]))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
