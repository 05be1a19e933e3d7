"""Candidate sampling, for sampled softmax."""

from mxnet import ndarray
from mxnet._operators.zipfian import sample_zipfian
from mxnet.context import Context, current_context
from mxnet.ndarray.dense import NDArray

__all__ = ["rand_zipfian"]


def rand_zipfian(
    true_classes: NDArray, num_sampled: int, range_max: int, ctx: Context | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Classes drawn with replacement, then the expected counts of the true and of the drawn ones.

    Class c below `range_max` has the probability log((c + 2) / (c + 1)) / log(range_max + 1).
    """
    ctx = ctx or current_context()
    return sample_zipfian(ndarray, true_classes.as_in_context(ctx), num_sampled, range_max, ctx=ctx)
