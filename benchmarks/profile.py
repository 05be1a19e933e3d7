"""Where remx's time goes in one case: each step's quickest time over several calls."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks import flops, runners
from benchmarks.cases import CASES, Case
from benchmarks.environments import BenchmarkError, Environments
from benchmarks.report import table
from remx.backends.threads import thread_count

_END_OF_CALL = "end of call\n"


class Step(NamedTuple):
    kernel: str
    node: str
    shapes: str
    ms: float

    @property
    def flops(self) -> int:
        inputs, outputs = (side.split() for side in self.shapes.split("->"))
        shapes = [tuple(map(int, text.split("x"))) for text in inputs[:2] + outputs[:1]]
        return flops.of_kernel(self.kernel, shapes)


def parse(text: str) -> list[Step]:
    """The steps in what MKLDNN_VERBOSE=1 printed."""
    steps = []
    for line in text.splitlines():
        source, found, rest = line.partition(",exec,cpu,")
        if found:
            *kernel, node, shapes, ms = rest.split(",")
            backend = source.partition(",")[2] or "onednn"
            steps.append(Step(":".join([backend, *kernel]), node, shapes, float(ms)))
    return steps


def quickest(calls: Sequence[Sequence[Step]]) -> list[Step]:
    """Calls whose steps differ from the last one's, by packing weights say, are left out."""
    alike = [call for call in calls if [s[:3] for s in call] == [s[:3] for s in calls[-1]]]
    return [min(repeats, key=lambda step: step.ms) for repeats in zip(*alike)]


def _cost(steps: Sequence[Step], total: float) -> list[str]:
    ms, work = sum(step.ms for step in steps), [step.flops for step in steps]
    rate = f"{sum(work) / ms / 1e6:.0f}" if all(work) and ms else ""
    return [f"{ms:.3f}", f"{ms / total:.1%}", rate]


def tables(steps: Sequence[Step], each_step: bool) -> str:
    total, columns = sum(step.ms for step in steps), ["ms", "share", "GFLOP/s"]
    by_kernel = defaultdict(list)
    for step in steps:
        by_kernel[step.kernel].append(step)
    groups = sorted(by_kernel.items(), key=lambda item: -sum(step.ms for step in item[1]))
    rows = [[name, str(len(own)), *_cost(own, total)] for name, own in [*groups, ("Total", steps)]]
    parts = [table(["kernel", "steps", *columns], rows)]
    if each_step:
        rows = [[*step[:3], *_cost([step], total)] for step in steps]
        parts.insert(0, table(["kernel", "node", "shapes", *columns], rows))
    return "\n\n".join(parts)


def make_calls(case: Case, count: int) -> None:
    runner = runners.create("remx", case, thread_count())
    runner.compile()
    for _ in range(count):
        runner.call()
        print(end=_END_OF_CALL, flush=True)


def main() -> None:
    cases = {case.name: case for case in CASES}
    parser = argparse.ArgumentParser("python -m benchmarks.profile", description=__doc__)
    parser.add_argument("case", choices=cases, metavar="CASE", help=", ".join(cases))
    parser.add_argument("--steps", action="store_true", help="list every step too")
    parser.add_argument("--calls", type=int, default=10, help="after the first (10)")
    parser.add_argument("--batch", type=int, help="replaces the case's batch size")
    options = parser.parse_args()
    if options.calls < 1 or (options.batch is not None and options.batch < 1):
        parser.error("--calls and --batch must be positive")
    case = cases[options.case]._replace(batch=options.batch or cases[options.case].batch)
    environments = Environments(thread_count())
    environments.prepare(case)
    program = f"from benchmarks.profile import *; make_calls({case!r}, {options.calls + 1})"
    printed = environments.run("remx", "-c", program, MKLDNN_VERBOSE="1")
    steps = quickest([parse(text) for text in printed.split(_END_OF_CALL)[1:-1]])
    print(tables(steps, options.steps) if steps else "No kernel reported running.")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
