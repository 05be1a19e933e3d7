"""A backward pass over small operators, as one piece of work on bare NumPy arrays.

Making a tensor and pushing work for every step of every gradient would take several times as long
as the arithmetic.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from remx.core.quiet import quietly
from remx.core.tensor import Storage, Tensor
from remx.graph.differentiate import Gradients
from remx.graph.emitter import Operand
from remx.graph.evaluate import owned
from remx.runtime.array import dense
from remx.runtime.eager import EagerEmitter, Temporary
from remx.runtime.engine import engine
from remx.runtime.tape import Entry, Leaf


def light_backward(
    F: EagerEmitter,
    nodes: Sequence[Any],
    starts: Mapping[Entry, Operand],
    targets: Sequence[Entry],
    retain_graph: bool,
) -> Gradients:
    """`nodes` are leaves and light OpNodes, in order. Each has one output, so it names its entry."""
    heads = {node: dense(start.payload.tensor) for (node, _), start in starts.items()}
    types = {node: tensor.type for node, tensor in heads.items()}
    asked = {node for node, _ in targets}
    useful, wishes = set(asked), []
    for node in nodes:
        wanted = [parent is not None and parent[0] in useful for parent in node.parents]
        if True in wanted:
            useful.add(node)
            wishes.append((node, wanted))
    steps, reads = [], list(heads.values())
    for node, wanted in reversed(wishes):
        if node in types:  # a gradient reaches it
            run, operands, positions = node.call.light_pullback(node.op, wanted)
            values, parents, receivers = (*node.inputs, *node.outputs), node.parents, []
            for position in positions:
                receivers.append(parents[position][0])
                types[receivers[-1]] = values[position].type
            # The incoming gradient, if it is used, is the last operand.
            takes_head = len(values) in operands
            tensors = [values[i] for i in operands[: len(operands) - takes_head]]
            reads += tensors
            steps.append((node, run, tensors, takes_head, receivers))
    results = {node: Tensor(Storage(None), types[node]) for node in asked if node in types}

    def work() -> None:
        totals = {node: tensor.read() for node, tensor in heads.items()}
        for node, run, tensors, takes_head, receivers in steps:
            head = totals[node] if node in asked else totals.pop(node)
            arrays = list(map(Tensor.read, tensors))
            if takes_head:
                arrays.append(head)
            for receiver, gradient in zip(receivers, run(arrays)):
                if receiver in totals:
                    gradient = np.asarray(totals[receiver] + gradient)
                totals[receiver] = gradient
        for node, tensor in results.items():
            # A gradient may be a view of anything that it passed through.
            tensor.storage.buffer = owned(totals[node], tensor.type, [totals[node]])

    engine.push(lambda: quietly(work), reads, list(results.values()))
    if not retain_graph:
        for node in nodes:
            if type(node) is not Leaf:
                node.release()
    found = {node: Operand(F, Temporary(tensor), tensor.type) for node, tensor in results.items()}
    return [found.get(node) for node, _ in targets]
