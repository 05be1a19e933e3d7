"""Runs a Plan that was made for a few samples over a whole batch."""

from collections.abc import Sequence

import numpy as np

from remx.backends.threads import threads_in_use
from remx.compiler.plan.binding import Binding
from remx.compiler.plan.plan import Call, DerivedData, Plan
from remx.core.observers import observers


def run_in_parts(
    plan: Plan,
    whole: Call,
    derived: DerivedData,
    binding: Binding,
    size: int,
    positions: Sequence[int],
) -> None:
    """The inputs at `positions` hold samples. While there are enough parts, each thread takes one."""
    inputs, outputs = whole

    def part(start: int) -> Call:
        own: list[np.ndarray] = list(inputs)
        for position in positions:
            own[position] = inputs[position][start : start + size]
        return own, [output[start : start + size] for output in outputs]

    starts, threads = range(0, len(outputs[0]), size), 1 if observers else threads_in_use()
    for first in range(0, len(starts), threads):
        calls = list(map(part, starts[first : first + threads]))
        if len(calls) == threads > 1:
            plan.run_together(calls, derived, binding)
        else:
            for arrays, results in calls:
                plan.run(arrays, derived, binding, outputs=results)
