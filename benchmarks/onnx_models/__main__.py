"""Time published ONNX models in remx and its peers, at shapes that change from call to call.

Each run is a fresh process, which makes one call that is not timed. All planning for later shapes is
timed. The last calls' outputs must agree with remx's. This Python needs the onnx package. The models
are fetched or exported once, and kept in build/benchmarks/onnx.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple

from benchmarks.cases import FRAMEWORKS, ROOT
from benchmarks.environments import BenchmarkError, Environments, installed, interpreter, note
from benchmarks.onnx_models.models import MODELS
from benchmarks.report import milliseconds, table
from benchmarks.shapes.runs import Runs
from remx.backends.threads import thread_count

_PEERS = ("onnxruntime", "openvino")
_EXPORTER = ["torch==2.13.0", "transformers==4.57.*", "onnx"]


class Result(NamedTuple):
    # Of each call, by framework. remx has a warm kernel cache, and a peer that failed is left out.
    seconds: dict[str, list[float]]
    # remx's mean with an empty kernel cache.
    cold: float
    # From each peer's outputs.
    differences: dict[str, float]

    def speed_up(self, peer: str, is_settled: bool = False) -> float:
        """Over all calls, or over the second half."""
        first = len(self.seconds[peer]) // 2 if is_settled else 0
        return sum(self.seconds[peer][first:]) / sum(self.seconds["remx"][first:])


def _fetch(names: list[str]) -> None:
    if missing := [name for name in names if not MODELS[name].file.exists()]:
        note(f"fetching {', '.join(missing)}")
        command = [installed("exporter", _EXPORTER), "-m", "benchmarks.onnx_models.fetch", *missing]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


def _measure(environments: Environments, name: str, peers: list[str], rounds: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        runs = Runs(environments, "benchmarks.onnx_models.worker", name, folder)
        result = Result({}, statistics.mean(runs.run("remx")), {})
        result.seconds.update(runs.quickest(["remx"], rounds))
        for peer in peers:
            try:
                seconds = runs.quickest([peer], rounds)
                result.differences[peer] = runs.difference(peer, MODELS[name].tolerance)
                result.seconds.update(seconds)
            except BenchmarkError as error:
                note(f"  {error}")
    return result


def _report(results: dict[str, Result], peers: list[str]) -> str:
    def beside(result: Result, peer: str) -> str:
        if peer not in result.seconds:
            return "failed"
        ratios = f"{result.speed_up(peer):.2f}x, {result.speed_up(peer, True):.2f}x"
        return f"{milliseconds(statistics.mean(result.seconds[peer]))} ({ratios})"

    def cells(name: str, result: Result) -> list[str]:
        ours, difference = result.seconds["remx"], result.differences.get(_PEERS[0])
        return [
            *(MODELS[name].title, str(len(ours))),
            *map(milliseconds, (result.cold, statistics.mean(ours))),
            *(beside(result, peer) for peer in peers),
            "" if difference is None else f"{difference:.0e}",
        ]

    header = ["Mean ms of a call (remx's speed-up in all calls, and in the second half)", "Calls"]
    header += ["remx, empty kernel cache", "remx, warm", *(FRAMEWORKS[peer] for peer in peers)]
    header += ["Difference from ONNX Runtime"]
    lines = [table(header, [cells(*item) for item in results.items()]), ""]
    for peer in peers:
        if ran := [result for result in results.values() if peer in result.seconds]:
            whole, settled = (
                statistics.geometric_mean(x.speed_up(peer, half) for x in ran)
                for half in (False, True)
            )
            lines.append(
                f"Geometric mean of {len(ran)}, warm: {whole:.2f}x {FRAMEWORKS[peer]}'s speed, "
                f"and {settled:.2f}x in the second half"
            )
    return "\n".join(lines)


def main() -> bool:
    """Whether anything failed."""
    parser = argparse.ArgumentParser("python -m benchmarks.onnx_models", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=MODELS, default=list(MODELS))
    add("--peers", nargs="*", choices=_PEERS, default=list(_PEERS))
    add("--rounds", type=int, default=1, help="runs of each framework; the quickest counts (1)")
    add("--threads", type=int, default=thread_count(), help="for every framework (%(default)s)")
    add("--peers-python", type=interpreter, help="one that has ONNX Runtime and OpenVINO")
    options, results = parser.parse_args(), {}
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be positive")
    environments = Environments(options.threads, None, options.peers_python)
    _fetch(options.only)
    for name in options.only:
        note(name)
        try:
            results[name] = _measure(environments, name, options.peers, options.rounds)
        except BenchmarkError as error:
            note(f"  {error}")
    if results:
        print(f"Threads: {options.threads}\n\n{_report(results, options.peers)}")
    compared = sum(len(result.seconds) for result in results.values())
    return compared < len(options.only) * (1 + len(options.peers))


if __name__ == "__main__":
    sys.exit(main())
