"""Statistical tests of a generator: a function from a count to that many samples."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Generator = Callable[[int], Any]


def gen_buckets_probs_with_ppf(
    ppf: Callable[[float], float], nbuckets: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Equally likely intervals of the distribution with this quantile function, and their chances."""
    edges = [ppf(i / nbuckets) for i in range(nbuckets + 1)]
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def _samples(generator: Generator, count: int) -> np.ndarray:
    return np.asarray(generator(count), np.float64).ravel()


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the samples' mean is within three standard errors of `mu`."""
    return bool(abs(_samples(generator, nsamples).mean() - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the samples' variance is within three of a normal sample's standard errors."""
    error = sigma**2 * math.sqrt(2 / (nsamples - 1))
    return bool(abs(_samples(generator, nsamples).var(ddof=1) - sigma**2) < 3 * error)


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, np.ndarray, np.ndarray]:
    """Pearson's p-value, and the counts seen and expected. A bucket is a value or (low, high)."""
    from scipy.stats import chi2

    if len(buckets) != len(probs):
        raise ValueError(f"there are {len(buckets)} buckets, but {len(probs)} probabilities")
    samples = np.sort(_samples(generator, nsamples))
    limits = np.asarray(buckets, np.float64)
    if limits.ndim == 2:
        seen = np.searchsorted(samples, limits[:, 1]) - np.searchsorted(samples, limits[:, 0])
    else:
        seen = np.searchsorted(samples, limits, "right") - np.searchsorted(samples, limits)
    expected = nsamples * np.asarray(probs, np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.where(seen == expected, 0, (seen - expected) ** 2 / expected)
    return float(chi2.sf(terms.sum(), len(buckets) - 1)), seen, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Assert that the share `success_rate` of `nrepeat` chi-square tests have p above `alpha`."""
    trials = [chi_square_check(generator, buckets, probs, nsamples) for _ in range(nrepeat)]
    p_values = [p for p, _, _ in trials]
    if sum(p > alpha for p in p_values) < nrepeat * success_rate:
        _, seen, expected = trials[-1]
        raise AssertionError(
            f"the samples do not follow the distribution: p is {p_values}; "
            f"the last trial counted {seen} in the buckets {buckets}, instead of {expected}"
        )
    return p_values
