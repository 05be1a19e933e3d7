"""Creating the states of cells, and sharing a flat list of them out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from mxnet.symbol import Symbol
from mxnet.util import _as_chosen

StateInfo = list[dict[str, Any]]


def new_state(
    func: Callable[..., Any], name: str, info: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> Any:
    """Call `func` for one entry of a `state_info`, which `options` override."""
    settings = {**(info or {}), **options}
    layout = settings.pop("__layout__", None)  # a note on symbols, which array functions refuse
    state = func(name=name, **settings)
    if layout and isinstance(state, Symbol):
        state._set_attr(__layout__=layout)
    return _as_chosen(state)


def counted(states: Any, count: int) -> list[Any]:
    """`states` as a list, if there are as many as expected."""
    if not isinstance(states, (list, tuple, Symbol)):
        raise TypeError(f"states must be a list, as from begin_state, not {type(states).__name__}")
    if isinstance(states, Symbol):
        states = [states._like([head]) for head in states._heads]
    if len(states) != count:
        raise ValueError(f"the cell has {count} states, but was given {len(states)}")
    return list(states)


def shared_out(states: Any, counts: Iterable[int]) -> list[list[Any]]:
    """Consecutive runs of `states`, of these lengths."""
    edges = [0, *accumulate(counts)]
    flat = counted(states, edges[-1])
    return [flat[start:end] for start, end in pairwise(edges)]


def step_through(cells: Iterable[Any], x: Any, shares: Sequence[Any]) -> tuple[Any, list[Any]]:
    """One step of a stack of cells, each with its own share of the states."""
    following: list[Any] = []
    for cell, share in zip(cells, shares):
        x, states = cell(x, share)
        following += states
    return x, following
