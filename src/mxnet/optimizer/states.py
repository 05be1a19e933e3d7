"""Reads the pickles in which optimizer states are saved."""

import importlib
from collections.abc import Iterator
from typing import Any

from mxnet.initializer import Initializer
from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray import NDArray
from mxnet.ndarray.sparse import CSRNDArray, RowSparseNDArray
from mxnet.optimizer.base import Index, Optimizer
from remx.core.errors import MXNetError
from remx.formats import pickles


class _Discarded:
    """Stands for the parameters that early releases pickled along with its optimizer."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


_FIXED_NAMES: dict[tuple[str, str], type] = {
    ("mxnet.ndarray", "NDArray"): NDArray,
    ("mxnet.ndarray.ndarray", "NDArray"): NDArray,
    ("mxnet.ndarray.sparse", "RowSparseNDArray"): RowSparseNDArray,
    ("mxnet.ndarray.sparse", "CSRNDArray"): CSRNDArray,
    ("mxnet.gluon.parameter", "Parameter"): _Discarded,
    ("mxnet.gluon.parameter", "Constant"): _Discarded,
    ("mxnet.gluon.trainer", "Trainer"): _Discarded,
    ("mxnet.optimizer", "Updater"): _Discarded,
    ("mxnet.symbol", "Symbol"): _Discarded,
    ("mxnet.context", "Context"): _Discarded,
    ("mxnet.symbol.symbol", "Symbol"): _Discarded,
    **{("numpy", f"float{bits}"): _Discarded for bits in (16, 32, 64)},
}


def read_states(data: bytes, current: Optimizer) -> tuple[dict[Index, Any], Optimizer | None]:
    """The states, and the optimizer if it was saved with them.

    Besides arrays and plain data, the pickle may hold only optimizers and schedulers whose classes
    the program has already defined.
    """
    classes = [*_family(Optimizer), *_family(LRScheduler)]
    if current.lr_scheduler is not None:
        classes.append(type(current.lr_scheduler))
    allowed = {(klass.__module__, klass.__qualname__): klass for klass in classes}
    for (module, name), klass in list(allowed.items()):
        if module == "mxnet.optimizer.optimizer":
            allowed["mxnet.optimizer", name] = klass  # its place in MXNet 1.0
    allowed |= {("mxnet.initializer", klass.__name__): _Discarded for klass in _family(Initializer)}
    if b"mxnet.numpy" in data:  # imported only if it is needed
        allowed["mxnet.numpy", "ndarray"] = importlib.import_module("mxnet.numpy").ndarray
    match pickles.loads(data, allowed | _FIXED_NAMES):
        case dict() as states:
            return states, None
        case (dict() as states, Optimizer() as optimizer):
            if isinstance(vars(optimizer).get("_index_update_count"), dict):
                return states, optimizer
    raise MXNetError("the pickle does not hold optimizer states")


def _family(klass: Any) -> Iterator[type]:
    yield klass
    for subclass in klass.__subclasses__():
        yield from _family(subclass)


def arrays_in(state: Any) -> Iterator[NDArray]:
    if isinstance(state, NDArray):
        yield state
    elif isinstance(state, (list, tuple)):
        for part in state:
            yield from arrays_in(part)
