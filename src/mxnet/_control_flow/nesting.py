"""Bodies take and give arrays or symbols in nested lists."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet._operators.calls import ArgumentError

# None for one leaf, a number for a symbol with that many outputs, or a list of structures.
Structure = Any


def flatten(nested: Any, kind: type, what: str) -> tuple[list[Any], Structure]:
    if isinstance(nested, kind):
        outputs = list(nested) if hasattr(nested, "list_outputs") else [nested]  # type: ignore[call-overload]
        return (outputs, len(outputs)) if len(outputs) > 1 else ([nested], None)
    if not isinstance(nested, list | tuple):
        raise ArgumentError(f"{what} must be {kind.__name__}s in nested lists, not {nested!r}")
    parts = [flatten(part, kind, what) for part in nested]
    return [leaf for leaves, _ in parts for leaf in leaves], [structure for _, structure in parts]


def regroup(leaves: Sequence[Any], structure: Structure) -> Any:
    return _take(iter(leaves), structure)


def _take(leaves: Iterator[Any], structure: Structure) -> Any:
    if structure is None:
        return next(leaves)
    parts = [None] * structure if isinstance(structure, int) else structure
    return [_take(leaves, part) for part in parts]


def step_results(returned: Any, kind: type, count: int) -> tuple[list[Any], Structure, list[Any]]:
    """A loop body's outputs with their structure, and its `count` new states."""
    if not isinstance(returned, list | tuple) or len(returned) != 2:
        raise ArgumentError("a loop's body must return its outputs and its new states")
    outputs, structure = flatten([] if returned[0] is None else returned[0], kind, "the outputs")
    states, _ = flatten([] if returned[1] is None else returned[1], kind, "the states")
    if len(states) != count:
        raise ValueError(f"the loop has {count} states, but its body returned {len(states)}")
    return outputs, structure, states


def iteration_limit(max_iterations: Any) -> int:
    if max_iterations is None:
        raise ValueError("while_loop needs max_iterations")
    return int(max_iterations)
