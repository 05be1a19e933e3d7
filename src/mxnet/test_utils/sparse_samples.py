"""Random sparse arrays, drawn from NumPy's global generator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet.context import Context
from mxnet.ndarray import sparse
from mxnet.test_utils.harness import default_dtype
from mxnet.test_utils.references import assign_each

Modifier = Callable[[Any], Any] | None


def _shuffled_within_rows(indices: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    rows = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    return indices[np.lexsort((np.random.random_sample(len(rows)), rows))]


def shuffle_csr_column_indices(csr: Any) -> None:
    """Permute the column indices in each row of a SciPy csr matrix. Its values do not move."""
    csr.indices[:] = _shuffled_within_rows(csr.indices, csr.indptr)
    csr.has_sorted_indices = csr.has_canonical_format = False


def _uniform_places(height: int, width: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns and row pointers for `count` elements, each place as likely as any other."""
    generator = np.random.default_rng(np.random.randint(2**31))
    flat = np.sort(generator.choice(height * width, count, replace=False))
    return flat % max(width, 1), np.searchsorted(flat, np.arange(height + 1) * width)


def _doubling_places(height: int, width: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The same for rows that fill their first 2, 4, 8, ... columns, and at least one."""
    if count < height:
        raise ValueError(f"powerlaw needs an element for each of {height} rows, but has {count}")
    most = np.minimum(2 ** np.minimum(np.arange(1, height + 1, dtype=np.int64), 62), width)
    extra = np.minimum(np.cumsum(most - 1), count - height)
    indptr = np.concatenate([[0], extra + np.arange(1, height + 1)])
    return np.arange(indptr[-1]) - np.repeat(indptr[:-1], np.diff(indptr)), indptr


_PLACES = {"uniform": _uniform_places, "powerlaw": _doubling_places}


def _values(shape: tuple[int, ...], fill: float | None, modifier: Modifier, dtype: Any) -> Any:
    values = np.random.random_sample(shape) if fill is None else np.full(shape, fill)
    return assign_each(values, modifier).astype(default_dtype() if dtype is None else dtype)


def rand_sparse_ndarray(
    shape: Sequence[int],
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[Any, tuple[Any, ...]]:
    """A sparse array and its parts: `(values, rows)`, or for csr `(indptr, indices, data)`.

    It stores the share `density` of its elements, or for row_sparse the rows `rsp_indices` if they
    are given. Values are `data_init` or from [0, 1), and pass through `modifier_func`.
    """
    density = np.random.rand() if density is None else density
    distribution = distribution or "uniform"
    if not 0 <= density <= 1:
        raise ValueError(f"density must lie from 0 to 1, not {density}")
    if stype not in ("csr", "row_sparse"):
        raise ValueError(f"stype must be 'csr' or 'row_sparse', not {stype!r}")
    if distribution not in (_PLACES if stype == "csr" else ["uniform"]):
        raise ValueError(f"a {stype} array cannot have the distribution {distribution!r}")
    if stype == "row_sparse":
        if rsp_indices is None:
            rsp_indices = np.flatnonzero(np.random.random_sample(shape[0]) < density)
        rows = np.unique(np.asarray(rsp_indices, np.int64))
        values = _values((len(rows), *shape[1:]), data_init, modifier_func, dtype)
        return sparse.row_sparse_array((values, rows), shape, ctx), (values, rows)
    height, width = map(int, shape)
    indices, indptr = _PLACES[distribution](height, width, int(height * width * density))
    if shuffle_csr_indices:
        indices = _shuffled_within_rows(indices, indptr)
    values = _values(indices.shape, data_init, modifier_func, dtype)
    matrix = sparse.csr_matrix((values, indices, indptr), shape, ctx)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def create_sparse_array(
    shape: Sequence[int],
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """The array alone from `rand_sparse_ndarray`."""
    options = (data_init, rsp_indices, modifier_func, shuffle_csr_indices)
    return rand_sparse_ndarray(shape, stype, density, dtype, None, *options)[0]


def create_sparse_array_zd(
    shape: Sequence[int],
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """`create_sparse_array` with the density required; zero is allowed."""
    return create_sparse_array(
        shape, stype, data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices
    )
