"""Applies one update operator to many weights at once."""

from collections.abc import Sequence
from typing import Any

from remx.backends import selection
from remx.backends.threads import use_pool
from remx.core.observers import observed
from remx.core.tensor import Tensor
from remx.graph.op import Op
from remx.runtime.array import Array, dense
from remx.runtime.copy_on_write import preserve
from remx.runtime.eager.dispatch import invoke_into
from remx.runtime.engine import engine
from remx.runtime.events import FusedUpdate
from remx.runtime.state import state


def update_weights(op: Op, calls: Sequence[tuple[Sequence[float], Sequence[Array]]]) -> None:
    """For each (scalars, inputs), the same as calling the operator with `out` its first input."""
    backend, written = None if state.recording else selection.updater(op), (0, *op.updates())
    rows, scalars = [], []
    every = [_operands(op, inputs) for _, inputs in calls]
    storages = [x.storage if type(x) is Tensor else x for tensors in every for x in tensors]
    is_fused = backend is not None and len(set(storages)) == len(storages)
    for (own, inputs), tensors in zip(calls, every):
        if is_fused and _are_alike(tensors) and tensors[0].type.dtype == every[0][0].type.dtype:
            rows.append(tensors)
            scalars.append(own)
        else:
            invoke_into(op.with_scalars(*own), inputs, inputs[:1])
    if backend is None or not rows:
        return

    def work() -> None:
        for row in rows:
            for tensor in row:
                if not tensor.storage.buffer.flags.c_contiguous:
                    tensor.storage.flat()
        use_pool()
        arrays = [
            [t.modify() if i in written else t.read() for i, t in enumerate(row)] for row in rows
        ]
        observed(FusedUpdate(op), backend.update_many)(op, arrays, scalars)

    targets = [row[i] for row in rows for i in written]
    for target in targets:
        preserve(target)
    engine.push(work, [t for row in rows for t in row], targets)


def _operands(op: Any, inputs: Sequence[Array]) -> list[Any]:
    """A step that changes every row anyway takes its sparse gradient as a dense one."""
    tensors = [array.tensor for array in inputs]
    is_mixed = type(tensors[1]) is not Tensor and type(tensors[0]) is Tensor
    if is_mixed and not op.is_lazy(*[tensor.type.stype for tensor in tensors]):
        tensors[1] = dense(tensors[1])
    return tensors


def _are_alike(tensors: Sequence[Tensor]) -> bool:
    type_ = tensors[0].type
    for tensor in tensors:
        if tensor.type != type_:
            return False
    return type(tensors[0]) is Tensor and selection.is_acceleratable(type_)
