"""Matrix products with a short side, which read their operands in place."""

import numpy as np
import pytest
from backends.terms import assert_within_terms
from compiler.ways import Function, kernel_names, normal, run

import mxnet as mx

pytestmark = pytest.mark.needs("llvm")

# Matrices, rows, depth and columns; which operands are transposed; and the kernel.
CASES = [
    ((3, 1, 70, 300), "", "rows"),
    ((1, 3, 4200, 100), "", "rows"),
    ((2, 2100, 40, 1), "a", "rows"),
    ((2, 5, 2, 333), "a", "rows"),
    ((1, 18, 131, 1021), "", "rows staged"),
    ((1, 4, 16, 5001), "b", "rows staged"),
    ((1, 1021, 131, 18), "a", "rows staged"),
    ((3, 1, 77, 19), "b", "dots"),
    ((2, 131, 300, 1), "", "dots"),
    ((1, 3, 9001, 5), "b", "dots"),
]


def product(a, b, flags):
    a, b = (x.swapaxes(1, 2) if name in flags else x for name, x in zip("ab", (a, b)))
    options = {"transpose_a": "a" in flags, "transpose_b": "b" in flags}
    return mx.nd.batch_dot(mx.nd.array(a), mx.nd.array(b), **options).asnumpy()


@pytest.mark.parametrize(("sizes", "flags", "kernel"), CASES)
def test_each_result_has_only_its_own_terms(sizes, flags, kernel, plans):
    count, rows, depth, columns = sizes
    a, b = normal((count, rows, depth), (count, depth, columns))
    for marker in (1, 1e20, np.inf, np.nan):
        a[0, -1, 0] = b[-1, -1, -1] = marker
        with np.errstate(invalid="ignore"):
            expected, terms = a.astype("f8") @ b, abs(a).astype("f8") @ abs(b)
        assert_within_terms(product(a, b, flags), expected, terms, str(marker), 1e-5)
    assert f"llvm:matmul:{kernel}" in kernel_names(plans)


@pytest.mark.parametrize("flags", ["a", "b"])
def test_a_long_sum_does_not_drift(flags):
    a, b = np.full((1, 2, 1_000_000), 0.1, "f4"), np.ones((1, 1_000_000, 2), "f4")
    np.testing.assert_allclose(product(a, b, flags), 100_000, 1e-5)


def test_attention_over_growing_lengths_shares_its_plans(plans):
    def attend(F, query, keys, bias):
        return F.batch_dot(F.tanh(F.batch_dot(query, keys, transpose_b=True) + bias), keys)

    block = mx.gluon.nn.HybridLambda(attend)
    block.hybridize()
    for length in range(20, 60):
        query, keys, bias = normal((3, 1, 40), (3, length, 40), (3, 1, length))
        expected = np.tanh(query.astype("f8") @ keys.swapaxes(1, 2) + bias) @ keys
        found = block(*map(mx.nd.array, (query, keys, bias))).asnumpy()
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert len({id(plan) for plan in plans}) < 6
    assert {"llvm:matmul:dots", "llvm:matmul:rows"} <= set(kernel_names(plans))


def test_a_large_weight_has_one_form_for_few_rows_and_many(plans):
    (weight,) = normal((1031, 1100))
    block = Function(lambda F, x, w: F.dot(F.relu(x), w), [None, mx.nd.array(weight)], 1)
    for rows in (40, 1, 2, 5, 11):
        (x,) = normal((rows, 1031))
        found, x = block(mx.nd.array(x)).asnumpy(), x.clip(0).astype("f8")
        assert_within_terms(found, x @ weight, x @ abs(weight))
    assert {name.split()[0] for name in kernel_names(plans) if "matmul" in name} == {
        "llvm:matmul:packed"
    }


def test_the_steps_of_an_unrolled_network_share_a_packed_weight(plans):
    def unrolled(F, x, w):
        for _ in range(12):
            x = F.dot(x, w) / 16
        return x

    x, weight = normal((24, 256), (256, 256))
    (found,) = run(unrolled, [x, weight], "hybridized", given=2)
    expected = x @ np.linalg.matrix_power(weight.astype("f8") / 16, 12)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    names = kernel_names(plans)
    assert sum("matmul:packed" in name for name in names) == 12
    assert sum(name.startswith("llvm:pack") for name in names) == 1
