"""Linear algebra against its defining equations, NumPy and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from ops.harness import assert_close, call, eagerly, gradient, run

from remx.core.errors import MXNetError
from remx.graph.op import find_op


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def flipped(x):
    return x.swapaxes(-1, -2)


def definite(*shape):
    return normal(*shape) @ flipped(normal(*shape)) + np.eye(shape[-1])


def test_products():
    a, b, c = normal(4, 2, 3), normal(5, 2, 3), normal(4, 2, 5)
    found = call("linalg_gemm", a, b, c, transpose_b=True, alpha=2, beta=3, axis=0)
    assert_close(found, 2 * np.einsum("ibk,jbk->ibj", a, b) + 3 * c)
    assert_close(call("linalg_syrk", a, transpose=True, alpha=2), 2 * flipped(a) @ a)
    x, y = normal(2, 3), normal(4, 3)
    assert_close(call("khatri_rao", x, y, num_args=2), scipy.linalg.khatri_rao(x, y))


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("flags", list(itertools.product((False, True), repeat=3)), ids=str)
def test_triangular_products_and_solutions_read_one_triangle(count, flags):
    transpose, rightside, lower = flags
    options = {"transpose": transpose, "rightside": rightside, "lower": lower}
    a, b = definite(count, 3, 3), normal(count, 3, 3)
    kept = np.tril(a) if lower else np.triu(a)
    a, factor = np.where(kept == 0, np.nan, a), flipped(kept) if transpose else kept
    product = b @ factor if rightside else factor @ b
    assert_close(call("linalg_trmm", a, b, alpha=2, **options), 2 * product)
    assert_close(call("linalg_trsm", a, product, alpha=2, **options), 2 * b)


def test_factorisations():
    a, wide = definite(2, 4, 4), normal(2, 3, 5)
    for lower in (True, False):
        factor = call("linalg_potrf", a, lower=lower)
        assert_close(factor[1], scipy.linalg.cholesky(a[1], lower=lower))
        assert_close(call("linalg_potri", factor, lower=lower), np.linalg.inv(a))
    q, factor = call("linalg_gelqf", wide)
    assert_close(np.tril(factor) @ q, wide)
    assert_close(q[0] @ q[0].T, np.eye(3))
    rows, values = call("linalg_syevd", a)
    assert_close(flipped(rows) @ (values[..., None] * rows), a)
    assert np.all(np.diff(values) > 0) and np.all(rows.max(-1) > -rows.min(-1))


@pytest.mark.parametrize(
    "name, options", [("potrf", {}), ("potrf", {"lower": False}), ("syevd", {})]
)
def test_symmetric_gradients(name, options):
    function = eagerly(find_op(f"linalg_{name}").parse(options))
    a, step = definite(2, 4, 4), 1e-7 * definite(4, 4)
    heads = [normal(*y.shape) for y in run(function, [a])[0]]
    (found,) = run(function, [a], [0], heads)[2]
    after, before = (
        sum(np.sum(y * head) for y, head in zip(run(function, [x])[0], heads))
        for x in (a + step, a - step)
    )
    assert_close(found, flipped(found))
    assert np.sum(found * step) == pytest.approx((after - before) / 2, rel=1e-5)


def test_determinants_and_inverses():
    a = np.array([[[1.0, 2], [3, 4]], [[1, 2], [2, 4]]])
    assert_close(call("linalg_det", a), [-2, 0])
    assert_close(call("linalg_slogdet", a), [[-1, 0], [np.log(2), -np.inf]])
    assert_close(call("linalg_inverse", a[0]), [[-2, 1], [1.5, -0.5]])
    assert_close(gradient("linalg_det", a), [[[4, -3], [-2, 1]], [[4, -2], [-2, 1]]])
    assert_close(gradient("linalg_det", a[1]), [[4, -2], [-2, 1]])
    assert_close(gradient("linalg_slogdet", a[1]), np.zeros((2, 2)))


def test_diagonals_and_triangles():
    a = np.arange(1.0, 10).reshape(3, 3)
    assert_close(call("linalg_extractdiag", a, offset=-1), [4, 8])
    assert_close(call("linalg_makediag", [1, 2], offset=1), np.diag([1, 2], 1))
    assert_close(call("linalg_extracttrian", a), [1, 4, 5, 7, 8, 9])
    assert_close(call("linalg_maketrian", [2, 3, 6], offset=1), np.triu(a, 1))
    assert_close(call("linalg_sumlogdiag", a), np.log(45))


def test_upper_triangles_are_packed_by_column():
    a = np.arange(16.0).reshape(4, 4)
    assert_close(call("linalg_extracttrian", a, offset=1), [1, 2, 6, 3, 7, 11])
    assert_close(
        call("linalg_maketrian", [1, 2, 3, 4, 5, 6], lower=False), [[1, 2, 4], [0, 3, 5], [0, 0, 6]]
    )


@pytest.mark.parametrize(
    "name, a, message",
    [
        ("potrf", [[1, 2], [2, 1]], "not positive definite"),
        ("inverse", [[1, 2], [2, 4]], "singular"),
        ("det", [[1, 2]], "square"),
        ("gelqf", [[1], [2]], "more rows"),
        ("maketrian", [1, 2], "fill a triangle"),
        ("syevd", [1, 2], "two dimensions"),
    ],
)
def test_unsuitable_matrices_are_refused(name, a, message):
    with pytest.raises(MXNetError, match=message):
        call(f"linalg_{name}", a)


@pytest.mark.parametrize("scale", [1, 3, 7, 11, 0.1])
def test_the_first_of_equally_large_elements_gives_an_eigenvector_its_sign(scale):
    rows = np.array([[2, -2, -1], [2, 1, 2], [-1, -2, 2]]) / 3 * [[1], [1], [-1]]
    assert_close(call("linalg_syevd", rows.T @ np.diag([1, 2, 4]) @ rows * scale)[0], rows)
