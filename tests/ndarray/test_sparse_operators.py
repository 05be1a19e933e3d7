import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, nd
from mxnet.test_utils import rand_sparse_ndarray

D, R, C = STYPES = "default", "row_sparse", "csr"
sparse_types = pytest.mark.parametrize("stype", [R, C])


def holes(*shape, seed=0):
    """Values with scattered zeros, an empty row and an empty column."""
    rng = np.random.default_rng(seed)
    values = (rng.uniform(-1, 1, shape) * (rng.random(shape) < 0.6)).astype("float32")
    values[seed % shape[0]] = values[..., seed % shape[-1]] = 0
    return values


def stored(values, stype):
    return nd.array(values, dtype=values.dtype).tostype(stype)


def check(array, stype, expected):
    assert array.stype == stype
    assert_allclose(array.asnumpy(), expected, rtol=1e-5, atol=1e-6)
    if stype != D:
        array.check_format()


A, B = holes(5, 4), holes(5, 4, seed=1)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(STYPES, STYPES)))
def test_conversions_and_copies(source, target):
    check(stored(A, source).tostype(target), target, A)
    check(stored(A, source).copyto(stored(B.astype("float64"), target)), target, A)
    like = nd._internal._identity_with_attr_like_rhs(stored(A, source), stored(B, target))
    check(like, target, A)


@sparse_types
def test_a_formula_stays_sparse_only_if_it_keeps_zero(stype):
    x = stored(A, stype)
    for keeps, function in [
        (True, lambda x: x + 0), (False, lambda x: x + 1), (True, lambda x: x - 0),
        (True, lambda x: -abs(x) * 3 / 2), (True, lambda x: x > 0.5), (False, lambda x: x > -0.5),
        (True, lambda x: x.clip(-0.5, 0.5)), (False, lambda x: x.clip(0.25, 0.5)),
    ]:  # fmt: skip
        check(function(x), stype if keeps else D, function(A))
    check(x.tanh(), stype, np.tanh(A))
    check(x.cos(), D, np.cos(A))


@pytest.mark.parametrize(("left", "right"), list(itertools.product([R, C], STYPES)))
def test_arithmetic_between_arrays(left, right):
    x, y = stored(A, left), stored(B, right)
    alike = left if left == right else D
    check(x + y, alike, A + B)
    check(nd.sparse.subtract(x, y), alike, A - B)
    check(nd.add_n(x, y, x), R if alike == R else D, A + B + A)
    check(x * y, left if right in (left, D) else D, A * B)
    x -= y
    check(x, left, A - B)


def test_a_csr_matrix_is_scaled_by_vectors():
    row, column = np.arange(1, 5), np.arange(1, 6)[:, None]
    check(stored(A, C) * nd.array(row), C, A * row)
    check(stored(A, C) / nd.array(column), C, A / column)
    check(stored(A, C) * nd.ones((2, 1, 1)), D, np.stack([A, A]))


def test_scatter_operators_touch_only_what_is_stored():
    rows = A.any(1, keepdims=True)
    check(nd._internal._scatter_plus_scalar(stored(A, C), 2), C, A + 2 * (A != 0))
    check(nd._internal._scatter_minus_scalar(stored(A, R), 2), R, A - 2 * rows)
    divisor = (B + 2) * rows
    check(nd._internal._scatter_elemwise_div(stored(A, R), stored(divisor, R)), R, A / (B + 2))


@sparse_types
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reductions(stype, axis):
    x, kept = stored(A, stype), {"axis": axis, "keepdims": True}
    check(x.sum(**kept), D, A.sum(**kept))
    check(x.mean(**kept), D, A.mean(**kept))
    check(x.norm(**kept), D, np.linalg.norm(A, **kept))
    squares = nd._internal._square_sum(x, **kept)
    check(squares, R if (stype, axis) == (R, 1) else D, (A * A).sum(**kept))
    assert_array_equal(nd.contrib.getnnz(x, axis=axis), np.count_nonzero(A, axis))


def test_rows_are_sliced_taken_joined_and_retained():
    x = stored(A, C)
    check(x.slice((1, 1), (4, 3)), C, A[1:4, 1:3])
    check(x.slice((4, 0), (0, 4), (-2, 3)), D, A[4:0:-2, ::3])
    check(x.take(nd.array([4, 0, 4, 9])), C, A[[4, 0, 4, 4]])
    check(x.take(nd.array([[4], [1]])), D, A[[[4], [1]], :])
    check(nd.concat(x, stored(B, C), dim=0), C, np.concatenate([A, B]))
    check(stored(A, R).retain(nd.array([3, 0])), R, A * np.isin(range(5), [0, 3])[:, None])
    with pytest.raises(mx.MXNetError, match="no row 5"):
        stored(A, R).retain(nd.array([5]))


def test_kernels_accept_indices_in_any_order():
    x = nd.sparse.row_sparse_array((A[[4, 1]], [4, 1]), shape=A.shape)
    check(x + stored(B, R), R, x.asnumpy() + B)
    np.random.seed(0)
    y = rand_sparse_ndarray(A.shape, C, 0.7, shuffle_csr_indices=True)[0]
    check(y * stored(B, C), C, y.asnumpy() * B)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(STYPES, STYPES)))
@pytest.mark.parametrize(("flip_a", "flip_b"), list(itertools.product([False, True], repeat=2)))
def test_products_and_their_gradients(left, right, flip_a, flip_b):
    b, head = holes(4, 3, seed=2), holes(5, 3, seed=3)
    x, y = stored(A.T if flip_a else A, left), stored(b.T if flip_b else b, right)
    x.attach_grad(stype=D)
    y.attach_grad(stype=R)
    with autograd.record():
        z = nd.dot(x, y, flip_a, flip_b)
    z.backward(nd.array(head))
    gives_rows = left == C != right and flip_a and not flip_b
    check(z, R if gives_rows else C if (left, right, flip_a) == (D, C, False) else D, A @ b)
    check(x.grad, D, b @ head.T if flip_a else head @ b.T)
    check(y.grad, R, head.T @ A if flip_b else A.T @ head)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32"])
def test_products_keep_the_dtype_and_take_empty_factors(dtype):
    a = (A * 4).round().astype(dtype)
    for values, flip in itertools.product((a, a * 0), (False, True)):
        factor = np.ones(a.shape[not flip], dtype)
        result = nd.dot(stored(values, C), stored(factor, D), flip)
        assert result.dtype == np.dtype(dtype)
        assert_array_equal(result, (values.T if flip else values) @ factor)


def test_a_dense_layer_takes_csr_data():
    weight, bias = nd.array(B), nd.arange(5)
    weight.attach_grad()
    with autograd.record():
        result = nd.FullyConnected(stored(A, C), weight, bias, num_hidden=5)
    result.backward()
    check(result, D, A @ B.T + np.arange(5))
    check(weight.grad, D, np.ones((5, 5)) @ A)


@pytest.mark.parametrize("stype", STYPES)
def test_the_gradient_of_a_sum_of_squares(stype):
    x = stored(A, stype)
    x.attach_grad()
    with autograd.record():
        total = nd._internal._square_sum(x, axis=1)
    total.backward(nd.arange(5))
    check(x.grad, stype, 2 * A * np.arange(5)[:, None])
