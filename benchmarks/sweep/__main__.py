"""Time single operators and an LSTM language model beside MXNet, forward and with backward."""

import argparse
import sys
from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.environments import BenchmarkError, Environments
from benchmarks.summary import lower_quartile
from benchmarks.sweep.client import AVX2, Worker
from benchmarks.sweep.operators import cases
from benchmarks.sweep.worker import LANGUAGE_MODEL
from remx.backends.threads import thread_count

# Outputs that are not compared. Besides the random ones: MXNet's parallel reader starts an epoch at
# another row, its resized bytes are off by one, and it leaves the rows beyond nms_topk unsorted.
_UNLIKE = "random.", "sample_", "Dropout", "LibSVMIter", "image.resize", "contrib.MultiBoxDetection"


def _measure(workers: Sequence[Worker], name: str, backward: bool, options: Any) -> float | None:
    """Prints a row, and gives remx's speed relative to the fastest peer."""
    rounds: list[list[float]] = []
    for number in range(options.rounds):
        step = -1 if number % 2 else 1
        request = name, backward, options.scale, options.seconds
        answers = [worker.ask(*request) for worker in workers[::step]][::step]
        if not answers[0]["times"]:
            return None
        rounds.append([lower_quartile(answer[options.clock]) for answer in answers])
    ours, *theirs = (np.array(answer["sample"]) for answer in answers)
    agrees = all(np.allclose(ours, x, 1e-3, 1e-3 * abs(x).max()) for x in theirs)
    ratio = median(min(times[1:]) / times[0] for times in rounds)
    times = ", ".join(f"{median(column) * 1e3:.3g}" for column in zip(*rounds))
    remark = "" if agrees or name.startswith(_UNLIKE) else " (outputs differ)"
    print(
        f"| {name} | {'both' if backward else 'forward'} | {times} | {ratio:.2f}x{remark} |",
        flush=True,
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"operators, or {LANGUAGE_MODEL}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.02, help="of a turn")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--scale", type=float, default=1, help="multiplies operators' dimensions")
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const="cpu_times",
        default="times",
        help="for one thread on a busy machine",
    )
    parser.add_argument("--mxnet-python", help="one that has MXNet 1.9.1")
    parser.add_argument("--peers-python", help="one that has PyTorch")
    options = parser.parse_args()
    names = [*cases(), LANGUAGE_MODEL]
    if unknown := set(options.names) - {*names}:
        parser.error(f"there is no case {min(unknown)}")
    environments = Environments(thread_count(), options.mxnet_python, options.peers_python)

    def started(framework: str) -> Worker:
        worker = Worker(environments, framework)
        worker.variables |= AVX2 if options.avx2 else {}
        return worker

    workers, ratios, behind = [started("remx"), started("mxnet")], [], []
    print(
        "| Case | Passes | ms: remx, MXNet, PyTorch | vs fastest peer |\n| --- | --- | --- | ---: |"
    )
    for name in options.names or names:
        extra = [started("torch")] if name == LANGUAGE_MODEL else []
        for backward in (False, True):
            try:
                ratio = _measure(workers + extra, name, backward, options)
            except BenchmarkError as error:
                print(f"| {name} | {'both' if backward else 'forward'} | {error} | |")
                behind.append(f"{name} (failed)")
                continue
            ratios += [ratio] if ratio and not extra else []
            behind += [name + " with backward" * backward] if ratio and ratio < 1 else []
        for worker in extra:
            worker.close()
    for worker in workers:
        worker.close()
    if ratios:
        print(
            f"\n{len(ratios)} timings of operators: geometric mean {geometric_mean(ratios):.2f}x,"
        )
        print(f"lowest {min(ratios):.2f}x. Behind: {', '.join(behind) or 'none'}.")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
