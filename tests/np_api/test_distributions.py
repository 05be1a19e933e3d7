"""np.random: the distributions against SciPy's, shapes, and reparameterised gradients."""

import numpy as onp
import pytest
from scipy import stats

import mxnet as mx
from mxnet import np, npx


@pytest.fixture(autouse=True)
def _seeded():
    mx.random.seed(3)


@pytest.mark.parametrize(
    ("name", "parameters", "truth"),
    [
        ("uniform", (1, 3), stats.uniform(1, 2)),
        ("normal", (1, 3), stats.norm(1, 3)),
        ("lognormal", (0, 0.5), stats.lognorm(0.5)),
        ("logistic", (1, 3), stats.logistic(1, 3)),
        ("gumbel", (1, 3), stats.gumbel_r(1, 3)),
        ("exponential", (3,), stats.expon(0, 3)),
        ("rayleigh", (3,), stats.rayleigh(0, 3)),
        ("weibull", (3,), stats.weibull_min(3)),
        ("pareto", (3,), stats.lomax(3)),
        ("power", (3,), stats.powerlaw(3)),
        ("gamma", (2, 3), stats.gamma(2, 0, 3)),
        ("chisquare", (3,), stats.chi2(3)),
        ("beta", (2, 3), stats.beta(2, 3)),
    ],
)
def test_samples_follow_their_distribution(name, parameters, truth):
    draw, (*others, last) = getattr(np.random, name), parameters
    for samples in (draw(*parameters, size=2000), draw(*others, np.array([last] * 2000))):
        assert (samples.shape, samples.dtype) == ((2000,), onp.float32)
        assert stats.kstest(samples.asnumpy(), truth.cdf).pvalue > 1e-3
    assert draw(*parameters).shape == ()
    assert draw(*parameters, size=(0, 2)).shape == (0, 2)


@pytest.mark.parametrize(
    "name",
    ["normal", "lognormal", "logistic", "gumbel", "exponential", "rayleigh", "weibull", "pareto"],
)
def test_gradients_are_those_of_the_samples_for_a_fixed_seed(name):
    def total(*parameters):
        mx.random.seed(5)
        return getattr(np.random, name)(*parameters, size=(4, 2)).sum(0)

    count = 2 if name in ("normal", "lognormal", "logistic", "gumbel") else 1
    parameters = [np.array([1.5, 2]) for _ in range(count)]
    for x in parameters:
        x.attach_grad()
    with mx.autograd.record():
        result = total(*parameters)
    result.backward()
    for x in parameters:
        up, down = (total(*[y + step * (y is x) for y in parameters]) for step in (0.01, -0.01))
        onp.testing.assert_allclose(x.grad.asnumpy(), (up - down).asnumpy() / 0.02, 5e-3, 1e-3)


def test_multivariate_normal_has_the_covariance():
    cov = [[2, 0.8], [0.8, 1]]
    samples = np.random.multivariate_normal(np.array([1, -1]), np.array(cov), 5000).asnumpy()
    onp.testing.assert_allclose(samples.mean(0), [1, -1], atol=0.1)
    onp.testing.assert_allclose(onp.cov(samples.T), cov, atol=0.15)


def test_discrete_draws():
    assert set(np.random.randint(2, 5, 200).tolist()) == {2, 3, 4}
    assert sorted(np.random.choice(6, 6, replace=False).tolist()) == list(range(6))
    assert set(np.random.choice(np.array([7, 8, 9]), 99, p=[0.5, 0, 0.5]).tolist()) == {7, 9}
    counts = np.random.multinomial(1000, [0.2, 0.8], 3).asnumpy()
    assert counts.sum(1).tolist() == [1000] * 3
    onp.testing.assert_allclose(counts[:, 0], 200, atol=60)
    assert np.random.multinomial(3, [], 2).shape == (2, 0)
    assert npx.random.bernoulli(logit=np.array([-50, 50])).tolist() == [0, 1]
    assert npx.random.normal_n(np.array([0, 1]), 1, batch_shape=(3,)).shape == (3, 2)


def test_shuffle_moves_whole_rows_in_place():
    rows = onp.arange(40).reshape(20, 2).tolist()
    x = np.array(rows)
    np.random.shuffle(x)
    assert x.tolist() != rows and sorted(x.tolist()) == rows


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.random.normal(0, -1),
        lambda: np.random.gamma(np.array([1, -1])),
        lambda: np.random.uniform(np.array([0, 0, 0]), 1, size=2),
        lambda: np.random.choice(3, 4, replace=False),
        lambda: np.random.multinomial(1, [0.7, 0.7, 0]),
        lambda: npx.random.bernoulli(1.5),
    ],
)
def test_parameters_outside_the_domain_are_refused(call):
    with pytest.raises(ValueError):
        call().asnumpy()
