"""np.linalg against NumPy."""

import numpy as onp
import pytest

import mxnet as mx
from mxnet import np

STACK = onp.random.default_rng(0).standard_normal((2, 3, 4))
SQUARE = STACK[..., :3] * 0.3 + onp.diag([2.0, 5, 9])
DEFINITE = STACK @ STACK.swapaxes(1, 2)


def ours(x):
    return np.array(x, dtype="float64") if isinstance(x, onp.ndarray) else x


def assert_close(found, expected):
    assert found.shape == onp.shape(expected)
    onp.testing.assert_allclose(found.asnumpy(), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("cholesky", [DEFINITE]),
        ("inv", [SQUARE]),
        ("det", [SQUARE[0]]),
        ("det", [onp.zeros((0, 2, 2))]),
        ("eigvals", [SQUARE]),
        ("eigvalsh", [SQUARE, "U"]),
        ("pinv", [STACK]),
        ("pinv", [STACK, onp.array([0.9, 0.0])]),
        ("solve", [SQUARE, STACK]),
        ("solve", [SQUARE[0], STACK[0, :, 0]]),
        ("tensorinv", [onp.kron(SQUARE[0], DEFINITE[0]).reshape(3, 3, 9)]),
        ("tensorsolve", [SQUARE[0].reshape(3, 1, 3), STACK[0, :, 0], (0, 1)]),
    ],
)
def test_functions(name, arguments):
    expected = getattr(onp.linalg, name)(*arguments)
    assert_close(getattr(np.linalg, name)(*map(ours, arguments)), expected)


@pytest.mark.parametrize("matrices", [STACK, STACK.swapaxes(1, 2)])
def test_singular_values_multiply_back(matrices):
    u, s, v = np.linalg.svd(ours(matrices))
    assert_close(s, onp.linalg.svd(matrices, compute_uv=False))
    assert_close(np.einsum("nik,nk,nkj->nij", u, s, v), matrices)


@pytest.mark.parametrize(("name", "matrix"), [("eig", SQUARE[0]), ("eigh", DEFINITE[0])])
def test_eigenvectors_are_unit_columns(name, matrix):
    values, vectors = getattr(np.linalg, name)(ours(matrix))
    assert_close(vectors * values, matrix @ vectors.asnumpy())
    assert_close(np.linalg.norm(vectors, axis=0), onp.ones(3))


@pytest.mark.parametrize(
    ("axis", "orders"),
    [
        (None, [None]),
        (1, [None, 0, 1, 2, -1.5, onp.inf, -onp.inf]),
        ((2, 0), [None, "fro", "nuc", 1, -1, 2, -2, onp.inf, -onp.inf]),
    ],
)
def test_norms_of_arrays_and_in_graphs(axis, orders):
    for order in orders:
        expected = onp.linalg.norm(STACK, order, axis, keepdims=True)
        assert_close(np.linalg.norm(ours(STACK), order, axis, keepdims=True), expected)
        graph = mx.sym.np.linalg.norm(mx.sym.var("x").as_np_ndarray(), order, axis, keepdims=True)
        assert_close(graph.as_nd_ndarray().eval(x=ours(STACK).as_nd_ndarray())[0], expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: np.linalg.solve(np.array([[1, 1], [1, 1]]), np.array([1, 2])), "ingular"),
        (lambda: np.linalg.cholesky(np.array([[-1]])), "positive definite"),
        (lambda: np.linalg.eig(np.array([[0, -1], [1, 0]]))[0], "complex"),
        (lambda: np.linalg.norm(np.array([[1, 2]]), 3), "no norm of order"),
    ],
)
def test_impossible_requests_say_why(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call().asnumpy()


def test_norms_of_many_large_float32_values_do_not_overflow():
    x = np.array(onp.full((40, 100), 1e30))
    onp.testing.assert_allclose(np.linalg.norm(x, axis=1).asnumpy(), onp.full(40, 1e31), rtol=1e-6)
