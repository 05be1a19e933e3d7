"""Candidate sampling, for sampled softmax."""

from mxnet import symbol
from mxnet._operators.zipfian import sample_zipfian
from mxnet.symbol.core import Symbol

__all__ = ["rand_zipfian"]


def rand_zipfian(
    true_classes: Symbol, num_sampled: int, range_max: int
) -> tuple[Symbol, Symbol, Symbol]:
    """Classes drawn with replacement, then the expected counts of the true and of the drawn ones.

    Class c below `range_max` has the probability log((c + 2) / (c + 1)) / log(range_max + 1).
    """
    return sample_zipfian(symbol, true_classes, num_sampled, range_max)
