"""Lets gradients follow a recorded write to every array that shares the memory.

A storage lists the recorded writes to it. An array's tape entry catches up with them when it is
next used, so nothing needs to know which views exist. It goes on depending on what was overwritten,
and on a write of no elements, so that their variables get zeros and keep no older gradient.
`liveness.py` sees to it that no gradient goes that way.
"""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from remx.core.errors import MXNetError
from remx.core.tensor import Tensor
from remx.core.types import Shape, TensorType
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.tensor.subscript import Overwrite, numpy_key
from remx.runtime.array import Array
from remx.runtime.autograd.tape import (
    Entry,
    Leaf,
    OpNode,
    TapeNode,
    live_entry,
    logged_storages,
    next_number,
)
from remx.runtime.eager.calls import NotKept, find_call

_number = attrgetter("number")


class _Detached(TapeNode):
    """The entry of an array that shares the memory of `origin`, but not its gradient.

    The array follows the writes that are later than `number`.
    """

    released = True
    parents = ()

    def __init__(self, origin: "weakref.ref[Array] | None", number: Any) -> None:
        self.origin, self.number = origin, number


DETACHED: Entry = (_Detached(None, math.inf), 0)


def _detached_node(array: Array) -> _Detached | None:
    entry = array.tape_entry
    return entry[0] if entry is not None and type(entry[0]) is _Detached else None


def detached_entry(array: Array) -> Entry:
    if live_entry(array):
        return _Detached(weakref.ref(array), math.inf), 0
    detached = _detached_node(array)
    return DETACHED if detached is None else (_Detached(detached.origin, math.inf), 0)


def unrecorded_view_entry(base: Array) -> Entry | None:
    if live_entry(base):
        return _Detached(weakref.ref(base), next_number()), 0
    return base.tape_entry if _detached_node(base) else None


class Assignment(NamedTuple):
    """Which elements of an array were written: `op` takes it, the value and the indices."""

    op: Overwrite
    value_shape: Shape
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


def _within(part: range, whole: range) -> slice:
    start = part.start - whole.start
    return slice(start, start + len(part))


class _Spliced(Op):
    """A run of memory after a write to another run.

    It takes the old contents, the written value and any indices.
    """

    own_dtype = ("value", "index")
    span: range
    written: range
    written_shape: Ints
    overwrite: Overwrite | None

    def input_names(self) -> tuple[str, ...]:
        return ("data", "value") if self.overwrite is None else self.overwrite.input_names()

    def shapes(self, data: Shape, *_: Shape) -> Shape:
        return data

    def expand(self, F: Emitter, data: Operand, value: Operand, *indices: Operand) -> Operand:
        if not _overlap(self.span, self.written):
            return data
        if self.overwrite is not None:
            before = _moved(data, self.span, self.written, self.written_shape)
            value = F(self.overwrite, before, value, *indices)
        return _moved(value, self.written, self.span, data.shape, data)


def _moved(
    source: Operand, span: range, new_span: range, shape: Shape, rest: Operand | None = None
) -> Operand:
    """The elements of one run of memory as those of another, which otherwise has `rest` or zeros."""
    F, shared = source.F, _overlap(span, new_span)

    def within(whole: range) -> dict[str, tuple[int]]:
        part = _within(shared, whole)
        return {"begin": (part.start,), "end": (part.stop,)}

    if shared != span:
        source = F.slice(source.reshape((len(span),)), **within(span))
    if shared != new_span:
        flat = (len(new_span),)
        around = F.constant(0, flat, source.dtype) if rest is None else rest.reshape(flat)
        source = F._slice_assign(around, source.reshape((len(shared),)), **within(new_span))
    return source.reshape(shape)


class Splice(OpNode):
    """An array's step from its old entry to that after a write."""

    def __init__(self, old: Entry | None, tensor: Tensor, write: _Write) -> None:
        span = _span(tensor)
        op: Any = write.assignment and write.assignment.op
        if op is None or (span, tensor.type.shape) != (write.span, write.shape):
            op = _Spliced(span=span, written=write.span, written_shape=write.shape, overwrite=op)
        shape, indices = write.assignment[1:] if write.assignment else (write.shape, ())
        data = NotKept(tensor.type)
        inputs: list[Any] = [data, NotKept(TensorType(shape, tensor.type.dtype)), *indices]
        parents = [old, write.entry, *[None] * len(indices)]
        super().__init__(op, find_call(op, inputs), parents, [*inputs, data], range(2, len(inputs)))
        # Without the value's entry, which a release must let go of.
        self._span, self._write = span, _Write(0, write.span, write.shape, None, write.assignment)

    def sources_of(self, read: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which elements of the old contents and of the value became those of this flat mask."""
        write, written = self._write, read
        if write.span != self._span:
            written, shared = np.zeros(len(write.span), bool), _overlap(self._span, write.span)
            here, there = (_within(shared, run) for run in (self._span, write.span))
            written[there] = read[here]
        key: Any = ...
        if write.assignment is not None:
            op, _, indices = write.assignment
            key = numpy_key(op.pattern, map(Tensor.read, indices))
        target = written.reshape(write.shape)
        value, size = target[key].flatten(), self.call.input_types[1].size
        target[key] = False
        if written is not read:
            read[here] = written[there]
        return read, value if value.size == size else np.full(size, value.any())


class _WriteLog:
    def __init__(self) -> None:
        self.writes: list[_Write] = []
        self.splices: list[weakref.ref[Splice]] = []

    def entry_of(self, array: Array) -> Entry | None:
        """The array's live entry, with the writes that it has not seen yet."""
        own, span = array.tape_entry, _span(array.tensor)
        entry = None if own is None or own[0].released else own
        seen = own[0].number if own and (entry or isinstance(own[0], _Detached)) else -1
        first = len(self.writes)
        while first and self.writes[first - 1].number > seen:
            first -= 1
        for write in self.writes[first:]:
            # An empty run has no place of its own, so it belongs with all the others.
            is_empty = not (span and write.span)
            if not (_overlap(span, write.span) or (is_empty and write.entry)):
                continue
            if write.entry is entry and write.assignment is None:
                continue
            if write.entry is None and isinstance(_source_of(entry), Leaf):
                continue  # a variable only gets a new value
            if entry or write.entry:
                entry = (splice := Splice(entry, array.tensor, write), 0)
                self.splices.append(weakref.ref(splice))
        if entry is not None and not (own and isinstance(own[0], Leaf)):
            array.tape_entry = entry
        return entry


def _unless_released(entry: Entry | None, verdicts: dict[TapeNode, bool]) -> Entry | None:
    """The entry, unless a node that it depends on has been released."""
    if entry is None:
        return None
    found, unvisited = set(), [entry[0]]
    while unvisited:
        node = unvisited.pop()
        if node not in verdicts and node not in found:
            found.add(node)
            unvisited += [parent[0] for parent in node.parents if parent]
    for node in sorted(found, key=_number):
        verdicts[node] = not node.released and all(verdicts[p[0]] for p in node.parents if p)
    return entry if verdicts[entry[0]] else None


def forget_released_writes() -> None:
    """After a backward pass, what was written from its graph is a constant, as its arrays are."""
    if not logged_storages:
        return
    storages = list(filter(None, [reference() for reference in logged_storages.copy()]))
    logs = {storage: storage.write_log for storage in storages if storage.write_log}
    verdicts: dict[TapeNode, bool] = {}
    splices = [reference() for log in logs.values() for reference in log.splices]
    for splice in sorted(filter(None, splices), key=_number):
        splice.parents = [_unless_released(parent, verdicts) for parent in splice.parents]
        if not any(splice.parents):
            splice.release()
    for storage, log in logs.items():
        log.splices = [reference for reference in log.splices if reference()]
        for write in log.writes:
            write.entry = _unless_released(write.entry, verdicts)
        if not any(write.entry for write in log.writes):
            storage.write_log = None
            logged_storages.discard(weakref.ref(storage))


def _source_of(entry: Entry | None) -> TapeNode | None:
    """The node that made the array of which this may be a view."""
    while entry is not None and entry[0].is_view and entry[0].parents:
        entry = entry[0].parents[0]
    return None if entry is None else entry[0]


def check_writable(target: Array, sources: Sequence[Array], what: object) -> None:
    """While recording, only buffers may be written to: not variables, nor operators' results."""
    node, detached = _source_of(live_entry(target)), _detached_node(target)
    if detached and detached.origin and (origin := detached.origin()) is not None:
        node = _source_of(live_entry(origin))
        if isinstance(node, Leaf) and not any(map(live_entry, sources)):
            return
    if node is not None and not isinstance(node, Splice):
        raise MXNetError(
            f"{what}: in-place operations (+=, x[:] = ..., out=) on an array that is being "
            "differentiated, or on one that shares its memory, are not supported while autograd is "
            "recording; write x = x + y, work on a copy(), or use autograd.pause()"
        )


def record_write(target: Array, entry: Entry | None, assignment: Assignment | None = None) -> None:
    """Has gradients follow a value, with this entry, that has just been written to the target."""
    tensor, old = target.tensor, live_entry(target)
    detached = _detached_node(target)
    drops_old = old is not None and (entry is None or old not in entry[0].parents)
    if assignment is None and not drops_old and (entry or not detached):
        target.tape_entry = entry
    elif entry and detached:
        target.tape_entry = (_Detached(detached.origin, next_number()), 0)
    if not isinstance(tensor, Tensor):
        return
    storage = tensor.storage
    if storage.write_log is None:
        if not (entry or old or (detached and detached.origin)):
            return
        storage.write_log = _WriteLog()
        logged_storages.add(weakref.ref(storage, logged_storages.discard))
    write = _Write(next_number(), _span(tensor), tensor.type.shape, entry, assignment)
    storage.write_log.writes.append(write)
