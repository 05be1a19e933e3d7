"""Cuts off the written values of which no element is read, such as those that were overwritten.

Zeros would not do for their gradient, since an infinite derivative makes NaN of them. So beside each
gradient of a buffer goes a flat mask of the elements that were read. Other tapes pay nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from remx.core.tensor import Tensor
from remx.ops.primitives.basic import View
from remx.ops.tensor.subscript import Subscript, numpy_key
from remx.runtime.autograd.aliasing import Splice
from remx.runtime.autograd.tape import Entry, OpNode, TapeNode

Pullback = Callable[[Any, list[Any], list[bool]], Iterable[tuple[int, Any]]]
# From the mask of a node's result, which it may change, to those of its first inputs.
_Route = Callable[[np.ndarray], Sequence[np.ndarray]]


def cutting_off_unread(
    pullback: Pullback, nodes: Sequence[TapeNode], seeds: Iterable[tuple[Entry, Any]]
) -> Pullback:
    """For one walk over the nodes, or over their snapshots."""
    if Splice not in map(type, nodes):
        return pullback
    routes = _routes(nodes)
    # By the nodes' numbers. None stands for all elements.
    masks: dict[int, np.ndarray | None] = {node.number: None for (node, _), _ in seeds}

    def cutting(node: Any, arrived: list[Any], wanted: list[bool]) -> Iterator[tuple[int, Any]]:
        parents, read = node.parents, {}
        if node.number in routes and node.number in masks:
            mask = masks.pop(node.number)
            if mask is None:
                mask = np.ones(node.call.output_types[0].size, bool)
            read = dict(enumerate(routes[node.number](mask)))
            wanted = [x and (i not in read or _has_any(read[i])) for i, x in enumerate(wanted)]
        for position, gradient in pullback(node, arrived, wanted):
            if gradient is not None and wanted[position]:
                if (source := parents[position][0].number) in routes:
                    mask = read.get(position)
                    masks[source] = _union(masks[source], mask) if source in masks else mask
                yield position, gradient

    return cutting


def _has_any(mask: np.ndarray) -> bool:
    return mask.size > 0 and bool(mask[mask.argmax()])  # several times quicker than `any`


def _union(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return None if first is None or second is None else first | second


def _routes(nodes: Sequence[TapeNode]) -> dict[int, _Route]:
    """For the writes, and for the steps that only pass on elements of what those have made."""
    routes: dict[int, _Route] = {}
    for node in nodes:
        if type(node) is Splice:
            routes[node.number] = node.sources_of
        elif type(node) is OpNode and (source := node.parents[0]) and source[0].number in routes:
            if isinstance(node.op, Subscript):
                shape, indices = node.call.input_types[0].shape, node.values[1:-1]
                routes[node.number] = partial(_selected_from, node.op, shape, indices)
            elif type(node.op).gradient is View.gradient:
                routes[node.number] = lambda mask: [mask]
    return routes


def _selected_from(op: Subscript, shape: Any, indices: Any, mask: np.ndarray) -> list[np.ndarray]:
    whole = np.zeros(shape, bool)
    # An element that an index array repeats may be read in any of its places.
    key = numpy_key(op.pattern, map(Tensor.read, indices))
    whole[key] = True if indices else mask.reshape(op.selected)
    return [whole.ravel()]
