"""Ways to run cells along a Series. Each gives the outputs and the last states."""

from collections.abc import Iterable, Sequence
from typing import Any

from mxnet._recurrent.series import Series

Unrolled = tuple[Series, list[Any]]


def stepwise(cell: Any, inputs: Series, states: Any, lengths: Any = None) -> Unrolled:
    """Call the cell at each step."""
    outputs, history = [], [states]
    for x in inputs.steps():
        output, states = cell(x, states)
        outputs.append(output)
        if lengths is not None:
            history.append(states)
    if lengths is not None:
        # The history starts with the first states, which are an empty sequence's last.
        F, ends = inputs.F, lengths + 1
        states = [F.SequenceLast(F.stack(*track, axis=0), ends, True) for track in zip(*history)]
    return inputs.like(outputs).masked(lengths), states


def delegated(
    cell: Any, inputs: Series, states: Any, merge: bool | None, lengths: Any = None
) -> Unrolled:
    """Leave it to the cell's own `unroll`."""
    padding = {} if lengths is None else {"valid_length": lengths}
    outputs, states = cell.unroll(
        inputs.length,
        inputs=inputs.data,
        begin_state=states,
        layout=inputs.layout,
        merge_outputs=merge,
        **padding,
    )
    return inputs.like(outputs), list(states)


def stacked(
    cells: Iterable[Any],
    inputs: Series,
    shares: Sequence[Any],
    merge: bool | None,
    lengths: Any = None,
) -> Unrolled:
    """Give each cell the whole output of the one before."""
    last: list[Any] = []
    forms = [None] * (len(shares) - 1) + [merge]
    for cell, share, form in zip(cells, shares, forms):
        inputs, states = delegated(cell, inputs, share, form, lengths)
        last += states
    return inputs, last


def residual(
    cell: Any, inputs: Series, states: Any, merge: bool | None, lengths: Any = None
) -> Unrolled:
    """Add the inputs to the cell's outputs."""
    outputs, states = delegated(cell, inputs, states, merge, lengths)
    total = outputs.joined(inputs.masked(lengths), lambda y, x, _: plus_input(inputs.F, y, x))
    return total, states


def plus_input(F: Any, output: Any, x: Any) -> Any:
    name = getattr(output, "name", None)
    return F.elemwise_add(output, x, name=name and f"{name}_plus_residual")


def both_ways(
    cells: Iterable[Any],
    inputs: Series,
    shares: Sequence[Any],
    merge: bool | None,
    label: str,
    lengths: Any = None,
) -> Unrolled:
    """Run one cell forwards and one backwards, and concatenate their outputs at each step."""
    forwards, backwards = cells
    ahead, ahead_states = delegated(forwards, inputs, shares[0], merge, lengths)
    behind, behind_states = delegated(
        backwards, inputs.reversed(lengths), shares[1], ahead.is_merged, lengths
    )

    def side_by_side(left: Any, right: Any, t: int | None) -> Any:
        dim, name = (2, "out") if t is None else (1, f"t{t}")
        return inputs.F.concat(left, right, dim=dim, name=label + name)

    return ahead.joined(behind.reversed(lengths), side_by_side), ahead_states + behind_states
