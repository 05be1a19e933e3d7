"""Runs random programs, and holds their results to the NumPy kernels in float64."""

import argparse
import hashlib
import itertools
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fuzzing.configurations import CONFIGURATIONS, configuration_of
from fuzzing.constructs import CONSTRUCTS
from fuzzing.coverage import PROGRAMS, REUSING, summary
from fuzzing.programs import Program
from fuzzing.shrinking import script, shrink
from fuzzing.trial import Failure, graph_of, models_of
from fuzzing.ways import WAYS
from fuzzing.worker import Worker
from remx.graph.op import registry

# What one graph's programs came to. It is a line of the log.
Record = dict[str, Any]
# The rarest operator that is drawn at all comes far more often than once in so many graphs.
_MOST_SKIPPED = 20_000
# The fields of a Program, by the names that --without takes.
_FEATURES = {
    "hard-data": "kind",
    "hard-heads": "heads",
    "edits": "edits",
    "sequences": "between",
    "unused-outputs": "partial",
}


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m fuzzing", description=__doc__)
    add = parser.add_argument
    add("--programs", type=int, default=1000, help="how many, over all shards (1000)")
    add("--seed", type=int, default=0)
    add("--seconds", type=float, default=float("inf"), help="start no graph after this long")
    add("--per-graph", type=int, default=60, help="programs that share a graph (60)")
    add("--graph", type=int, nargs="+", help="run only the graphs with these numbers")
    add("--operator", nargs="+", help="run only the graphs that have one of these")
    add("--configuration", choices=CONFIGURATIONS, help="run only the graphs that fall to it")
    add("--without", nargs="+", default=(), choices=_FEATURES, help="leave these out of programs")
    add("--shard", type=int, nargs=2, default=(0, 1), metavar=("I", "OF"), help="I counts from 0")
    add("--log", type=Path, help="resume from this file and add to it; shards may share one")
    add("--scripts", type=Path, default=Path("build/fuzzing"), help="the folder for failures")
    add("--shrink", type=float, default=60, help="seconds to spend on each failure (60)")
    add("--patience", type=float, default=120, help="seconds after which a program has hung (120)")
    add("--stop", action="store_true", help="at the first failure")
    options = parser.parse_args(arguments)
    if options.per_graph < 1 or not 0 <= options.shard[0] < options.shard[1]:
        parser.error("--per-graph must be positive, and a shard's number less than their count")
    if unknown := set(options.operator or ()) - {*registry, *CONSTRUCTS}:
        parser.error(f"there is no operator named {min(unknown)}")
    return options


def _has_operator(number: int, name: str, options: argparse.Namespace) -> bool:
    graph = graph_of(options.seed, number, CONFIGURATIONS[name].most_elements)
    return any(step.operator in options.operator for step in graph.steps)


def _wanted_graphs(options: argparse.Namespace) -> Iterator[int]:
    skipped = 0
    for number in options.graph or itertools.count(*options.shard):
        name = configuration_of(options.seed, number)
        if options.configuration not in (None, name):
            continue
        if not options.operator or _has_operator(number, name, options):
            skipped = 0
            yield number
        elif (skipped := skipped + 1) == _MOST_SKIPPED:
            sys.exit(f"none of {skipped:,} graphs has {' or '.join(options.operator)}")


def _run_graph(number: int, options: argparse.Namespace, workers: dict[str, Worker]) -> Record:
    started, name = time.process_time(), configuration_of(options.seed, number)
    configuration, worker = CONFIGURATIONS[name], workers[name]
    models = models_of(options.seed, number, options.per_graph, configuration.most_elements)
    fields = [_FEATURES[feature] for feature in options.without]
    plain = {field: Program._field_defaults[field] for field in fields}
    models = [[program._replace(**plain) for program in model] for model in models]
    counts: Counter[str] = Counter()
    seconds, failures = 0.0, []
    for model in models:
        outcome = worker.run(model)
        counts, seconds = counts + outcome.counts, seconds + outcome.cpu_seconds
        if outcome.failure is not None:
            counts[PROGRAMS] += 1
            failures.append(_report(outcome.failure, number, options, worker))
            break
    counts[f"configuration: {name}"] = counts[PROGRAMS]
    return {
        "seed": options.seed,
        "number": number,
        "wiring": hashlib.sha256(models[0][0].graph.wiring().encode()).hexdigest()[:16],
        "typed": len({repr(program.graph) for model in models for program in model}),
        "seconds": seconds + time.process_time() - started,
        "failures": failures,
        "counts": counts,
    }


def _report(failure: Failure, number: int, options: argparse.Namespace, worker: Worker) -> str:
    ways = list(WAYS) if failure.assertion.startswith("storage") else [failure.way]
    failure = shrink(failure, lambda model: worker.run(model, ways).failure, options.shrink)
    path = options.scripts / f"seed{options.seed}_graph{number}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script(failure, worker.name), "utf-8")
    line = (
        f"{path}: {failure.kind}, {failure.way}, {worker.name}: {failure.message.splitlines()[0]}"
    )
    print(line, flush=True)
    return line


def _logged(options: argparse.Namespace) -> dict[int, Record]:
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    return {r["number"]: r for r in map(json.loads, lines) if r["seed"] == options.seed}


def _print_summary(records: list[Record]) -> None:
    counts: Counter[str] = Counter()
    for record in records:
        counts.update(record["counts"])
    failures = [line for record in records for line in record["failures"]]
    print(summary(counts), *failures, sep="\n")
    print(
        f"{counts[PROGRAMS]:,} programs, {len(failures)} failed; "
        f"{len({record['wiring'] for record in records}):,} distinct graphs, "
        f"{sum(record['typed'] for record in records):,} with their shapes and dtypes; "
        f"{sum(record['seconds'] for record in records):,.0f} CPU seconds; "
        f"{counts[REUSING]:,} programs ran on a plan that was traced at other sizes"
    )


def main(arguments: list[str] | None = None) -> int:
    options = _options(arguments)
    shards, deadline = options.shard[1], time.monotonic() + options.seconds
    workers = {name: Worker(name, options.patience) for name in CONFIGURATIONS}
    records, done = _logged(options), 0
    try:
        for number in _wanted_graphs(options):
            is_enough = done * shards >= options.programs and not options.graph
            if is_enough or time.monotonic() > deadline:
                break
            if number not in records:
                records[number] = _run_graph(number, options, workers)
                if options.log:
                    with options.log.open("a") as log:
                        log.write(json.dumps(records[number]) + "\n")
            done += records[number]["counts"][PROGRAMS]
            if options.stop and records[number]["failures"]:
                break
    finally:
        for worker in workers.values():
            worker.close()
    records |= _logged(options)
    _print_summary(list(records.values()))
    return int(any(record["failures"] for record in records.values()))


if __name__ == "__main__":
    sys.exit(main())
