"""Random shapes, arrays and matrices, drawn from NumPy's global generator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.test_utils.harness import default_dtype
from mxnet.test_utils.references import assign_each
from mxnet.test_utils.sparse_samples import rand_sparse_ndarray

Shape = tuple[int, ...]


def _shape_within(limits: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple(int(np.random.randint(0 if allow_zero_size else 1, x + 1)) for x in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """A shape no larger than (dim0, dim1)."""
    return _shape_within((dim0, dim1), allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> Shape:
    """A shape no larger than (dim0, dim1, dim2)."""
    return _shape_within((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """A shape of `num_dim` dimensions, none larger than `dim`."""
    return _shape_within([dim] * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A point with whole coordinates; the high ends are excluded."""
    return np.random.randint(x_low, x_high), np.random.randint(y_low, y_high)


def random_arrays(*shapes: Shape) -> Any:
    """Standard normal float32 NumPy arrays: one, or a list for several shapes."""
    arrays = [np.asarray(np.random.standard_normal(shape), np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: Any = np.float32
) -> list[np.ndarray]:
    """A list of uniformly distributed NumPy arrays."""
    return [np.asarray(np.random.uniform(low, high, shape)).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` of the population's members, in random order."""
    return [population[i] for i in np.random.choice(len(population), k, replace=False)]


def rand_ndarray(
    shape: int | Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: Callable[[Any], Any] | None = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> NDArray:
    """An array of values from [0, 1), passed through `modifier_func`.

    Of a sparse one's rows or elements, about the share `density` is stored.
    """
    if stype != "default":
        options = (distribution, None, None, modifier_func, shuffle_csr_indices, ctx)
        return rand_sparse_ndarray(shape, stype, density, dtype, *options)[0]  # type: ignore[arg-type]
    values = assign_each(np.asarray(np.random.random_sample(shape)), modifier_func)
    return nd.array(values, ctx=ctx, dtype=default_dtype() if dtype is None else dtype)


def create_vector(size: int, dtype: Any = np.int64) -> NDArray:
    """0, 1, 2 and so on."""
    return nd.arange(0, size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = np.int64) -> NDArray:
    """A matrix whose elements are their row's number."""
    return create_vector(rows, dtype).reshape((rows, 1)).broadcast_to((rows, columns))


def get_identity_mat(size: int) -> NDArray:
    """The identity matrix."""
    return nd.array(np.eye(size))


def get_identity_mat_batch(size: int) -> NDArray:
    """A batch of two identity matrices."""
    return nd.array(np.stack([np.eye(size)] * 2))


def new_orthonormal_matrix_2d(n: int) -> np.ndarray:
    """A random matrix whose transpose is its inverse."""
    return np.linalg.qr(np.random.standard_normal((n, n)))[0]


def _distinct_eigenvalues(n: int) -> np.ndarray:
    return (np.arange(n) + np.random.uniform(1, 1.5, n)) * np.random.choice([-1, 1], n)


def new_sym_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """A random symmetric matrix with well separated eigenvalues."""
    basis = new_orthonormal_matrix_2d(n)
    return basis * _distinct_eigenvalues(n) @ basis.T


def new_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """A random matrix with real, well separated eigenvalues and well conditioned eigenvectors."""
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n) @ new_orthonormal_matrix_2d(n)
    return basis * _distinct_eigenvalues(n) @ np.linalg.inv(basis)


def _batch(make: Callable[[int], np.ndarray], shape: Shape) -> np.ndarray:
    return np.array([make(shape[-1]) for _ in np.ndindex(*shape[:-2])]).reshape(shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> np.ndarray:
    """A batch of `new_sym_matrix_with_real_eigvals_2d`."""
    return _batch(new_sym_matrix_with_real_eigvals_2d, shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> np.ndarray:
    """A batch of `new_matrix_with_real_eigvals_2d`."""
    return _batch(new_matrix_with_real_eigvals_2d, shape)
