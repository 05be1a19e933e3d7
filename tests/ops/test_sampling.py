"""Random operators against the distributions that they name."""

import numpy as np
import pytest
from ops.harness import assert_close, call
from scipy import stats

from remx.ops.random.sampling import generator

COUNT = 20_000
DISTRIBUTIONS = [
    ("uniform", {"low": -1, "high": 3}, stats.uniform(-1, 4)),
    ("normal", {"loc": 1, "scale": 2}, stats.norm(1, 2)),
    ("gamma", {"alpha": 0.7, "beta": 3}, stats.gamma(0.7, scale=3)),
    ("exponential", {"lam": 4}, stats.expon(scale=0.25)),
    ("poisson", {"lam": 3}, stats.poisson(3)),
    ("negative_binomial", {"k": 3, "p": 0.4}, stats.nbinom(3, 0.4)),
    ("generalized_negative_binomial", {"mu": 2, "alpha": 0.5}, stats.nbinom(2, 0.5)),
    ("generalized_negative_binomial", {"mu": 2, "alpha": 0}, stats.poisson(2)),
]


@pytest.mark.parametrize(
    "name, parameters, exact", DISTRIBUTIONS, ids=[d[0] for d in DISTRIBUTIONS]
)
def test_every_form_follows_its_distribution(name, parameters, exact):
    points = exact.ppf(np.linspace(0.05, 0.95, 10))
    for values in (
        call(f"_random_{name}", shape=COUNT, **parameters),
        call(f"_random_{name}_like", np.zeros(COUNT), **parameters),
        call(f"_sample_{name}", *([0.9, p] for p in parameters.values()), shape=COUNT)[1],
    ):
        assert_close((values[:, None] <= points).mean(0), exact.cdf(points), 0.015)


def test_rounding_never_reaches_the_upper_end():
    assert call("_random_uniform", shape=COUNT, dtype="float16").max() < 1


def test_integers_cover_their_range():
    assert set(call("_random_randint", low=-2, high=3, shape=200)) == {-2, -1, 0, 1, 2}


def test_multinomial_frequencies_and_likelihoods():
    rows = np.array([[0, 0.2, 0, 0.5, 0.3, 0], [0.5, 0, 0, 0, 0, 0.5]])
    drawn, likelihood = call("_sample_multinomial", rows, shape=COUNT, get_prob=True)
    assert_close([np.bincount(row, minlength=6) / COUNT for row in drawn], rows, 0.015)
    assert_close(np.exp(likelihood), np.take_along_axis(rows, drawn, 1))
    assert np.isfinite(likelihood).all()


def test_shuffle_moves_whole_rows():
    rows = np.arange(60).reshape(20, 3)
    shuffled = call("shuffle", rows).tolist()
    assert shuffled != rows.tolist() == sorted(shuffled)


def test_both_words_of_the_seed_matter():
    seeds = [(0, 0), (0, 1), (1, 0), (2**32, 0), (0, 0)]
    assert len({generator(np.array(seed, np.uint64)).random() for seed in seeds}) == 4
