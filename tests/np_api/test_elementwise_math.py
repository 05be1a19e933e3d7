"""mx.np's elementwise functions against NumPy, and MXNet's dtype rules."""

import numpy as onp
import pytest

import mxnet as mx
from mxnet import np

UNARY = """abs fabs negative sign reciprocal square sqrt cbrt ceil floor trunc rint exp expm1
log log2 log10 log1p sin cos tan arcsin arccos arctan degrees radians deg2rad rad2deg sinh cosh tanh
arcsinh arccosh arctanh logical_not isnan isinf isposinf isneginf isfinite nan_to_num around"""
BINARY = """add subtract multiply divide mod power maximum minimum hypot arctan2 copysign
equal not_equal less less_equal greater greater_equal"""
SPECIAL = onp.array([-onp.inf, -2.5, -0.5, 0, 0.3, 1.5, 2.5, onp.inf, onp.nan], "float32")


def typed(values, dtype):
    return np.array(values, dtype=dtype)


def assert_like(found, expected):
    assert (found.shape, found.dtype) == (onp.shape(expected), expected.dtype)
    onp.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("name", UNARY.split())
def test_unary_functions_on_special_values_scalars_and_empty_arrays(name):
    for x in (SPECIAL, SPECIAL[4:5].reshape(()), onp.zeros((2, 0), "float32")):
        with onp.errstate(all="ignore"):
            assert_like(getattr(np, name)(np.array(x)), getattr(onp, name)(x))


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_functions_broadcast_and_take_a_number_on_either_side(name):
    a, b = onp.array([[-1.5], [2]], "float32"), onp.array([2, 0.5, -3], "float32")
    ours, theirs = getattr(np, name), getattr(onp, name)
    with onp.errstate(all="ignore"):
        assert_like(ours(np.array(a), np.array(b)), theirs(a, b))
        assert_like(ours(np.array(a), 2), theirs(a, 2))
        assert_like(ours(2, np.array(b)), theirs(2, b))
    assert ours(3, 2) == theirs(3, 2)


@pytest.mark.parametrize("name", ["lcm", "bitwise_and", "bitwise_or", "bitwise_xor"])
def test_functions_of_integers_refuse_floats(name):
    a = onp.array([6, -9, 20], "int32")
    ours, theirs = getattr(np, name), getattr(onp, name)
    assert_like(ours(typed(a, "int32"), typed(a[::-1], "int32")), theirs(a, a[::-1]))
    assert_like(ours(12, typed(a, "int32")), theirs(12, a))
    with pytest.raises(mx.MXNetError, match="needs integers"):
        ours(np.array([1.0]), 2)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("int64", "float16", "float16"),
        ("float16", "float32", "float32"),
        ("float64", "float32", "float64"),
        ("bool", "int8", "int8"),
        ("uint8", "int8", "int16"),
        ("int32", "int64", "int64"),
    ],
)
def test_mixed_dtypes_promote_whatever_the_rank(first, second, result):
    for a, b in (([1], [3]), (1, [3]), ([1], 3)):
        assert_like(typed(a, first) - typed(b, second), onp.array([-2], result))


def test_integers_become_floats_only_where_a_fraction_would_be_lost():
    whole = typed([1, 4], "int32")
    assert_like(whole * 2.0, onp.array([2, 8], "int32"))
    assert_like(whole * 0.5, onp.array([0.5, 2]))
    assert_like(whole / 2, onp.array([0.5, 2], "float32"))
    assert_like(np.sqrt(whole), onp.array([1, 2], "float32"))
    assert_like((whole > 1.5) + 1, onp.array([1, 2], "int64"))


def test_comparisons_with_numbers_are_exact():
    assert np.array(0.1) == 0.1
    assert typed(2**60 + 1, "int64") != 2**60
    assert typed(200, "uint8") > -1


def test_each_gradient_has_its_own_inputs_dtype_and_shape():
    a, b = typed([[1], [2]], "float16"), typed([3, 4, 5], "float64")
    a.attach_grad()
    b.attach_grad()
    with mx.autograd.record():
        product = a * b
    product.backward()
    assert_like(a.grad, onp.full((2, 1), 12, "float16"))
    assert_like(b.grad, onp.full(3, 3.0))


def test_clip_takes_numbers_arrays_and_open_ends():
    x = np.array([1, 5, 9])
    assert np.clip(x, None, 4).tolist() == [1, 4, 4]
    assert np.clip(x, np.array([2, 6, 0]), 8).tolist() == [2, 6, 8]
    with pytest.raises(ValueError, match="a_min"):
        np.clip(x, None, None)


def test_options_that_would_be_ignored_are_refused():
    x = np.array([1])
    assert np.add(x, x, where=True, casting="same_kind").tolist() == [2]
    with pytest.raises(NotImplementedError, match="where"):
        np.add(x, x, where=False)
    with pytest.raises(TypeError, match="colour"):
        np.sin(x, colour=1)
