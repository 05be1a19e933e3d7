"""Puts the engine's questions to the backends in use, in their order."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

# Importing a backend's package registers it.
import remx.backends.llvm
import remx.backends.onednn  # noqa: F401
from remx.backends.interface import Backend, DataKernels, DeclinedError, Kernel, Launch, Slot
from remx.backends.registry import registered
from remx.backends.target import target
from remx.backends.threads import use_pool
from remx.core.dtypes import (
    DType,
    bool_,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    is_floating,
    uint8,
)
from remx.core.layout import Strides
from remx.core.types import TensorType
from remx.graph.op import Op
from remx.ops.primitives import direct, resampling

_INTEGERS = bool_, int8, uint8, int16, int32, int64


def backends() -> list[Backend]:
    return list(_in_turn())


def _in_turn() -> Iterator[Backend]:
    """Each is loaded only when the question reaches it."""
    return filter(None, (entry.backend() for entry in registered))


def first_backend() -> Iterator[Backend]:
    """One or none."""
    return itertools.islice(_in_turn(), 1)


def has_backend() -> bool:
    return any(_in_turn())


def whole_operators() -> Set[type[Op]]:
    return {kind for first in first_backend() for kind in first.whole_operators}


def unpacks() -> bool:
    return any(first.unpacks for first in first_backend())


def fuses_in_loop(op: Op, dtypes: Sequence[DType]) -> bool:
    return any(first.fuses_in_loop(op, dtypes) for first in first_backend())


def fuses_in_epilogue(op: Op, dtypes: Sequence[DType]) -> bool:
    return any(first.fuses_in_epilogue(op, dtypes) for first in first_backend())


def has_kernels_for(kind: type[Op]) -> bool:
    return any(backend.has_kernels_for(kind) for backend in _in_turn())


def updater(op: Op) -> Backend | None:
    return next((backend for backend in _in_turn() if backend.updates(op)), None)


def _resize(image: np.ndarray, rows: np.ndarray, columns: np.ndarray, target: np.ndarray) -> bool:
    kernels = data_kernels()
    return kernels is not None and kernels.render(image, rows, columns, target, (), ())


direct.finders.append(first_backend)
resampling.accelerators.append(_resize)


def data_kernels() -> DataKernels | None:
    return next(filter(None, (backend.data_kernels() for backend in _in_turn())), None)


def joined(*lanes: Sequence[Launch]) -> list[Launch]:
    for entry in registered:
        if entry.is_loaded and (backend := entry.backend()):  # or none of the launches is its own
            lanes = (backend.joined(*lanes),)
    return list(itertools.chain(*lanes))


def trim_memory() -> None:
    for first in first_backend():
        first.trim_memory()


def peak_gflops(steps: int, runs: int) -> float | None:
    return next(filter(None, (backend.peak_gflops(steps, runs) for backend in _in_turn())), None)


def is_acceleratable(type_: TensorType) -> bool:
    """Whether it has floats that kernels compute with."""
    if type_.dtype == float16 and "-f16c" in target().features:  # x86's conversions
        return False
    return is_floating(type_.dtype) and 0 not in type_.shape


def is_loadable(type_: TensorType) -> bool:
    """Whether a loop, at least, could read and write it."""
    return is_acceleratable(type_) or (type_.dtype in _INTEGERS and 0 not in type_.shape)


def takes_dtypes(op: Op, inputs: Sequence[TensorType]) -> bool:
    return any(backend.takes_dtypes(op, inputs) for backend in _in_turn())


def why_unacceleratable(types: Sequence[TensorType]) -> str:
    """Empty if nothing about the types is against it."""
    if any(0 in type_.shape for type_ in types):
        return "an operand is empty"
    others = sorted({type_.dtype.name for type_ in types if not is_acceleratable(type_)})
    which = "only large loops compute" if all(map(is_loadable, types)) else "no kernel computes"
    return f"{which} in {' or '.join(others)}" if others else ""


def lower(
    op: Op, inputs: Sequence[Slot], outputs: Sequence[Slot], refusals: list[str]
) -> Kernel | None:
    """The first backend's kernel for a node, or None if it is left to NumPy.

    Each backend that declines adds its reason to `refusals`.
    """
    types = [slot.type for slot in (*(inputs[:-1] if op.is_random() else inputs), *outputs)]
    if unfit := [type_ for type_ in types if not is_loadable(type_)]:
        refusals.append(why_unacceleratable(unfit))
        return None
    use_pool()
    asked: Iterable[Any] = ((entry.title, entry.backend()) for entry in registered)
    if any(type_.dtype != float32 for type_ in types):
        asked = ((title, b) for title, b in asked if b and b.takes_dtypes(op, types[: len(inputs)]))
    title = None
    for title, backend in asked:
        if backend is None:
            refusals.append(f"{title}: switched off or not installed")
            continue
        try:
            return backend.lower(op, inputs, outputs)
        except DeclinedError as error:
            refusals.append(f"{title}: {error}")
    if title is None:
        names = " and ".join(dict.fromkeys(type_.dtype.name for type_ in types))
        refusals.append(f"no kernel for {op.title()} takes {names}")
    return None


def copier(type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
    if not is_loadable(type_):
        return None
    use_pool()
    return next(filter(None, (b.copier(type_, source, target) for b in _in_turn())), None)
