"""Draws programs. A program edits a live model's weights and then calls it, perhaps with gradients.

Many share a graph, since compiling its kernels costs as much as a hundred calls. Those of one model
run in turn on the same objects, so each meets whatever the earlier ones have left in the caches.
"""

import random
from typing import NamedTuple

from fuzzing.axes import Axis, draw_axes, fits, misfit, walk
from fuzzing.constructs import CONSTRUCTS
from fuzzing.graphs import FLOATS, Graph, Input
from fuzzing.oracle import is_valid, oracle_of
from fuzzing.sketch import CHANNELS, LENGTHS
from remx.core.types import DENSE

_OTHER_DTYPES = (*FLOATS[1:], "bfloat16", "float16")
_WHOLE_DTYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool")
_SUPPLIES = ("plain", "view", "channels-last")
UPDATES = ("sgd", "optimizer", "subtract")
_WRITES = ("assign", "copyto", "out", "export", "view", "row")
_TAME = ("normal", "ties")
_HARD = ("large mean", "constant", "no data", "huge", "uneven", "zero region", "sparse")
_KINDS = (*["normal"] * 4, "ties", "ties", "offset", *_HARD, "not finite", "not finite")
_HEADS = (*["normal"] * 6, "sparse", "sparse", "constant", "no data", "zero region", "not finite")
_WEIGHTS = ("sparse", "zero region", "uneven", "constant", "not finite")
# The operators that may pass over some of their input.
_GATES = (
    *("relu", "clip", "hard_sigmoid", "Activation", "LeakyReLU", "Dropout", "Pooling", "softmax"),
    *("max", "min", "broadcast_maximum", "broadcast_minimum", "_maximum_scalar", "where"),
    *(
        "take",
        "pick",
        "SequenceMask",
        "SequenceLast",
        "norm",
        "_contrib_BilinearResize2D",
        "assign",
    ),
)
# Graphs with larger inputs than this get few programs, on data whose sums do not cancel.
_LONG = 70_000


class Edit(NamedTuple):
    name: str
    how: str
    seed: int
    # Of the values that it writes, if not the array's own.
    kind: str | None = None


class Call(NamedTuple):
    """Another forward pass on the same weights, with data of its own."""

    training: bool
    offset: int
    # With the shapes of that data, if they are not the program's.
    graph: Graph | None = None


# Besides those: "backward", a pass whose gradients are dropped, and "overwrite", of the outputs.
Event = Edit | Call | str


class Program(NamedTuple):
    # The model's graph, with the shapes of this call's data.
    graph: Graph
    seed: int
    # The grad_req of each differentiable input.
    requests: dict[str, str]
    # How data comes: "plain", as a "view" of a larger array, or "channels-last".
    supply: str = "plain"
    # The kinds of values in the data and in the head gradients.
    kind: str = "normal"
    heads: str = "normal"
    training: bool = False
    backward: bool = False
    # Only the first output has a head gradient, as when a loss leaves the others out.
    partial: bool = False
    # Results are read through views.
    viewed: bool = False
    # Before the call.
    edits: tuple[Edit, ...] = ()
    # After the call, and before its backward pass or the use of its results.
    between: tuple[Event, ...] = ()
    # Its gradients are also held to what moving the inputs shows; see probing.py.
    is_probe: bool = False
    # When it runs, one of these moves to an edge of the previous program's guards; see edges.py.
    seeks_edge: tuple[Axis, ...] = ()
    # Afterwards the model is given data of this graph's shapes, which it must refuse.
    misfit: Graph | None = None

    def of_call(self, call: Call) -> "Program":
        return self._replace(graph=call.graph or self.graph)

    def repairs(self) -> list[Edit]:
        """Edits for afterwards, so that NaN or an outlier does not stay in the model."""
        spoilt = [edit.name for edit in self.edits if edit.kind == "not finite"]
        if spoilt or self.kind not in _TAME:
            spoilt += [x.name for x in self.graph.having("statistic")]
        return [Edit(name, "assign", self.seed + 50 + i) for i, name in enumerate(spoilt)]


Model = list[Program]


def draw_models(rng: random.Random, graph: Graph, count: int) -> list[Model]:
    """`count` programs: on the graph as it is, and with other sizes or in another dtype."""
    axes = draw_axes(rng, graph)
    if (rng.random() < 0.15 or not axes) and not graph.is_sparse:
        graph = graph.without_weights()
        axes = draw_axes(rng, graph)
    requests = _requests(rng, graph)
    if max(x.type.size for x in graph.inputs) > _LONG:
        model = _draw_model(rng, graph, min(count, 3), requests, changes=False)
        model = _at_many_sizes(rng, model, axes, share=1)
        plain = {
            "heads": "constant",
            "backward": bool(model[0].requests),
            "training": True,
            "between": (),
            "seeks_edge": (),
        }
        kinds = ("constant", "offset", "large mean")
        return [[program._replace(kind=kind, **plain) for program, kind in zip(model, kinds)]]
    other = _resized(rng, graph) if rng.random() < 0.5 else _retyped(rng, graph)
    probes = _probes(rng, graph) if count >= 10 else []
    own = count - count // 4 - sum(map(len, probes))
    model = _draw_model(rng, graph, own, requests, changes=rng.random() < 0.25)
    models = [_at_many_sizes(rng, model, axes, share=0.35), *probes]
    return models + [_draw_model(rng, other, count // 4, requests, False)] * (count >= 4)


def _at_many_sizes(rng: random.Random, model: Model, axes: list[Axis], share: float) -> Model:
    """That share of the programs change the sizes, but for the first few, whose plans hold numbers."""
    graph = original = model[0].graph
    sizes, seen, resized = walk(rng, original, axes), [original], model[: len(model) // 8 + 1]
    for program in model[len(resized) :]:
        previous, chance = resized[-1], rng.random() / share
        if chance < 0.4 and graph != original:
            # In the same mode, since each has its own guards.
            mode = {name: getattr(previous, name) for name in ("training", "backward")}
            between = program.between if program.backward == previous.backward else ()
            program = program._replace(seeks_edge=tuple(axes), between=between, **mode)
        elif chance < 1:
            seen.append(graph := next(sizes))
        between = tuple(
            event._replace(graph=rng.choice(seen))
            if isinstance(event, Call) and rng.random() < 0.8
            else event
            for event in program.between
        )
        refused = misfit(rng, graph, axes) if rng.random() < 0.25 else None
        resized.append(program._replace(graph=graph, between=between, misfit=refused))
    return resized


def _probes(rng: random.Random, graph: Graph) -> list[Model]:
    """At most one step by itself, under infinite heads and on zeros."""
    types = oracle_of(graph, True).types
    inputs = {name: Input(name, x.shape, "data", scale=3.0) for name, x in types.items()}
    inputs |= {x.name: x for x in graph.inputs if x.kind == "indices"}
    steps = [step for step in graph.steps if step.operator in _GATES]
    if not steps:
        return []
    step = rng.choice(steps)
    # Lengths come from a step of their own.
    kept = [
        s
        for s in graph.steps
        if s.results[0] in step.operands[1:] and inputs[s.operands[0]].kind == "indices"
    ]
    probe = Graph(tuple(inputs.values()), (*kept, step), step.results, graph.np_shape).pruned()
    given = [x for x in probe.inputs if all(x.name not in s.results for s in probe.steps)]
    probe = probe._replace(inputs=tuple(given))
    requests = {x.name: "write" for x in given if x.is_differentiable}
    if not is_valid(probe) or not oracle_of(probe, True).is_differentiable:
        return []
    seed = rng.randrange(10**7) * 100
    program = Program(probe, seed, requests, training=True, backward=True, is_probe=True)
    return [[program._replace(heads="infinite"), program._replace(kind="zero region")]]


def _retyped(rng: random.Random, graph: Graph) -> Graph:
    # Control flow counts in float32, and `mx.np` promotes integers.
    is_classic = not graph.has(*CONSTRUCTS) and not any(step.numpy for step in graph.steps)
    dtypes = [rng.choice(_WHOLE_DTYPES)] * (is_classic and rng.random() < 0.5)
    dtypes = ["float64"] if graph.is_sparse else [*dtypes, rng.choice(_OTHER_DTYPES)]
    return next(filter(is_valid, map(graph.retyped, dtypes)), graph)


def _resized(rng: random.Random, graph: Graph) -> Graph:
    lengths = sorted({n for x in graph.inputs for n in x.shape})
    for _ in range(6 if lengths else 0):
        old = rng.choice(lengths)
        new = rng.choice([n for n in (*CHANNELS, *LENGTHS, old + 1) if old != n <= 2 * old + 1])
        if fits(other := graph.resized(old, new), graph):
            return other
    return graph


def _requests(rng: random.Random, graph: Graph) -> dict[str, str]:
    names = [x.name for x in graph.inputs if x.is_differentiable]
    options = rng.choice([("write", "add"), ("write", "add", "null"), ("write", "null")])
    requests = {name: rng.choice(options) for name in names}
    sparse = [x.name for x in graph.having("weight") if x.stype != DENSE]
    return requests | dict.fromkeys(rng.sample(names, len(names))[:1] + sparse, "write")


def _draw_model(
    rng: random.Random, graph: Graph, count: int, requests: dict[str, str], changes: bool
) -> Model:
    """Programs come in runs that share what a plan depends on: layouts and grad_req."""
    # In another dtype, some of those that were asked for may be integers.
    has_gradients = all(x.is_differentiable for x in graph.inputs if x.name in requests)
    has_gradients = has_gradients and oracle_of(graph, True).is_differentiable
    first = Program(graph, 0, requests if has_gradients else {})
    first = first._replace(supply=rng.choice(("plain", *_SUPPLIES)))
    runs = [first]
    if changes:
        if first.requests and rng.random() < 0.7:
            other = first._replace(requests=_requests(rng, graph))
        else:
            other = first._replace(supply=rng.choice(_SUPPLIES))
        runs += [other, first]
    # What a sparse array does not store is no term, but to the dense oracle it is a factor of 0.
    kinds, heads, weights = (
        [x for x in xs if x != "not finite" or not graph.is_sparse]
        for xs in (_KINDS, _HEADS, _WEIGHTS)
    )
    modes = [(False, False)] * 2 + [(True, True)] * 3 + [(True, False), (False, True)]
    modes = modes[: 5 if graph.is_modal and rng.random() < 0.5 else None]
    partial_share = rng.choice((0, 0, 0.4))
    lasting, model = graph.having("weight", "statistic"), []
    for number in range(count):
        training, backward = rng.choice(modes)
        edited = rng.choices(lasting, k=rng.choice((0, 1, 1, 2)) if lasting else 0)
        program = runs[number * len(runs) // count]._replace(
            seed=rng.randrange(10**7) * 100,
            kind=rng.choice(kinds),
            heads=rng.choice(heads),
            training=training,
            backward=backward and bool(first.requests),
            partial=len(graph.outputs) > 1 and rng.random() < partial_share,
            viewed=rng.random() < 0.3,
            edits=tuple(_hardened(rng, _edit(rng, x), x, weights) for x in edited),
        )
        events = range(rng.choice((0, 0, 1, 1, 2, 3) if program.backward else (0, 0, 0, 1)))
        model.append(
            program._replace(between=tuple(_event(rng, program, modes, i) for i in events))
        )
    return model


def _event(rng: random.Random, program: Program, modes: list[tuple[bool, bool]], i: int) -> Event:
    chance = rng.random()
    if chance < 0.35:
        trainings = [training for training, backward in modes if backward == program.backward]
        return Call(rng.choice(trainings), 60 + 10 * i)
    if chance < 0.52 and program.backward:
        return rng.choice(("backward", "backward", "overwrite"))
    return _edit(rng, rng.choice(program.graph.inputs))


def _hardened(rng: random.Random, edit: Edit, x: Input, kinds: list[str]) -> Edit:
    is_free = x.role == "weight" and x.kind == "normal" and edit.how not in UPDATES
    return edit._replace(kind=rng.choice(kinds)) if is_free and rng.random() < 0.25 else edit


def _edit(rng: random.Random, x: Input) -> Edit:
    ways = [*_WRITES, *["library", "held view"] * (x.role != "data")]
    ways += UPDATES * (x.role == "weight" and x.dtype in FLOATS[:2])
    how = rng.choice(ways)
    # An exported weight is never trusted again, which would hide stale caches if it were common.
    is_refused = how == "export" and (x.dtype not in FLOATS[:3] or rng.random() < 0.8)
    if is_refused or (how == "row" and not x.shape) or x.is_sparse_data:
        how = "copyto"
    return Edit(x.name, how, rng.randrange(10**6))
