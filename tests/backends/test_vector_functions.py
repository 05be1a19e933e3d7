"""The compiled elementary and special functions, over all of float32 and float64."""

import numpy as np
import pytest
from compiler.ways import kernel_names, run
from scipy import special

import mxnet as mx

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 1e-45, -1e-45, 88.72, 88.73, -103.9, 3.4e38]
IN_FLOAT64 = ["exp", "expm1", "log", "log1p", "tanh", "erf", "arcsin", "arccos", "arctan"]
IN_FLOAT32 = ["log2", "log10", "cbrt", "sin", "cos", "tan", "sinh", "cosh"]
IN_FLOAT32 += ["arcsinh", "arccosh", "arctanh"]


def assert_same_signs(found, expected):
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[is_number]), np.signbit(expected[is_number]))


@pytest.mark.parametrize("name", IN_FLOAT64 + IN_FLOAT32)
@pytest.mark.needs("llvm")
def test_the_whole_range(name, plans):
    every_exponent = np.arange(0, 2**32, 20011, dtype=np.uint64).astype(np.uint32).view("f4")
    dense = [np.linspace(-reach, reach, 50_001, dtype="f4") for reach in (1, 5, 110)]
    x = np.concatenate([np.array(SPECIAL, "f4"), every_exponent, *dense])
    (found,) = run(lambda F, x: getattr(F, name)(x), [x], "hybridized")
    assert kernel_names(plans) == [f"llvm:loop:{name}"]
    with np.errstate(all="ignore"):
        expected = getattr(special if name == "erf" else np, name)(x.astype("f8")).astype("f4")
    np.testing.assert_allclose(found, expected, rtol=6e-7, atol=3e-45)
    assert_same_signs(found, expected)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@pytest.mark.needs("llvm")
def test_angles_near_whole_quarter_turns(name):
    x = (np.geomspace(1, 1e7, 20_000).round() * np.pi / 2).astype("f4")
    (found,) = run(lambda F, x: getattr(F, name)(x), [x], "hybridized")
    np.testing.assert_allclose(found, getattr(np, name)(x.astype("f8")), rtol=6e-7)


@pytest.mark.parametrize("name", ["power", "hypot", "arctan2", "copysign"])
@pytest.mark.needs("llvm")
def test_all_pairs(name, plans):
    every_exponent = np.arange(0, 2**32, 20_000_003, dtype=np.uint64).astype(np.uint32).view("f4")
    near_one = 1 + np.geomspace(1e-7, 0.5, 20) * [[1], [-1]]
    parts = [SPECIAL, every_exponent[~np.isnan(every_exponent)], np.arange(-9, 9, 0.25), *near_one]
    x, y = np.meshgrid(*[np.concatenate(parts).astype("f4")] * 2)
    found = getattr(mx.np, name)(mx.np.array(x), mx.np.array(y)).asnumpy()
    assert [kernel.startswith("llvm:loop") for kernel in kernel_names(plans)] == [True]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype("f8"), y.astype("f8")).astype("f4")
    np.testing.assert_allclose(found, expected, rtol=6e-7, atol=3e-45)
    assert_same_signs(found, expected)


@pytest.mark.needs("llvm")
def test_whole_powers_and_their_logarithms_are_exact():
    bases, exponents = np.meshgrid(np.arange(-10, 11, dtype="f4"), np.arange(8, dtype="f4"))
    found = (mx.nd.array(bases).tile(200) ** mx.nd.array(exponents).tile(200)).asnumpy()[:, :21]
    np.testing.assert_array_equal(found, bases.astype(int) ** exponents.astype(int))
    for name, base, count in [("log2", 2, 127), ("log10", 10, 11)]:
        powers = np.array([base**n for n in range(count)], "f4")
        (found,) = run(lambda F, x: getattr(F, name)(x), [powers], "hybridized")  # noqa: B023
        np.testing.assert_array_equal(found, np.arange(count))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 6e-7), ("float64", 1e-15)])
@pytest.mark.needs("llvm")
def test_sigmoid(plans, dtype, tolerance):
    dense = [np.linspace(-reach, reach, 20_001) for reach in (1, 20, 100, 750)]
    x = np.concatenate([SPECIAL, [-3.4e38], *dense]).astype(dtype)
    (found,) = run(lambda F, x: F.sigmoid(x), [x], "hybridized", dtype)
    assert kernel_names(plans) == ["llvm:loop:sigmoid"]
    expected = special.expit(x.astype("f8")).astype(dtype)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=np.finfo(dtype).tiny / 2)
    np.testing.assert_array_equal(found[:4], [0.5, 0.5, 1, 0])


@pytest.mark.needs("llvm")
def test_erfinv(plans):
    ends = np.geomspace(2.0**-24, 1, 5000)
    x = np.concatenate([SPECIAL, np.linspace(-1.1, 1.1, 20_001), ends**5, 1 - ends]).astype("f4")
    (found,) = run(lambda F, x: F.erfinv(x), [x], "hybridized")
    assert kernel_names(plans) == ["llvm:loop:erfinv"]
    np.testing.assert_allclose(found, special.erfinv(x.astype("f8")), rtol=6e-7, atol=3e-45)


@pytest.mark.needs("llvm")
def test_gammaln(plans):
    every_exponent = np.arange(0, 2**32, 20011, dtype=np.uint64).astype(np.uint32).view("f4")
    x = np.concatenate([np.array(SPECIAL, "f4"), every_exponent, np.arange(-12, 12, 2**-11, "f4")])
    (found,) = run(lambda F, x: F.gammaln(x), [x], "hybridized")
    assert kernel_names(plans) == ["llvm:loop:gammaln"]
    with np.errstate(all="ignore"):
        expected = special.gammaln(x.astype("f8")).astype("f4")
    np.testing.assert_allclose(found[~(x < 0)], expected[~(x < 0)], rtol=1e-6)
    np.testing.assert_allclose(found[x < 0], expected[x < 0], rtol=1e-6, atol=3e-6)


@pytest.mark.parametrize("name", IN_FLOAT64)
@pytest.mark.needs("llvm")
def test_the_whole_range_of_float64(name, plans):
    every_exponent = (np.arange(100_003, dtype=np.uint64) * np.uint64(2**64 // 100_003)).view("f8")
    dense = [np.linspace(-reach, reach, 20_001) for reach in (1, 7, 750)]
    x = np.concatenate([SPECIAL, [5e-324, 709.78, 709.79], every_exponent, *dense])
    (found,) = run(lambda F, x: getattr(F, name)(x), [x], "hybridized", "float64")
    assert kernel_names(plans) == [f"llvm:loop:{name}"]
    with np.errstate(all="ignore"):
        expected = getattr(special if name == "erf" else np, name)(x)
    np.testing.assert_allclose(found, expected, rtol=1e-15, atol=1e-323)
    assert_same_signs(found, expected)
