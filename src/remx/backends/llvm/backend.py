"""Chooses the compiled kernel for an operator."""

from collections.abc import Callable, Sequence
from typing import Any

from remx.backends.kernel import Kernel, Slot
from remx.backends.llvm import dropout, loops, pooling
from remx.backends.llvm.formulas import compiles
from remx.core.layout import Strides
from remx.core.types import TensorType
from remx.graph.op import Op
from remx.ops.dropout import KeepMask
from remx.ops.fused import Loop
from remx.ops.pooling import MaxPool, MaxPoolGradient, SumPool

__all__ = ["compiles", "copier", "lower"]

_LOWERINGS: dict[type[Op], Callable[[Any, Sequence[Slot], Sequence[Slot]], Kernel | None]] = {
    Loop: loops.loop,
    MaxPool: pooling.pool,
    SumPool: pooling.pool,
    MaxPoolGradient: pooling.maximum_gradient,
    KeepMask: dropout.keep_mask,
}


def lower(op: Op, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel | None:
    lowering = _LOWERINGS.get(type(op))
    return None if lowering is None else lowering(op, inputs, outputs)


def copier(type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
    return loops.copy(type_, source, target)
