"""What recording leaves behind: nodes that know how to pass a gradient back."""

import itertools
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal

from remx.core.observers import observed, observers
from remx.core.tensor import Storage, Tensor
from remx.graph.differentiate import Gradients, has_sparse, input_gradients
from remx.graph.op import Op
from remx.runtime.array import AnyTensor, Array
from remx.runtime.copy_on_write import Hold, as_held, hold_on
from remx.runtime.eager.calls import Call, NotKept
from remx.runtime.eager.pullbacks import NumpyPullback
from remx.runtime.eager.uniform import Uniform
from remx.runtime.events import EagerCall

Entry = tuple["TapeNode", int]
GradRequest = Literal["write", "add", "null"]

next_number = itertools.count().__next__
# Those with a `write_log`. There are seldom any, and then no array needs to look.
logged_storages: "set[weakref.ref[Storage]]" = set()


class TapeNode:
    """A recorded call. It refers to no array that it produced, so the tape has no cycles."""

    # Runs in a backward pass even if no gradient arrives.
    needs_no_head = False
    # Only a leaf can ask for no gradient.
    request: GradRequest = "write"
    # It is small enough for its gradient to be found on bare NumPy arrays.
    has_numpy_pullback = False
    # Its result shares the memory of its input.
    is_view = False
    # A backward pass has let go of what it kept.
    released = False
    # The backward pass that has reached it will release it.
    is_last_pass = False
    # For one backward pass. A node may call it with a parent's position and gradient, as an array.
    on_gradient: Callable[[int, Any], None] | None = None
    # The tensors that it keeps, inputs first, and a hold on each.
    values: Sequence[Any] = ()
    holds: Sequence[Hold | None] = ()

    def __init__(self, parents: Sequence[Entry | None], output_count: int) -> None:
        self.parents = parents
        self.output_count = output_count
        self.number = next_number()

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        """A gradient or None for each parent. `F` is an EagerEmitter."""
        raise NotImplementedError

    def release(self) -> None:
        self.parents = self.values = self.holds = ()
        self.released = True


class Leaf(TapeNode):
    """An array whose gradient the user asked for."""

    has_numpy_pullback = True

    def __init__(self, gradient: Array | None, request: GradRequest) -> None:
        super().__init__((), 1)
        self.gradient = gradient
        self.request = request
        # Set by a backward pass; a Trainer clears it to notice stale gradients.
        self.fresh = False

    def release(self) -> None:
        """It outlives backward passes."""


class ConstantGradient(TapeNode):
    """The origin of a gradient that does not vary with its parents: the next order is zero."""

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        return [None] * len(wanted)


class OpNode(TapeNode):
    # There is one for every small operator, and Python is slow to look past a class's default.
    __slots__ = (
        "call", "has_numpy_pullback", "holds", "needs_no_head", "number", "op", "output_count",
        "parents", "pullback", "released", "values",
    )  # fmt: skip

    def __init__(
        self,
        op: Op,
        call: Call,
        parents: Sequence[Entry | None],
        values: Sequence[AnyTensor | NotKept],
        kept: Sequence[int],
        pullback: NumpyPullback | None = None,
    ) -> None:
        """`values` are the inputs and the outputs. The gradient reads those at the `kept` positions.

        `pullback`, if it is at hand, gives a gradient to every parent.
        """
        self.pullback = pullback
        self.op = op
        self.call = call
        self.parents = parents
        self.values = values
        holds: Any = call.no_holds
        if kept:
            holds = [*holds]
            for position in kept:
                holds[position] = hold_on(values[position])
        self.holds = holds
        self.released = False
        self.output_count = call.output_count
        self.number = next_number()
        self.needs_no_head = call.needs_no_head
        self.has_numpy_pullback = call.has_numpy_pullback

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        values, count = as_held(self.values, self.holds), len(self.parents)
        whole = None
        if self.call.compiled is not None and not F.recording and not has_sparse(heads):
            arrived = [head is not None for head in heads]
            payloads = [None if head is None else head.payload for head in heads]
            uniform = 0 < [*map(type, payloads)].count(Uniform) == arrived.count(True)
            whole = self.call.pullback(self.op, wanted, arrived, uniform)
            if not whole.positions:
                return [None] * count
        if whole is None or not whole.is_worth_running_whole:
            inputs = list(map(F.operand, values, self.parents))
            outputs = [F.operand(x, (self, i)) for i, x in enumerate(values[count:])]
            return input_gradients(F, self.op, inputs, outputs, heads, wanted)
        values += payloads
        tensors = [
            values[i]
            if i < len(self.values)
            else values[i].element
            if uniform
            else values[i].tensor
            for i in whole.operands
        ]
        results = F.whole_gradient(self.op, whole, tensors)
        gradients: Gradients = [None] * count
        for position, gradient in zip(whole.positions, results):
            gradients[position] = gradient
        return gradients

    def backward_on_numpy(self, heads: list[Any], wanted: Any) -> Iterable[tuple[int, Any]]:
        """The same on bare arrays, giving each gradient with its parent's position."""
        if heads[0] is None:
            return ()
        pullback = self.pullback
        if pullback is None or wanted is not self.parents:
            pullback = self.call.numpy_pullback(self.op, wanted)
        arrays = []
        for position in pullback.operands:  # as_held, written out for speed
            own = self.holds[position]
            tensor = (own and own.old) or self.values[position]
            arrays.append(tensor.storage.buffer if tensor.offset is None else tensor.read())
        arrays += heads
        if observers:
            return observed(EagerCall(self.op, is_gradient=True), pullback.run)(arrays)
        return pullback.run(arrays)

    def snapshot(self) -> "OpNode":
        """For `backward_on_numpy` in queued work, which may run after a release or a write."""
        twin = object.__new__(OpNode)
        twin.op, twin.call, twin.parents = self.op, self.call, self.parents
        twin.number, twin.holds, twin.pullback = self.number, self.call.no_holds, self.pullback
        if self.holds is not twin.holds:
            twin.values = as_held(self.values, self.holds)
        else:
            twin.values = ()
        return twin


def live_entry(array: Array) -> Entry | None:
    """An array's place on the tape, unless a backward pass has released it."""
    if logged_storages and array.follows_writes and type(array.tensor) is Tensor:
        log = array.tensor.storage.write_log
        if log is not None:
            return log.entry_of(array)
    entry = array.tape_entry
    return None if entry is None or entry[0].released else entry


def drop_holds(results: Iterable[Array], tensors: Collection[AnyTensor]) -> None:
    """Has the nodes behind the results see later writes to these inputs, which then copy nothing."""
    unvisited = [result.tape_entry for result in results]
    seen: set[TapeNode] = set()
    while unvisited:
        entry = unvisited.pop()
        if entry is not None and (node := entry[0]).parents and node not in seen:
            seen.add(node)
            unvisited += node.parents
            node.holds = holds = list(node.holds)
            for position, (tensor, own) in enumerate(zip(node.values, holds)):
                if own is not None and own.old is None and tensor in tensors:
                    holds[position] = None


def mark_leaf(array: Array, gradient: Array | None, request: GradRequest) -> None:
    array.tape_entry = (Leaf(gradient, request), 0)


def leaf_of(array: Array) -> Leaf | None:
    entry = array.tape_entry
    return entry[0] if entry is not None and isinstance(entry[0], Leaf) else None
