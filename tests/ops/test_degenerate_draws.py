"""A parameter that is zero or NaN affects only its own samples."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

NAN, INF = np.nan, np.inf
CLASSIC, NUMPY = nd.random, mx.np.random
# A sampler, its ordinary parameters, and what each gives when it is 0, or None if that varies.
LAWS = [
    (CLASSIC.uniform, (1, 2), (None, None)),
    (CLASSIC.normal, (1, 2), (None, 1)),
    (CLASSIC.gamma, (2, 3), (0, 0)),
    (CLASSIC.exponential, (2,), (0,)),
    (nd.sample_exponential, (2,), (INF,)),
    (CLASSIC.poisson, (2,), (0,)),
    (CLASSIC.negative_binomial, (2, 0.5), (0, INF)),
    (CLASSIC.generalized_negative_binomial, (2, 0.5), (0, None)),
    *[(law, (1, 2), (None, 1)) for law in (NUMPY.normal, NUMPY.gumbel, NUMPY.logistic)],
    *[
        (law, (2,), (0,))
        for law in (NUMPY.exponential, NUMPY.rayleigh, NUMPY.power, NUMPY.chisquare)
    ],
    (NUMPY.lognormal, (0, 1), (None, 1)),
    (NUMPY.gamma, (2, 3), (0, 0)),
    (NUMPY.beta, (2, 3), (0, 1)),
    (NUMPY.pareto, (2,), (INF,)),
    (NUMPY.weibull, (2,), (None,)),
    (mx.npx.random.normal_n, (1, 2), (None, 1)),
]


@pytest.mark.parametrize("law, ordinary, at_zero", LAWS)
def test_zero_and_nan_stay_in_their_elements(law, ordinary, at_zero):
    array = mx.np.array if "numpy" in law.__module__ else nd.array
    for position, limit in enumerate(at_zero):
        parameters = np.outer(ordinary, np.ones(4))
        parameters[position, 1:] = NAN, 0, -0.0
        usual, unknown, *degenerate = law(*map(array, parameters)).asnumpy()
        assert np.isfinite(usual) and np.isnan(unknown) and not np.isnan(degenerate).any()
        assert limit is None or degenerate == [limit, limit]


def test_bernoulli_draws_beside_nan():
    assert mx.npx.random.bernoulli(mx.np.array([1, NAN, 0])).asnumpy().tolist() == [1, 0, 0]


@pytest.mark.parametrize("width, count", [(3, 1), (3, 5), (300, 1)])
def test_multinomial_rows_without_a_distribution(width, count):
    rows = np.zeros((4, width))
    rows[1:, 2] = NAN, INF, 1
    drawn, logarithms = nd.random.multinomial(nd.array(rows), (count,), get_prob=True)
    np.testing.assert_array_equal(drawn.asnumpy().T, [[0, 0, 0, 2]] * count)
    np.testing.assert_array_equal(logarithms.asnumpy().T, [[NAN, NAN, NAN, 0]] * count)


def test_a_negative_parameter_beside_nan_is_still_refused():
    with pytest.raises(mx.MXNetError, match="negative"):
        nd.sample_poisson(nd.array([NAN, -1]))


def test_multivariate_normal_beside_zero_and_nan_covariances():
    covariances = mx.np.array(np.multiply.outer([1, 0, NAN], np.eye(2)))
    usual, certain, unknown = NUMPY.multivariate_normal(mx.np.ones(2), covariances).asnumpy()
    assert np.isfinite(usual).all() and (certain == 1).all() and np.isnan(unknown).all()


def test_a_lone_gamma_parameter_cannot_be_zero():
    with pytest.raises(ValueError, match="cannot be 0"):
        NUMPY.gamma(0, 1)
