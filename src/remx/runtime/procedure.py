"""Operators that are programs themselves: users' callbacks, loops and branches."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from remx.graph.differentiate import Gradients
from remx.graph.op import Op
from remx.runtime.array import Array
from remx.runtime.autograd.tape import TapeNode, live_entry

T = TypeVar("T")


class Procedure(Op):
    """It runs between a compiled function's Plans, and is never merged, folded or moved.

    It has no kernel and no gradient of its own: what it does goes on the tape.
    """

    internal = True
    dynamic = True
    # Only its first input, a condition, keeps it out of a Plan.
    is_branch = False

    def run(self, inputs: Sequence[Array], recording: bool, node: str) -> Sequence[Array]:
        """New arrays for the outputs of the node of this name. It may write to auxiliary inputs."""
        raise NotImplementedError

    def branch(self, condition: bool) -> Op:
        """For one that `is_branch`: the operator on the same inputs that it is under a condition."""
        raise NotImplementedError


class _Tie(TapeNode):
    """Passes gradients to the first parents. The others did not run, and so get zeros."""

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        passed = [head if flag else None for head, flag in zip(heads, wanted)]
        return passed + [None] * (len(wanted) - len(heads))


def tied_to(results: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
    """Without this, the gradient of an input that was not used this time would keep its old value."""
    parents = [live_entry(array) for array in (*results, *inputs)]
    if not any(parents):
        return list(results)
    node = _Tie(parents, len(results))
    return [Array(result.tensor, (node, i)) for i, result in enumerate(results)]


class Memory:
    """What procedures keep from one pass of an executor to the next."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Any, Any]] = {}
        self._calls: Counter[Hashable] = Counter()

    def during(self, run: Callable[[], T]) -> T:
        """Runs one pass."""
        self._calls.clear()
        return with_memory(self, run)

    def _recall(self, node: Hashable, purpose: Any, make: Callable[[], T]) -> T:
        # A node in a loop runs many times in a pass, and each time has its own backward call.
        key = node, self._calls[node]
        self._calls[node] += 1
        if key not in self._kept or self._kept[key][0] != purpose:
            self._kept[key] = purpose, make()
        return self._kept[key][1]


_memory: ContextVar[Memory | None] = ContextVar("memory", default=None)


def with_memory(memory: Memory | None, run: Callable[[], T]) -> T:
    token = _memory.set(memory)
    try:
        return run()
    finally:
        _memory.reset(token)


def recall(node: Hashable, purpose: Any, make: Callable[[], T]) -> T:
    """What the running executor made for this node and purpose. Outside one, it is made anew."""
    memory = _memory.get()
    return make() if memory is None else memory._recall(node, purpose, make)
