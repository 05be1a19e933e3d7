"""Applies operators to arrays at once, recording them if asked."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import remx.ops  # noqa: F401  (registers the operators)
from remx.compiler.single import SingleGradient
from remx.core.errors import MXNetError
from remx.graph.autocast import Narrowed, Policy
from remx.graph.autocast import current as _autocast
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.primitives.basic import Cast
from remx.runtime.array import AnyTensor, Array, store
from remx.runtime.autograd.aliasing import check_writable, record_write, unrecorded_view_entry
from remx.runtime.autograd.tape import Entry, OpNode, live_entry, logged_storages
from remx.runtime.eager.calls import Call, NotKept, find_call, run_gradient
from remx.runtime.eager.sparse_updates import update_rows
from remx.runtime.seeds import seeds
from remx.runtime.state import state

A = TypeVar("A", bound=Array)
# Makes the caller's kind of array from a value and its tape entry.
Wrap = Callable[[AnyTensor, Entry | None], A]


def invoke(op: Op, inputs: Sequence[Array], wrap: Wrap[A]) -> list[A]:
    """An operator's visible outputs. Inputs that it updates are written back."""
    if _autocast.policy is not None:
        op, inputs = _in_mixed_precision(_autocast.policy, op, inputs)
    tensors = []
    for array in inputs:
        tensors.append(array.tensor)
    if op.is_random():
        tensors.append(seeds.draw())
    call = find_call(op, tensors)
    results = call.run(call, op, tensors)
    node = _record(op, call, inputs, tensors, results) if state.recording else None
    if call.output_count == 1 and not call.updates:
        return [wrap(results[0], node and (node, 0))]
    for position, result in zip(reversed(call.updates), reversed(results)):
        store(inputs[position], result, give=node is None)
    return [wrap(results[i], node and (node, i)) for i in range(call.visible)]


def _in_mixed_precision(
    policy: Policy, op: Op, inputs: Sequence[Array]
) -> tuple[Op, Sequence[Array]]:
    types = [array.tensor.type for array in inputs]
    dtypes = policy.dtypes_for(op, types)
    if dtypes == [type_.dtype for type_ in types]:
        return op, inputs
    if policy.is_narrow(op) and len(op.output_names()) == 1 and not op.is_random():
        return Narrowed(op=op, targets=tuple(dtypes)), inputs
    return op, [
        array if type_.dtype == dtype else invoke(Cast(dtype=dtype), [array], Array)[0]
        for array, type_, dtype in zip(inputs, types, dtypes)
    ]


def invoke_into(op: Op, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    """The same with `out=`. Nothing is written unless the call and its outputs are valid."""
    recording = state.recording
    for target in outputs if recording else ():
        check_writable(target, inputs, op)
    _check_outputs(op, inputs, outputs)
    if not recording and update_rows(op, inputs, outputs):
        return
    for target, result in zip(outputs, invoke(op, inputs, Array)):
        store(target, result.tensor, give=result.tape_entry is None)
        if recording:
            record_write(target, result.tape_entry)


def _check_outputs(op: Op, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    tensors = [array.tensor for array in inputs]
    call = find_call(op, [*tensors, _SEED_PLACEHOLDER] if op.is_random() else tensors)
    if len(outputs) != call.visible:
        raise MXNetError(f"{op}: out must hold {call.visible} arrays, not {len(outputs)}")
    for array, type_ in zip(outputs, call.output_types):
        if array.tensor.type[:2] != type_[:2] and not op.dynamic:
            raise MXNetError(f"{op}: the result is {type_}, but out is {array.tensor.type}")


_SEED_PLACEHOLDER = seeds.draw()


def view(op: Op, array: Array, wrap: Wrap[A], offset: int = 0) -> A:
    """The result of `op`, sharing memory: it must be a run of the input's row-major elements."""
    tensors = [array.tensor]
    call = find_call(op, tensors)
    result = array.tensor.view(call.output_types[0].shape, offset)
    node = _record(op, call, [array], tensors, [result]) if state.recording else None
    if node is None:
        return wrap(result, unrecorded_view_entry(array))
    node.is_view = True
    return wrap(result, (node, 0))


def _record(
    op: Op,
    call: Call,
    inputs: Sequence[Array],
    tensors: Sequence[Any],
    results: Sequence[Any],
) -> Any:
    """The new tape node, or None if no input is being differentiated."""
    parents: list[Entry | None] = []
    constants = 0
    for array in inputs:  # live_entry, written out for speed
        entry = live_entry(array) if logged_storages else array.tape_entry
        if entry is None or entry[0].released:
            entry = None
            constants += 1
        parents.append(entry)
    if constants == len(parents):
        return None
    if len(tensors) > len(parents):
        parents.append(None)  # the seed
        constants += 1
    ready = call.ready_pullbacks.get(constants and tuple(map(bool, parents)))
    if ready is not None and (ready.op is None or ready.op is op):
        if not (ready.operands or constants):
            return OpNode(op, call, parents, call.stand_ins, (), ready)
        kept: Sequence[int] | None = ready.operands
    else:
        ready, kept = None, None if call.keeps_all else call.kept(op)
    values = (*tensors, *results)
    if kept is None or (ready and constants):
        return OpNode(
            op, call, parents, values, range(len(values)) if kept is None else kept, ready
        )
    # A Symbol that is made from the tape tells constants apart by their values.
    own: list[Any] = [NotKept(x.type) for x in values] if constants else [*call.stand_ins]
    for position in kept:
        own[position] = values[position]
    return OpNode(op, call, parents, own, kept, ready)


class Temporary(Array):
    """A result that only an EagerEmitter's caller has seen, so its memory may be given away."""

    __slots__ = ()


class EagerEmitter(Emitter):
    """Runs gradients and compositions at once. An operand's payload is an Array."""

    def __init__(self, recording: bool) -> None:
        self.recording = recording

    def operand(self, tensor: Any, entry: Entry | None = None) -> Operand:
        return Operand(self, Array(tensor, entry), tensor.type)

    def whole_gradient(
        self, op: Op, gradient: SingleGradient, operands: Sequence[Any]
    ) -> list[Operand]:
        """Not recorded, so there is no higher order."""
        return [Operand(self, Temporary(x), x.type) for x in run_gradient(op, gradient, operands)]

    def all(self, op: Op, *inputs: Operand) -> list[Operand]:
        tensors = [operand.payload.tensor for operand in inputs]
        call = find_call(op, tensors)
        if NotKept in map(type, tensors):  # a step whose result the gradient will not use
            return [self.operand(NotKept(type_)) for type_ in call.output_types]
        results = call.run(call, op, tensors)
        if not self.recording:
            return [Operand(self, Temporary(tensor), tensor.type) for tensor in results]
        node = _record(op, call, [operand.payload for operand in inputs], tensors, results)
        return [self.operand(tensor, node and (node, i)) for i, tensor in enumerate(results)]
