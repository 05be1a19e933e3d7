"""Time remx beside its peers when every call has a new shape, planning included.

Each run is a fresh process, which makes one call that is not timed and then meets only new shapes.
The frameworks take turns, and each one's quickest run counts. MXNet's runs are with and without
static_alloc. ONNX Runtime and OpenVINO get remx's ONNX export, with the varying axes left open.
Exported networks are kept in build/benchmarks/shapes.
"""

import argparse
import statistics
import sys
import tempfile
from typing import NamedTuple

import numpy as np

from benchmarks.cases import FRAMEWORKS, ROOT
from benchmarks.environments import BenchmarkError, Environments, interpreter, note
from benchmarks.measure import TOLERANCES
from benchmarks.report import milliseconds, table
from benchmarks.shapes.rows import ROWS, Row
from benchmarks.shapes.runs import Runs
from remx.backends.threads import thread_count

_PEERS = ("mxnet", "onnxruntime", "openvino")
_MEMORY_CHECKS = ("shapes-hybridized", "shapes-eager", "scalars")
_SETTLED = 10


class Result(NamedTuple):
    # The mean seconds of a call, by framework. remx has a warm kernel cache.
    seconds: dict[str, float]
    # remx's: with an empty kernel cache; and after ten shapes, at a new one and at that one again.
    cold: float
    new: float
    repeated: float
    # The median of what a new shape adds to a call. It leaves out the few that need a new plan.
    added: float


def _prepare(environments: Environments, row: Row, onnx: bool) -> None:
    module = "-m", "benchmarks.shapes.networks"
    if not row.file("net-symbol.json").exists():
        environments.run("remx", *module, "export", row.network)
    if onnx and not row.file("net.onnx").exists():
        # Only the peers' environment is sure to have the onnx package.
        source = str(ROOT / "src")
        environments.run("onnxruntime", *module, "convert", row.network, PYTHONPATH=source)


def _measure(environments: Environments, name: str, peers: list[str], rounds: int) -> Result:
    frameworks = [x for x in ROWS[name].frameworks if x in ("remx", *peers)]
    _prepare(environments, ROWS[name], onnx=bool({"onnxruntime", "openvino"} & {*frameworks}))
    with tempfile.TemporaryDirectory() as folder:
        runs = Runs(environments, "benchmarks.shapes.worker", name, folder)
        cold = statistics.mean(runs.run("remx"))
        times = np.reshape(runs.run("remx", "--repeats", "2"), (-1, 2))[_SETTLED:]
        seconds = {k: statistics.mean(x) for k, x in runs.quickest(frameworks, rounds).items()}
        for framework in frameworks[1:]:
            runs.difference(framework, TOLERANCES["float32"])
    return Result(seconds, cold, *times.mean(axis=0), float(np.median(times[:, 0] - times[:, 1])))


def _beside_peers(results: dict[str, Result], peers: list[str]) -> str:
    def cells(name: str, result: Result) -> list[str]:
        ours, theirs = result.seconds["remx"], map(result.seconds.get, peers)
        return [
            *(ROWS[name].title, str(len(ROWS[name].calls))),
            *map(milliseconds, (result.cold, ours)),
            *(f"{milliseconds(x)} ({x / ours:.2f}x)" if x else "" for x in theirs),
        ]

    header = ["Mean ms of a call (remx's speed-up)", "Calls"]
    header += ["remx, empty kernel cache", "remx, warm", *(FRAMEWORKS[peer] for peer in peers)]
    lines = [table(header, [cells(*item) for item in results.items()]), ""]
    inference = [x.seconds for name, x in results.items() if ROWS[name].way != "training"]
    for peer in peers if len(inference) > 1 else ():
        mean = statistics.geometric_mean([own[peer] / own["remx"] for own in inference])
        lines.append(f"Geometric mean of inference, warm: {mean:.2f}x {FRAMEWORKS[peer]}'s speed")
    return "\n".join(lines)


def _beside_repeats(results: dict[str, Result]) -> str:
    header = ["remx after ten shapes, ms", "New shape", "Repeated", "Median difference"]
    return table(header, [[ROWS[k].title, *map(milliseconds, x[2:])] for k, x in results.items()])


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.shapes", description=__doc__)
    add, names = parser.add_argument, [*ROWS, "memory"]
    add("--only", nargs="+", choices=names, default=names)
    add("--peers", nargs="*", choices=_PEERS, default=list(_PEERS))
    add("--rounds", type=int, default=2, help="runs of each framework (2)")
    add("--threads", type=int, default=thread_count(), help="for every framework (%(default)s)")
    add("--mxnet-python", type=interpreter, help="one that has MXNet 1.9.1")
    add("--peers-python", type=interpreter, help="one that has ONNX Runtime and OpenVINO")
    options = parser.parse_args()
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be positive")
    return options


def main() -> bool:
    """Whether anything failed."""
    options, results, memory, failed = _options(), {}, [], False
    environments = Environments(options.threads, options.mxnet_python, options.peers_python)
    checks = _MEMORY_CHECKS if "memory" in options.only else ()
    for name in (*filter(ROWS.__contains__, options.only), *checks):
        note(name)
        try:
            if name in ROWS:
                results[name] = _measure(environments, name, options.peers, options.rounds)
            else:
                memory += [environments.run("remx", "-m", "benchmarks.endurance", "--here", name)]
        except BenchmarkError as error:
            note(f"  {error}")
            failed = True
    if results:
        print(f"Threads: {options.threads}\n")
        print(_beside_peers(results, options.peers), _beside_repeats(results), sep="\n\n")
    if memory:
        print("\nResident memory", "".join(memory), sep="\n", end="")
    return failed


if __name__ == "__main__":
    sys.exit(main())
