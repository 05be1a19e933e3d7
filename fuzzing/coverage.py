"""Counts what programs did, and which kernels ran for them. A count's key is "topic: item"."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from fuzzing.judging import Judge
from fuzzing.oracle import Oracle
from fuzzing.programs import Program
from remx.compiler.plan import Plan

PROGRAMS = "programs: all"


def _kind(kernel: str) -> str:
    """Without a loop's operators or a primitive's instruction set."""
    is_own = kernel.startswith("llvm") and ":loop:" not in kernel
    return " ".join(kernel.split(":")[: 3 if is_own else 2])


class Coverage:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    @contextlib.contextmanager
    def watching(self, way: str) -> Iterator[None]:
        """A Watcher would change how a Plan runs, so its method is wrapped instead."""
        run, names = Plan.run, []

        def counted(plan: Plan, *arguments: Any, **options: Any) -> Any:
            names.extend([step.kernel_name for step in plan.steps])
            return run(plan, *arguments, **options)

        Plan.run = counted  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            Plan.run = run  # type: ignore[method-assign]
        kernels = {_kind(name) for name in names if not name.startswith("numpy")}
        self.counts.update([f"runs: {way}", *(f"runs by kernel: {name}" for name in kernels)])
        self.counts[f"runs that reached a compiled kernel: {way}"] += bool(kernels)
        self.counts.update([f"steps of plans: {name.partition(':')[0]}" for name in names])

    def count_program(self, program: Program, oracle: Oracle, judge: Judge) -> None:
        graph, types = program.graph, oracle.types.values()
        mode = ("train" if program.training else "predict") + " and backward" * program.backward
        features = {
            "with several outputs": len(graph.outputs) > 1,
            "with empty arrays": any(not type_.size for type_ in types),
            "interrupted by another call": program.interrupted,
            "read through views": program.viewed,
        }
        precision = "16-bit or 8-bit" if judge.is_coarse else "wide"
        keys = [PROGRAMS, f"mode: {mode}", f"data: {program.kind}", f"supply: {program.supply}"]
        keys += [f"programs: {name}" for name, holds in features.items() if holds]
        keys += [
            f"precision: {precision}",
            *[f"needed variants: {precision}"] * bool(judge.excused),
        ]
        keys += {f"dtype: {dtype.name}" for dtype in oracle.dtypes}
        keys += {f"rank: {len(type_.shape)}" for type_ in types}
        keys += {f"operator: {step.operator}" for step in graph.steps}
        keys += {f"edit: {edit.how}" for edit in program.edits}
        if program.backward:
            keys += [f"grad_req: {'+'.join(sorted(set(program.requests.values())))}"]
        self.counts.update(keys)


def summary(counts: Counter[str]) -> str:
    topics: dict[str, list[str]] = defaultdict(list)
    for key, count in sorted(counts.items()):
        topic, item = key.split(": ", 1)
        is_share = topic.startswith("runs that")
        share = f" ({count / counts[f'runs: {item}']:.0%})" if is_share else ""
        topics[topic].append(f"{item} {count:,}{share}")
    operators = topics.pop("operator", [])
    lines = [f"{topic}: {'; '.join(items)}" for topic, items in topics.items()]
    return "\n".join([*lines, f"operators: {len(operators)} distinct"])
