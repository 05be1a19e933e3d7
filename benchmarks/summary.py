"""The statistics. A framework's run holds one time for each round."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.cases import CASES, Case

Runs = Mapping[str, Mapping[str, Any]]


def lower_quartile(times: Sequence[float]) -> float:
    """Disturbances only add time, so the quicker calls say most."""
    return float(np.quantile(times, 0.25))


def typical(run: Mapping[str, Any]) -> float:
    return statistics.median(run["rounds"])


def speedup(runs: Runs, peers: Iterable[str]) -> float | None:
    """How many times faster remx is than the fastest of those peers that ran.

    Rounds are compared in pairs, which cancels the machine's changes of speed.
    """
    own = runs["remx"]["rounds"]
    ratios = [
        statistics.geometric_mean(a / b for a, b in zip(runs[peer]["rounds"], own, strict=True))
        for peer in peers
        if peer in runs and peer != "remx"
    ]
    return min(ratios, default=None)


def relative_error(output: np.ndarray, reference: np.ndarray) -> float:
    """The largest difference over the largest value; infinite if they cannot be compared."""
    if output.shape != reference.shape or not np.isfinite([output, reference]).all():
        return math.inf
    return float(np.abs(output - reference).max() / np.abs(reference).max())


def records_of(results: Mapping[str, Any], group: str) -> list[tuple[Case, Mapping[str, Any]]]:
    """A group's records in the order of the cases, whichever order they were measured in."""
    order = [case._replace(batch=0) for case in CASES]
    records = [(Case(*record["case"]), record) for record in results["cases"].values()]
    records.sort(key=lambda pair: (order.index(pair[0]._replace(batch=0)), pair[0].batch))
    return [(case, record) for case, record in records if case.group == group]
