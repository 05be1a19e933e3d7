"""The walk of reverse-mode differentiation, which serves graphs and the tape alike.

It knows nothing of what a node, a value or a gradient is. Values only have to be hashable.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

N = TypeVar("N")
V = TypeVar("V")
G = TypeVar("G")


def walk_backward(
    nodes: Iterable[tuple[N, Sequence[V | None], Sequence[V]]],
    seeds: Iterable[tuple[V, G | None]],
    targets: Collection[V],
    pullback: Callable[[N, list[Any], list[bool]], Iterable[tuple[int, G | None]]],
    add: Callable[[G, G], G],
    totals: dict[V, G] | None = None,
) -> dict[V, G]:
    """The gradient of each target that one reaches from `seeds`, the results' own gradients.

    `nodes` come in the order in which they ran, each with its inputs and its outputs. Those that
    depend on a target go to `pullback(node, heads, wanted)`, last first. It gets the gradient of each
    output, or None, and which inputs want one, and gives gradients with their inputs' positions.
    Pass `totals` to watch the sums grow.
    """
    varying: set[Any] = set(targets)
    active = []
    for node, inputs, outputs in nodes:
        wanted = []
        for source in inputs:
            wanted.append(source in varying)
        if True in wanted:
            varying.update(outputs)
            active.append((node, inputs, outputs, wanted))
    seeds = [(value, gradient) for value, gradient in seeds if value in varying]
    return pass_back(reversed(active), seeds, targets, pullback, add, totals)


def pass_back(
    active: Iterable[tuple[N, Sequence[V | None], Sequence[V], Sequence[Any]]],
    seeds: Iterable[tuple[V, G | None]],
    targets: Collection[V],
    pullback: Callable[[N, list[Any], Any], Iterable[tuple[int, G | None]]],
    add: Callable[[G, G], G],
    totals: dict[V, G] | None = None,
) -> dict[V, G]:
    """The walk's second half. The nodes come last first, and say which inputs want a gradient."""
    sums: dict[Any, G] = {} if totals is None else totals
    for value, gradient in seeds:
        if gradient is not None:
            sums[value] = add(sums[value], gradient) if value in sums else gradient
    for node, inputs, outputs, wanted in active:
        heads = []
        for value in outputs:
            heads.append(sums.get(value) if value in targets else sums.pop(value, None))
        for position, gradient in pullback(node, heads, wanted):
            if gradient is not None and wanted[position]:
                source = inputs[position]
                sums[source] = add(sums[source], gradient) if source in sums else gradient
    return sums
