"""If, Loop and Scan. An attribute gives a body's number, and the last inputs are what it captures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import int64
from remx.core.types import normalize_axis
from remx.formats.onnx.importing.converters import Known, Numbers, converts
from remx.formats.onnx.importing.traced import Traced
from remx.graph.emitter import as_list
from remx.ops.tensor.reshaping import with_axis, without_axis


@converts("If")
def _if(G: Any, condition: Known, *captured: Traced, then_branch: int, else_branch: int) -> Any:
    return G.call(then_branch if condition.item() else else_branch, captured)


def _stacked(
    G: Any, steps: Sequence[Sequence[Traced]], body: int, inputs: Sequence[Any], count: int
) -> list[Traced]:
    """The body's last `count` outputs, along a new first axis."""
    if steps:
        return [G.stack(*items) for items in zip(*steps)]
    types = G.bodies[body].output_types([x.type for x in inputs])
    return [
        G.array(np.empty([0, *[max(0, size) for size in shape or ()]], dtype))
        for shape, dtype in types[len(types) - count :]
    ]


@converts("Loop", alone=True)
def _loop(
    G: Any,
    most: Numbers = None,
    condition: Numbers = None,
    *others: Traced,
    body: int,
    num_states: int = 0,
) -> list[Traced]:
    states, captured, steps = others[:num_states], others[num_states:], []  # type: ignore[var-annotated]
    count = G.output_count - num_states
    goes_on = G.array(condition is None or bool(condition.item()))
    limit = math.inf if most is None else most.item()
    # As in ONNX Runtime, the body may end a loop that was given no condition.
    while len(steps) < limit and G.contents(goes_on).item():
        goes_on, *results = G.call(
            body, [G.array(len(steps), int64), goes_on.reshape(()), *states, *captured]
        )
        states = results[:num_states]
        steps.append(results[num_states:])
    return [*states, *_stacked(G, steps, body, [G.array(0, int64), goes_on, *others], count)]


@converts("Scan", alone=True)
def _scan(
    G: Any,
    *inputs: Traced,
    body: int,
    num_scan_inputs: int,
    num_states: int = 0,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
) -> list[Traced]:
    count, edge = G.output_count - num_states, num_states + num_scan_inputs
    states, captured, sequences, steps = inputs[:num_states], inputs[edge:], [], []
    for i, data in enumerate(inputs[num_states:edge]):
        axis = normalize_axis(scan_input_axes[i] if scan_input_axes else 0, data.ndim)
        data = data.transpose([axis, *without_axis(tuple(range(data.ndim)), axis)])  # type: ignore[assignment]
        is_reversed = scan_input_directions and scan_input_directions[i]
        sequences.append(G.reverse(data, axis=0) if is_reversed else data)
    if len(lengths := {x.shape[0] for x in sequences}) > 1:
        raise ValueError(f"its sequences have the lengths {sorted(lengths)}")
    # One split for all steps, since each slice's gradient would be as long as the sequence.
    parts = [
        as_list(G.SliceChannel(x, num_outputs=x.shape[0], axis=0, squeeze_axis=True))
        for x in sequences
        if x.shape[0]
    ]
    for items in zip(*parts):
        results = G.call(body, [*states, *items, *captured])
        states = results[:num_states]
        steps.append(results[num_states:])
    blanks = [Traced(G, x.shape[1:], x.dtype) for x in sequences]
    outputs = list(states)
    for i, data in enumerate(_stacked(G, steps, body, [*states, *blanks, *captured], count)):
        data = (
            G.reverse(data, axis=0)
            if scan_output_directions and scan_output_directions[i]
            else data
        )
        axis = normalize_axis(scan_output_axes[i] if scan_output_axes else 0, data.ndim)
        outputs.append(data.transpose(with_axis(tuple(range(1, data.ndim)), axis, 0)))  # type: ignore[arg-type]
    return outputs
