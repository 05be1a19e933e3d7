"""Counts the multiplies and adds of a graph's convolutions and products, done the direct way."""

import itertools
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


def of_kernel(kernel: str, shapes: Sequence[Sequence[int]]) -> int:
    """From a kernel's name and the shapes of its two factors and its result; 0 if they do not say."""
    if len(shapes) != 3:
        return 0
    if "matmul" in kernel or "inner_product" in kernel:
        batch = min(math.prod(shape[:-2]) for shape in shapes)
        return 2 * math.isqrt(math.prod(map(math.prod, shapes)) // batch)
    if "convolution" not in kernel and "winograd" not in kernel:
        return 0
    # A convolution and its two gradients have the same three shapes, in different orders.
    readings = [
        (math.prod(w[2:]), 2 * math.prod(y) * math.prod(w[1:]))
        for x, w, y in itertools.permutations(shapes)
        if len(x) == len(w) == len(y) > 2 and (x[0], w[0], x[1] % w[1]) == (y[0], y[1], 0)
    ]
    return min(readings, default=(0, 0))[1]
