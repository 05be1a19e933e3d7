"""Imports the subgraphs of If, Loop and Scan. `from_onnx/control_flow.py` runs them."""

from collections.abc import Sequence
from typing import Any

from remx.core.dtypes import bool_, int64
from remx.core.types import UNKNOWN
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.importing.converters import Step, converters
from remx.formats.onnx.importing.programs import Application
from remx.formats.onnx.importing.traced import Traced

KINDS = ("If", "Loop", "Scan")
_BODIES = ("then_branch", "else_branch", "body")


def imported(importer: Any, step: Step, inputs: list[Any], scope: Any, lost: Any) -> Any:
    """The node's results, or None if it reads what is `lost`."""
    if step.kind == "Scan" and step.opset < 9:
        raise Inexpressible("remx reads Scan from opset 9 on")
    converters()[step.kind].bound(step, None, *inputs)
    graphs = {name: step.attributes[name] for name in _BODIES if name in step.attributes}
    if any(x is lost for x in inputs):
        for graph in graphs.values():  # for what else is refused
            importer.results(graph, scope, [lost] * len(graph.input))
        return None
    if step.kind == "If" and inputs[0].is_constant:
        branch = graphs["then_branch" if inputs[0].value.item() else "else_branch"]
        return importer.results(branch, scope)
    G = importer.G
    name, count = G.scope, _state_count(step, inputs)
    states = inputs[2:] if step.kind == "Loop" else inputs[:count]
    ranks = list(map(_rank, states))
    while True:  # until the states' ranks are those that a step keeps
        start = len(G.nodes)
        formal = [G.variable("", *type_) for type_ in _body_inputs(step, inputs, ranks)]
        outputs = [importer.results(graph, scope, formal) for graph in graphs.values()]
        if any(x is lost for own in outputs for x in own):
            return None
        results = [own[step.kind == "Loop" :] for own in outputs]
        kept = [rank if rank == _rank(x) else None for rank, x in zip(ranks, results[0])]
        if kept == ranks:
            break
        ranks = kept
    G.scope = name
    heads = [
        [G.reference(G.copied(x, None) if x.shape == () else x) for x in own] for own in outputs
    ]
    bodies, captured = G.graphs(heads, start, len(formal))
    if step.kind == "If":
        ranks = [_rank(a) if _rank(a) == _rank(b) else None for a, b in zip(*results, strict=True)]
    else:
        ranks += [None if x.shape is None else x.ndim + 1 for x in results[0][count:]]
    types = [(_shape(rank), x.dtype) for rank, x in zip(ranks, results[0])]
    attributes = {**step.attributes, **{key: number for number, key in enumerate(graphs)}}
    attributes |= {"num_states": count} if formal else {}
    step = step._replace(attributes=attributes, output_count=len(types))
    inputs = inputs + [None] * (2 - len(inputs)) * (step.kind == "Loop")
    return G.deferred(Application(step, [*inputs, *captured]), types, bodies)


def _rank(x: Traced) -> int | None:
    return None if x.shape is None else x.ndim


def _shape(rank: int | None) -> Any:
    return None if rank is None else (UNKNOWN,) * rank


def _state_count(step: Step, inputs: Sequence[Any]) -> int:
    if step.kind == "Scan":
        return len(inputs) - step.attributes["num_scan_inputs"]
    return len(inputs[2:])


def _body_inputs(step: Step, inputs: Sequence[Any], ranks: Sequence[int | None]) -> list[Any]:
    """Their shapes and dtypes."""
    if step.kind == "Loop":
        states = [(_shape(rank), x.dtype) for rank, x in zip(ranks, inputs[2:])]
        return [((), int64), ((), bool_), *states]
    if step.kind == "If":
        return []
    items = [None if x.shape is None else x.ndim - 1 for x in inputs[len(ranks) :]]
    return [(_shape(rank), x.dtype) for rank, x in zip([*ranks, *items], inputs)]
