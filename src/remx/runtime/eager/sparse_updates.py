"""Lazy updates in place: a step reads and writes only the rows that its gradient stores."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from remx.backends import selection
from remx.backends.threads import use_pool
from remx.core.observers import observed
from remx.core.quiet import quietly
from remx.core.sparse import Compressed, SparseTensor
from remx.core.tensor import Storage, Tensor
from remx.core.types import ROW_SPARSE
from remx.graph.op import Op
from remx.ops.optimizers.updates import Update
from remx.runtime.array import AnyTensor, Array, modify, read_ordered, store
from remx.runtime.copy_on_write import preserve
from remx.runtime.engine import engine
from remx.runtime.events import EagerCall

# NumPy has updated fewer before a kernel has started.
_MANY_ELEMENTS = 1 << 11

# The rows that the latest lazy update wrote, and the storage's count of writes after it.
_latest: WeakKeyDictionary[Storage, tuple[np.ndarray, int]] = WeakKeyDictionary()
# For a copy of such a storage: the original, and both counts of writes when it was made.
_copies: WeakKeyDictionary[Storage, tuple[ref[Storage], int, int]] = WeakKeyDictionary()


def update_rows(op: Op, inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    """Runs a checked call if it is a lazy update of its own weight; says whether it was one."""
    if not isinstance(op, Update) or type(inputs[1].tensor) is not SparseTensor:
        return False
    tensors = [array.tensor for array in inputs]
    if outputs[0].tensor is not tensors[0] or not op.is_lazy(*[t.type.stype for t in tensors]):
        return False
    observed(EagerCall(op), _update_lazily)(op, inputs, outputs[0])
    return True


def _update_lazily(op: Update, inputs: Sequence[Array], output: Array) -> None:
    contents = [read_ordered(array.tensor) for array in inputs]
    rows = contents[1].indices
    if not rows.size:
        return
    output.tensor = _with_every_row(inputs[0])
    tables = [_table(_with_every_row(inputs[position])) for position in (0, *op.updates())]
    if not _update_in_kernel(op, tables, inputs[1].tensor, contents[1]):
        for table, values in zip(tables, quietly(op.updated_rows, *contents), strict=True):
            modify(table, partial(_write_rows, rows, values))
    for table in filter(_is_whole, tables):
        _latest[table.storage] = rows, table.storage.writes


def _update_in_kernel(op: Op, tables: Sequence[Tensor], source: Any, grad: Compressed) -> bool:
    """`tables` are the weight and its states, and `grad` is what the sparse `source` holds."""
    backend, type_ = selection.updater(op), tables[0].type
    is_alike = grad.values.dtype == type_.dtype and all(x.type == type_ for x in tables)
    storages = {tensor.storage for tensor in (*tables, source.parts[0])}
    is_apart = len(storages) > len(tables) and all(map(_is_whole, tables))
    is_repaid = grad.values.size >= _MANY_ELEMENTS and selection.is_acceleratable(type_)
    if backend is None or not (is_alike and is_apart and is_repaid):
        return False
    if not 0 <= grad.indices[0] <= grad.indices[-1] < type_.shape[0]:
        return False

    def work() -> None:
        for table in tables:
            table.storage.flat()
        use_pool()
        weight, *states = (table.modify() for table in tables)
        backend.update_rows(op, [weight, np.ascontiguousarray(grad.values), *states], grad.indices)

    for table in tables:
        preserve(table)
    engine.push(work, [*tables, *source.parts], tables)
    return True


def _with_every_row(array: Array) -> Tensor | SparseTensor:
    """Has a row_sparse array store all its rows from now on, so that no later step inserts any."""
    tensor = array.tensor
    if isinstance(_table(tensor), SparseTensor):
        shape = tensor.type.shape
        whole = Compressed(shape, read_ordered(tensor).dense(), np.arange(shape[0], dtype="i8"))
        array.tensor = SparseTensor(whole, copy=False)
    return array.tensor


def _write_rows(rows: np.ndarray, values: np.ndarray, elements: np.ndarray) -> None:
    quietly(elements.__setitem__, rows, values)


def _is_whole(tensor: AnyTensor) -> bool:
    """Whether it is all of a storage, which no foreign code writes to."""
    return isinstance(tensor, Tensor) and tensor.offset is None and type(tensor.storage) is Storage


def _table(tensor: AnyTensor) -> Any:
    """The dense tensor behind a row_sparse one that stores every row in order; any other as it is."""
    if isinstance(tensor, SparseTensor) and tensor.type.stype == ROW_SPARSE:
        is_full = tensor.parts[1].type.size == tensor.type.shape[0] and tensor.is_ordered()
        return tensor.parts[0] if is_full else tensor
    return tensor


def refresh(copy: Array, original: AnyTensor) -> None:
    """`store`, but of a weight that is one lazy update ahead, only that update's rows are copied."""
    table, target = _table(original), _table(copy.tensor)
    if not (_is_whole(table) and table.storage in _latest):
        store(copy, original)
        return
    source, (rows, count) = table.storage, _latest[table.storage]
    noted = _copies.get(target.storage) if _is_whole(target) else None
    # How many writes the copy has seen, unless it was itself written to since.
    seen = noted[1] if noted and noted[::2] == (ref(source), target.storage.writes) else None
    if source.writes == count and seen == count - 1:
        modify(target, lambda old, new: quietly(old.__setitem__, rows, new[rows]), [table])
        _latest[target.storage] = rows, target.storage.writes  # for copies of the copy
    elif seen != source.writes:
        store(copy, original)
    if _is_whole(target := _table(copy.tensor)):
        _copies[target.storage] = ref(source), source.writes, target.storage.writes
