"""Draws programs. A program edits a live model's weights and then calls it, perhaps with gradients.

Many share a graph, since compiling its kernels costs as much as a hundred calls. Those of one model
run in turn on the same objects, so each meets whatever the earlier ones have left in the caches.
"""

import math
import random
from typing import NamedTuple

from fuzzing.graphs import FLOATS, Graph, Input
from fuzzing.oracle import Oracle, is_valid
from fuzzing.sketch import CHANNELS, LENGTHS

_OTHER_DTYPES = (*FLOATS[1:], "bfloat16", "float16")
_WHOLE_DTYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool")
_SUPPLIES = ("plain", "view", "channels-last")
_WHOLE_EDITS = ("assign", "copyto", "out", "library", "sgd", "subtract", "export")
_PARTIAL_EDITS = ("view", "held view", "row")


class Edit(NamedTuple):
    name: str
    how: str
    seed: int


class Program(NamedTuple):
    # The model's graph, with the shapes of this call's data.
    graph: Graph
    seed: int
    # The grad_req of each differentiable input.
    requests: dict[str, str]
    # How data comes: "plain", as a "view" of a larger array, or "channels-last".
    supply: str = "plain"
    kind: str = "normal"
    training: bool = False
    backward: bool = False
    # Another call comes between this one and the use of its results.
    interrupted: bool = False
    # Results are read through views.
    viewed: bool = False
    edits: tuple[Edit, ...] = ()

    def repairs(self) -> list[Edit]:
        """Edits for afterwards, so that NaN does not stay in the statistics for good."""
        statistics = self.graph.having("statistic") if self.kind == "special" else []
        return [Edit(x.name, "assign", self.seed + 50 + i) for i, x in enumerate(statistics)]


Model = list[Program]


def draw_models(rng: random.Random, graph: Graph, count: int, may_be_special: bool) -> list[Model]:
    """`count` programs: on the graph as it is, with other sizes, and in another dtype."""
    resized = _resized(rng, graph, ())
    dtypes = [rng.choice(_WHOLE_DTYPES), rng.choice(_OTHER_DTYPES)]
    retyped = next(filter(is_valid, map(graph.retyped, dtypes[rng.random() < 0.5 :])), graph)
    shares = (count - count * 3 // 10 - count // 5, count * 3 // 10, count // 5)
    requests = _requests(rng, graph)
    return [
        _draw_model(rng, own, shares[i], requests, may_be_special, changes=i == 0)
        for i, own in enumerate((graph, resized, retyped))
        if shares[i]
    ]


def _resized(rng: random.Random, graph: Graph, roles: tuple[str, ...]) -> Graph:
    lengths = sorted({n for x in graph.inputs for n in x.shape if not roles or x.role in roles})
    for _ in range(6 if lengths else 0):
        old = rng.choice(lengths)
        new = rng.choice([n for n in (*CHANNELS, *LENGTHS, old + 1) if old != n <= 2 * old + 1])
        new = 0 if roles and graph.np_shape and rng.random() < 0.3 else new
        other = graph.resized(old, new, roles)
        is_larger = _size(other) > 3 * _size(graph)
        if not is_larger and is_valid(other) and _has_valid_indices(other):
            return other
    return graph


def _size(graph: Graph) -> int:
    return sum(math.prod(x.shape) for x in graph.inputs)


def _has_valid_indices(graph: Graph) -> bool:
    """Indices are clipped, but none is valid for an empty axis."""
    return all(x.kind != "indices" for x in graph.inputs) or all(x.type.size for x in graph.inputs)


def _requests(rng: random.Random, graph: Graph) -> dict[str, str]:
    names = [x.name for x in graph.inputs if x.is_differentiable]
    options = rng.choice([("write", "add"), ("write", "add", "null"), ("write", "null")])
    return {name: rng.choice(options) for name in names} | {rng.choice(names): options[0]}


def _draw_model(
    rng: random.Random,
    graph: Graph,
    count: int,
    requests: dict[str, str],
    may_be_special: bool,
    changes: bool,
) -> Model:
    """Programs come in runs that share what a plan depends on: shapes, layouts and grad_req."""
    oracle = Oracle(graph, True)
    first = Program(graph, 0, requests if oracle.is_differentiable else {})
    first = first._replace(supply=rng.choice(("plain", *_SUPPLIES)))
    runs = [first]
    if changes:
        other = first._replace(graph=_resized(rng, graph, ("data",)))
        if first.requests and rng.random() < 0.4:
            other = other._replace(requests=_requests(rng, graph))
        runs += [other._replace(supply=rng.choice((*[first.supply] * 4, *_SUPPLIES))), first]
    kinds = ["normal"] * 5 + ["ties", "ties", "offset"] + ["special"] * 2 * may_be_special
    # Only these operators ask for the mode. Elsewhere the same plans serve both.
    is_modal = any(step.operator in ("BatchNorm", "Dropout", "RNN") for step in graph.steps)
    modes = [(False, False)] * 2 + [(True, True)] * 2 + [(True, False), (False, True)]
    modes = modes[: 4 if is_modal and rng.random() < 0.6 else None]
    lasting, model = graph.having("weight", "statistic"), []
    for number in range(count):
        training, backward = rng.choice(modes)
        edited = rng.choices(lasting, k=rng.choice((0, 1, 1, 2)) if lasting else 0)
        program = runs[number * len(runs) // count]._replace(
            seed=rng.randrange(10**7) * 100,
            kind=rng.choice(kinds),
            training=training,
            backward=backward and bool(first.requests),
            interrupted=rng.random() < 0.2 and not (training and oracle.updated),
            viewed=rng.random() < 0.3,
            edits=tuple(Edit(x.name, _how(rng, x), rng.randrange(10**6)) for x in edited),
        )
        model.append(program)
    return model


def _how(rng: random.Random, x: Input) -> str:
    # An exported weight is never trusted again, which would hide stale caches if it were common.
    ways = [
        how for how in (*_WHOLE_EDITS, *_PARTIAL_EDITS) if how != "export" or rng.random() < 0.2
    ]
    how = rng.choice(ways)
    is_update = how in ("sgd", "subtract") and (x.kind != "normal" or x.dtype not in FLOATS[:2])
    is_refused = (how == "export" and x.dtype not in FLOATS[:3]) or (how == "row" and not x.shape)
    return "assign" if is_update or is_refused else how
