"""Which backends there are, and the order in which they are asked."""

import functools
import importlib
import warnings
from collections.abc import Sequence
from typing import Any

from remx.backends.kernel import Backend, Kernel, Slot
from remx.backends.onednn.library import load_onednn, why_missing
from remx.backends.threads import use_pool
from remx.core.dtypes import float32
from remx.core.layout import Strides
from remx.core.settings import settings
from remx.core.types import TensorType
from remx.graph.op import Op


@functools.cache
def _onednn() -> Any:
    if load_onednn() is None:
        warnings.warn(f"remx runs without oneDNN, which is slower. {why_missing()}", stacklevel=2)
        return None
    return importlib.import_module("remx.backends.onednn.backend")


@functools.cache
def _llvm() -> Any:
    try:
        return importlib.import_module("remx.backends.llvm.backend")
    except (ImportError, OSError) as error:
        advice = "`pip install llvmlite` brings them"
        warnings.warn(f"remx runs without its compiled kernels ({error}); {advice}.", stacklevel=2)
        return None


def onednn() -> Any:
    return _onednn() if settings.accelerate and settings.onednn else None


def llvm() -> Any:
    return _llvm() if settings.accelerate and settings.llvm else None


def backends() -> list[Backend]:
    return [backend for backend in (llvm(), onednn()) if backend is not None]


def is_acceleratable(type_: TensorType) -> bool:
    return type_.dtype == float32 and 0 not in type_.shape


def lower(op: Op, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel | None:
    """The first backend's kernel for a node, or None if it is left to NumPy."""
    data = inputs[:-1] if op.is_random() else inputs
    if not all(is_acceleratable(slot.type) for slot in (*data, *outputs)):
        return None
    use_pool()
    return next(filter(None, (b.lower(op, inputs, outputs) for b in backends())), None)


def copier(type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
    if not is_acceleratable(type_):
        return None
    use_pool()
    return next(filter(None, (b.copier(type_, source, target) for b in backends())), None)
