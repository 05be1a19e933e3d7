"""Counts the multiplies and adds of a graph's convolutions and products, done the direct way."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.cases import Case

Counts = dict[str, dict[str, int]]


def count(nodes: Sequence[Mapping[str, Any]], shapes: Mapping[str, Sequence[int]]) -> Counts:
    """Forward and backward FLOPs by node, from symbol JSON and the shape that each node gives."""
    counts: Counts = {}
    needs_gradient: list[bool] = []
    for node in nodes:
        sources = [entry[0] for entry in node["inputs"]]
        is_parameter = node["op"] == "null" and node["name"] != "data"
        needs_gradient.append(is_parameter or any(needs_gradient[i] for i in sources))
        if node["op"] not in ("Convolution", "FullyConnected", "batch_dot"):
            continue
        left, right = (shapes[nodes[i]["name"]] for i in sources[:2])
        if node["op"] == "batch_dot":
            terms = left[-2 if node.get("attrs", {}).get("transpose_a") in ("True", "1") else -1]
        else:
            terms = math.prod(right[1:])
        forward = 2 * terms * math.prod(shapes[node["name"]])
        gradients = sum(needs_gradient[i] for i in sources[:2])
        counts[node["name"]] = {"forward": forward, "backward": forward * gradients}
    return counts


def total(counts: Counts, training: bool) -> int:
    return sum(node["forward"] + node["backward"] * training for node in counts.values())


def per_sample(case: Case) -> Counts:
    return json.loads((case.folder / "flops.json").read_text()) if case.network else {}
