"""Turns oneDNN primitives into kernels."""

from collections.abc import Mapping, Sequence
from ctypes import c_int, c_void_p
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from remx.backends.interface import LONGEST_SUM, DeclinedError, Kernel, Launch, Layout
from remx.backends.onednn.binding import (
    ENGINE,
    Arg,
    Description,
    Descriptor,
    ExecutionArgument,
    Handle,
    check,
    lib,
    new_attributes,
    new_memory,
    new_stream,
)
from remx.backends.openmp import team_size
from remx.backends.threads import on_openmp
from remx.core.layout import Strides, reshaped_strides
from remx.core.memory import ALIGNMENT
from remx.core.types import Shape, TensorType

_set_address, _execute = lib.dnnl_memory_set_data_handle, lib.dnnl_primitive_execute
_set_address.argtypes = [c_void_p, c_void_p]
_execute.argtypes = [c_void_p, c_void_p, c_int, c_void_p]


class _Binding(NamedTuple):
    argument: int
    descriptor: Descriptor
    # The kernel's word that holds the address, and what to add to it.
    word: int
    offset: int


def check_sum(terms: int) -> None:
    """oneDNN may add all the terms of a sum one after another."""
    if terms > 3 * LONGEST_SUM:
        raise DeclinedError(f"its sum of {terms} terms would lose accuracy")


def kernel_of(
    stages: Sequence[tuple[Description, Mapping[Any, int | None]]],
    inputs: Sequence[Layout],
    outputs: Sequence[Layout],
    **options: Any,
) -> Kernel:
    """Primitives that run in turn. Each maps its arguments to positions among the inputs and
    outputs, or to None for scratch memory, which stages share by argument number.
    """
    scratch_word, scratch, offsets = len(inputs) + len(outputs), 0, {}
    bound, threads = [], team_size()
    for number, (description, positions) in enumerate(stages):
        if description.implementation.startswith("ref") and description.kind != "reorder":
            raise DeclinedError("it has only a slow reference implementation for this")
        bindings = []
        for argument, position in {**positions, Arg.SCRATCHPAD: None}.items():
            descriptor = description.operand(argument)
            if position is not None:
                bindings.append(_Binding(argument, descriptor, position, 0))
            elif descriptor.nbytes:
                key = (argument, number if argument == Arg.SCRATCHPAD else None)
                if key not in offsets:
                    offsets[key] = scratch
                    scratch += -(-descriptor.nbytes // ALIGNMENT) * ALIGNMENT
                bindings.append(_Binding(argument, descriptor, scratch_word, offsets[key]))
        bound.append((Handle("primitive", "primitive_create", description), bindings))

    def launcher(words: np.ndarray) -> Launch:
        calls: list[Launch] = [_Call(*stage, words, threads) for stage in bound]
        return calls[0] if len(calls) == 1 else lambda: [call() for call in calls]

    last = stages[-1][0]
    name = f"onednn:{last.kind}:{last.implementation}"
    return Kernel(name, inputs, outputs, launcher, scratch, **options)


class _Call:
    """A primitive with memory objects of its own, pointed at whatever the words say."""

    def __init__(
        self, primitive: Handle, bindings: Sequence[_Binding], words: np.ndarray, threads: int
    ) -> None:
        self.words, self.threads, self.seen = words, threads, None
        memories = [new_memory(binding.descriptor) for binding in bindings]
        self.targets = [(m.address, b.word, b.offset) for m, b in zip(memories, bindings)]
        array_type: Any = ExecutionArgument * len(bindings)
        table = array_type(
            *((binding.argument, memory.address) for binding, memory in zip(bindings, memories))
        )
        stream = new_stream()
        self.arguments = (primitive.address, stream.address, len(bindings), table)
        self.owned = (primitive, stream, memories)

    def __call__(self) -> None:
        addresses = self.words.tolist()
        if addresses != self.seen:
            for memory, word, offset in self.targets:
                _set_address(memory, addresses[word] + offset)
            self.seen = addresses
        if status := on_openmp(self.threads, _execute, *self.arguments):
            check(status, "primitive")


def reorder(source: Descriptor, target: Descriptor, layouts: tuple[Layout, Layout]) -> Kernel:
    description = Description("reorder", source, ENGINE, target, ENGINE, new_attributes())
    return kernel_of([(description, {Arg.SRC: 0, Arg.DST: 1})], layouts[:1], layouts[1:])


@dataclass(frozen=True)
class Blocked:
    """A layout that oneDNN chose for weights, which it sees with `shape`."""

    descriptor: Descriptor
    shape: Shape

    takes_any_strides: ClassVar[bool] = False

    @property
    def nbytes(self) -> int:
        return self.descriptor.nbytes

    def converter(self, type_: TensorType, strides: Strides) -> Kernel:
        grouped = reshaped_strides(type_.shape, strides, self.shape)
        assert grouped is not None  # only ever splits an axis
        plain = Descriptor.strided(self.shape, grouped)
        return on_openmp(None, reorder, plain, self.descriptor, (strides, self))
