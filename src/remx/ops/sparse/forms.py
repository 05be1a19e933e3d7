"""The sparse forms of general operators: a storage rule and a kernel for each.

A kernel may answer in any storage type and a wider dtype, which the caller converts.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from remx.core.sparse import Compressed, densified, merged_keys, rows_of
from remx.core.types import CSR, DENSE, ROW_SPARSE
from remx.graph.op import find_op
from remx.ops.primitives.linear import scatter_add
from remx.ops.sparse.operators import stored_sum
from remx.ops.sparse.products import is_csr
from remx.ops.tensor.indexing import valid_positions
from remx.ops.tensor.reduce import accumulator

Rule = Callable[..., Any]


def _attach(name: str, method: str, rule: Rule) -> None:
    """Subclasses compute something else, so they keep the method that they had."""
    definition = find_op(name)
    inherited = getattr(definition, method)

    def dispatch(op: Any, *inputs: Any) -> Any:
        return (rule if type(op) is definition else inherited)(op, *inputs)

    setattr(definition, method, dispatch)


def form(names: str, stypes: Rule | None = None) -> Callable[[Rule], Rule]:
    """Makes a function the operators' `compute_sparse`. Without `stypes`, results are dense."""

    def attach(kernel: Rule) -> Rule:
        for name in names.split():
            _attach(name, "compute_sparse", kernel)
            if stypes:
                _attach(name, "stypes", stypes)
        return kernel

    return attach


@form("_copy BlockGrad make_loss _contrib_gradientmultiplier", lambda op, data: data)
def _unchanged(op: Any, data: Compressed) -> Compressed:
    return data


@form("zeros_like")
def _nothing_stored(op: Any, data: Compressed) -> Compressed:
    return Compressed.zeros(data.shape, data.values.dtype, data.stype)


@form("shape_array size_array")
def _from_shape(op: Any, data: Compressed) -> Any:
    return op.compute(np.broadcast_to(np.False_, data.shape))


@form("add_n")
def _merged(op: Any, *terms: Any) -> Any:
    if any(getattr(term, "stype", DENSE) != ROW_SPARSE for term in terms):
        return NotImplemented
    shape, (rows, slots) = terms[0].shape, merged_keys(terms)
    values = np.concatenate([term.values for term in terms])
    sums = scatter_add(values.reshape(1, len(slots), math.prod(shape[1:])), slots, len(rows))
    return Compressed(shape, sums.reshape(len(rows), *shape[1:]), rows)


@form("sum")
def _sum(op: Any, data: Compressed) -> Any:
    return stored_sum(data, data.values, op.reduced_axes(len(data.shape)))


@form("mean")
def _mean(op: Any, data: Compressed) -> Any:
    return _sum(op, data) / op.count(data.shape)


@form("norm")
def _norm(op: Any, data: Compressed) -> Any:
    sizes = np.abs(data.values.astype(accumulator(data.values.dtype)))
    axes = op.reduced_axes(len(data.shape))
    if op.ord == 1:
        return stored_sum(data, sizes, axes)
    return np.sqrt(stored_sum(data, np.square(sizes, dtype=np.float64), axes))


def _is_unstepped(op: Any) -> bool:
    return set(op.step) <= {None, 1}


@form("slice", lambda op, data: CSR if data == CSR and _is_unstepped(op) else DENSE)
def _slice(op: Any, data: Compressed) -> Any:
    window = op.primitive(data.shape)
    rows = window.starts[0] + np.arange(window.shape[0]) * window.steps[0]
    if not (is_csr(data) and _is_unstepped(op)):
        key = (slice(None), *window.index()[1:])
        return rows_of(data, rows)[key]
    band: Any = data.csr_rows(rows)
    columns = band.indices - window.starts[1]
    kept = np.flatnonzero((columns >= 0) & (columns < window.shape[1]))
    indptr = np.searchsorted(kept, band.indptr).astype(np.int64)
    return Compressed(window.shape, band.values[kept], columns[kept], indptr)


@form("take", lambda op, a, indices: CSR if (a, indices, op.axis) == (CSR, DENSE, 0) else DENSE)
def _take(op: Any, a: Any, indices: Any) -> Any:
    if op.axis != 0:
        return NotImplemented
    rows = valid_positions(densified(indices), a.shape[0], op.mode)
    return a.csr_rows(rows) if is_csr(a) and len(indices.shape) == 1 else rows_of(a, rows)


@form("Concat", lambda op, *parts: CSR if set(parts) == {CSR} and op.dim == 0 else DENSE)
def _stacked_rows(op: Any, *parts: Any) -> Any:
    if op.dim != 0 or not all(map(is_csr, parts)):
        return NotImplemented
    lengths = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)])
    return Compressed(
        (len(lengths) - 1, parts[0].shape[1]),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.indices for part in parts]),
        np.cumsum(lengths, dtype=np.int64),
    )
