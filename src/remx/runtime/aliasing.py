"""Lets gradients follow a recorded write to every array that shares the memory.

A storage lists the recorded writes to it. An array's tape entry catches up with them when it is
next used, so nothing needs to know which views exist.
"""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from remx.core.errors import MXNetError
from remx.core.tensor import Tensor
from remx.core.types import DENSE, Shape, TensorType
from remx.graph.differentiate import Gradients, input_gradients
from remx.graph.emitter import Operand
from remx.graph.op import Op
from remx.runtime.array import Array
from remx.runtime.tape import (
    Entry,
    Leaf,
    NotKept,
    TapeNode,
    live_entry,
    logged_storages,
    next_number,
)


class _Cut(TapeNode):
    """The entry of an array that shares the memory of `origin`, but not its gradient.

    The array follows the writes that are later than `number`.
    """

    released = True
    parents = ()

    def __init__(self, origin: "weakref.ref[Array] | None", number: Any) -> None:
        self.origin, self.number = origin, number


DETACHED: Entry = (_Cut(None, math.inf), 0)


def _cut_of(array: Array) -> _Cut | None:
    entry = array.tape_entry
    return entry[0] if entry is not None and type(entry[0]) is _Cut else None


def detached_entry(array: Array) -> Entry:
    if live_entry(array):
        return _Cut(weakref.ref(array), math.inf), 0
    cut = _cut_of(array)
    return DETACHED if cut is None else (_Cut(cut.origin, math.inf), 0)


def unrecorded_view_entry(base: Array) -> Entry | None:
    if live_entry(base):
        return _Cut(weakref.ref(base), next_number()), 0
    return base.tape_entry if _cut_of(base) else None


class Assignment(NamedTuple):
    """Which elements of an array were written: `op` takes it, the value and the indices."""

    op: Op
    value_type: TensorType
    indices: Sequence[Tensor]


@dataclass
class _Write:
    number: int
    # Of the array that was written to.
    span: range
    shape: Shape
    # Of the value; None for a constant.
    entry: Entry | None
    # None if the value replaced the whole array.
    assignment: Assignment | None


def _span(tensor: Tensor) -> range:
    return range(tensor.offset or 0, (tensor.offset or 0) + tensor.type.size)


def _overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


class _Splice(TapeNode):
    """An array after a write to its memory. The parents are its old value and the written one."""

    def __init__(self, old: Entry | None, span: range, write: _Write) -> None:
        super().__init__([old, write.entry], 1)
        self.span, self.written = span, write.span
        self.written_shape, self.assignment = write.shape, write.assignment

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        (head,) = heads
        assert head is not None
        if head.type.stype != DENSE:
            head = F.cast_storage(head, stype=DENSE)
        gradient = _moved(head, self.span, self.written, self.written_shape)
        if self.assignment is None:
            left, of_value = F.constant(0, gradient.shape, head.dtype), gradient
        else:
            op, value_type, indices = self.assignment
            inputs = list(map(F.operand, (NotKept(gradient.type), NotKept(value_type), *indices)))
            wishes = [*wanted, *[False] * len(indices)]
            left, of_value, *_ = input_gradients(F, op, inputs, inputs[:1], [gradient], wishes)
        of_old = _moved(left, self.written, self.span, head.shape, head) if wanted[0] else None
        return [of_old, of_value if wanted[1] else None]


def _moved(
    source: Any, span: range, new_span: range, shape: Shape, rest: Operand | None = None
) -> Operand:
    """The elements of one run of memory as those of another, which otherwise has `rest` or zeros."""
    F, shared = source.F, _overlap(span, new_span)

    def within(whole: range) -> dict[str, tuple[int]]:
        return {"begin": (shared.start - whole.start,), "end": (shared.stop - whole.start,)}

    if shared != span:
        source = F.slice(source.reshape((len(span),)), **within(span))
    if shared != new_span:
        flat = (len(new_span),)
        around = F.constant(0, flat, source.dtype) if rest is None else rest.reshape(flat)
        source = F._slice_assign(around, source.reshape((len(shared),)), **within(new_span))
    return source.reshape(shape)


class _WriteLog:
    def __init__(self) -> None:
        self.writes: list[_Write] = []
        self.splices: list[weakref.ref[_Splice]] = []

    def entry_of(self, array: Array) -> Entry | None:
        """The array's live entry, with the writes that it has not seen yet."""
        own, span = array.tape_entry, _span(array.tensor)
        entry = None if own is None or own[0].released else own
        seen = own[0].number if own and (entry or isinstance(own[0], _Cut)) else -1
        first = len(self.writes)
        while first and self.writes[first - 1].number > seen:
            first -= 1
        for write in self.writes[first:]:
            shared = _overlap(span, write.span)
            if not shared or write.entry is entry:
                continue
            if write.entry is None and isinstance(_source_of(entry), Leaf):
                continue  # a variable only gets a new value
            old = None if shared == span and write.assignment is None else entry
            entry = None
            if old or write.entry:
                entry = (splice := _Splice(old, span, write), 0)
                self.splices.append(weakref.ref(splice))
        if entry is not None and not (own and isinstance(own[0], Leaf)):
            array.tape_entry = entry
        return entry

    def forget_released(self, verdicts: dict[TapeNode, bool]) -> None:
        self.splices = [reference for reference in self.splices if reference()]
        for splice in filter(None, [reference() for reference in self.splices]):
            splice.parents = [_if_whole(parent, verdicts) for parent in splice.parents]
            if not any(splice.parents):
                splice.release()
        for write in self.writes:
            write.entry = _if_whole(write.entry, verdicts)


def _if_whole(entry: Entry | None, verdicts: dict[TapeNode, bool]) -> Entry | None:
    """The entry, unless a node that it depends on has been released."""
    if entry is None:
        return None
    found, unvisited = set(), [entry[0]]
    while unvisited:
        node = unvisited.pop()
        if node not in verdicts and node not in found:
            found.add(node)
            unvisited += [parent[0] for parent in node.parents if parent]
    for node in sorted(found, key=lambda node: node.number):
        verdicts[node] = not node.released and all(verdicts[p[0]] for p in node.parents if p)
    return entry if verdicts[entry[0]] else None


def forget_released_writes() -> None:
    """After a backward pass, what was written from its graph is a constant, as its arrays are."""
    verdicts: dict[TapeNode, bool] = {}
    for reference in logged_storages.copy():
        storage = reference()
        if storage is not None and (log := storage.write_log) is not None:
            log.forget_released(verdicts)
            if not any(write.entry for write in log.writes):
                storage.write_log = None
                logged_storages.discard(reference)


def _source_of(entry: Entry | None) -> TapeNode | None:
    """The node that made the array of which this may be a view."""
    while entry is not None and entry[0].is_view and entry[0].parents:
        entry = entry[0].parents[0]
    return None if entry is None else entry[0]


def check_writable(target: Array, sources: Sequence[Array], what: object) -> None:
    """While recording, only buffers may be written to: not variables, nor operators' results."""
    node, cut = _source_of(live_entry(target)), _cut_of(target)
    if cut and cut.origin and (origin := cut.origin()) is not None:
        node = _source_of(live_entry(origin))
        if isinstance(node, Leaf) and not any(map(live_entry, sources)):
            return
    if node is not None and not isinstance(node, _Splice):
        raise MXNetError(
            f"{what}: in-place operations (+=, x[:] = ..., out=) on an array that is being "
            "differentiated, or on one that shares its memory, are not supported while autograd is "
            "recording; write x = x + y, work on a copy(), or use autograd.pause()"
        )


def record_write(target: Array, entry: Entry | None, assignment: Assignment | None = None) -> None:
    """Has gradients follow a value, with this entry, that has just been written to the target."""
    tensor, cut = target.tensor, _cut_of(target)
    if assignment is None and (entry or not cut):
        target.tape_entry = entry
    elif entry and cut:
        target.tape_entry = (_Cut(cut.origin, next_number()), 0)
    if not isinstance(tensor, Tensor):
        return
    storage = tensor.storage
    if storage.write_log is None:
        if entry is None and not (cut and cut.origin):
            return
        storage.write_log = _WriteLog()
        logged_storages.add(weakref.ref(storage, logged_storages.discard))
    writes = storage.write_log.writes
    if tensor.offset is None and assignment is None:
        writes.clear()
    writes.append(_Write(next_number(), _span(tensor), tensor.type.shape, entry, assignment))
