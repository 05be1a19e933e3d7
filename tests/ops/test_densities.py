"""Densities against SciPy's, and the Hawkes likelihood against its definition."""

import numpy as np
import pytest
from ops.harness import assert_close, call, gradient
from scipy import integrate, stats

import mxnet as mx
from remx.core.errors import MXNetError

LAWS = {
    "uniform": ([[0, 1], [2.5, 4]], lambda x, low, high: stats.uniform.pdf(x, low, high - low)),
    "normal": ([[0, 1], [2, 0.5]], stats.norm.pdf),
    "gamma": ([[1, 2.5], [2, 0.5]], lambda x, a, rate: stats.gamma.pdf(x, a, scale=1 / rate)),
    "exponential": ([[2, 0.5]], lambda x, rate: stats.expon.pdf(x, scale=1 / rate)),
    "poisson": ([[0, 2.5]], stats.poisson.pmf),
    "negative_binomial": ([[3, 1.5], [0.25, 1]], stats.nbinom.pmf),
    "generalized_negative_binomial": (
        [[3, 1.5], [0.25, 2]],
        lambda x, mu, alpha: stats.nbinom.pmf(x, 1 / alpha, 1 / (1 + mu * alpha)),
    ),
}


@pytest.mark.parametrize("law", LAWS)
def test_densities_inside_at_the_edge_of_and_outside_the_support(law):
    parameters, density = LAWS[law]
    parameters, x = np.array(parameters, float), np.tile([-1.0, 0, 1, 2, 5], (2, 1))
    expected = density(x, *parameters[..., None])
    assert_close(call(f"random_pdf_{law}", x, *parameters), expected, 1e-12)
    assert_close(np.exp(call(f"random_pdf_{law}", x, *parameters, is_log=True)), expected, 1e-12)


def test_a_sample_outside_the_support_adds_nothing_to_the_gradient():
    found = gradient("random_pdf_gamma", [[-1, 2]], [2], [3], position=1)
    assert_close(found, gradient("random_pdf_gamma", [[2]], [2], [3], position=1))


def test_dirichlet_density():
    x, alpha = np.array([[0.25, 0.25, 0.5], [0.125, 0.75, 0.125]]), np.array([1, 2.5, 4])
    assert_close(call("random_pdf_dirichlet", x, alpha), stats.dirichlet.pdf(x.T, alpha))


def test_unique_zipfian_rows_are_distinct_and_start_by_the_law():
    classes, trials = call("_sample_unique_zipfian", range_max=4, shape=(1500, 4))
    assert np.all(np.sort(classes) == np.arange(4)) and trials.min() == 4 < trials.max()
    assert_close(np.bincount(classes[:, 0]) / 1500, np.diff(np.log(range(1, 6))) / np.log(5), 0.04)


def test_rand_zipfian_draws_the_counts_that_it_expects():
    mx.random.seed(0)
    expected, true = 4000 * np.diff(np.log(range(1, 7))) / np.log(6), mx.nd.array([4, 0])
    symbols = mx.sym.Group(mx.sym.contrib.rand_zipfian(mx.sym.var("true"), 4000, 5))
    for results in (mx.nd.contrib.rand_zipfian(true, 4000, 5), symbols.eval(true=true)):
        drawn, of_true, of_drawn = (x.asnumpy() for x in results)
        assert_close(np.bincount(drawn), expected, 0.07)
        assert_close(of_true, expected[[4, 0]])
        assert_close(of_drawn, expected[drawn])


def test_hawkes_likelihood_ignores_padding_and_checks_marks():
    lda, state = np.array([[1.5, 2], [0.5, 1]]), np.array([[0.5, 0.7], [0, 2]])
    alpha, beta, ends = np.array([0.2, 0.6]), np.array([1.0, 2]), np.array([5.0, 3])
    lags = np.array([[1, 0.5, 0.25, 1, 0.5], [0.5, 1, np.nan, 9, 9]])
    marks = np.array([[0, 1, 0, 0, 0], [1, 1, 7, -1, 0]], np.int32)
    found, final = call("_contrib_hawkesll", lda, alpha, beta, state, lags, marks, [5, 2], ends)
    for n, length in enumerate([5, 2]):
        events = list(zip(lags[n, :length].cumsum(), marks[n]))

        def memory(t, n=n, events=events):
            jumps = [np.eye(2)[k] * np.exp(beta * (s - t)) for s, k in events if s < t]
            return state[n] * np.exp(-beta * t) + sum(jumps)

        def intensity(t, n=n):
            return lda[n] + alpha * beta * memory(t)

        breaks = [t for t, _ in events]
        total = integrate.quad(lambda t: intensity(t).sum(), 0, ends[n], points=breaks)[0]
        assert_close(found[n], sum(np.log(intensity(t)[k]) for t, k in events) - total)
        assert_close(final[n], memory(ends[n]))
    with pytest.raises(MXNetError, match="every mark"):
        call("_contrib_hawkesll", lda, alpha, beta, state, lags, marks, [5, 3], ends)
