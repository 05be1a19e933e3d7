"""`rand_zipfian`, for arrays and symbols alike."""

import math
from typing import Any

from remx.core.errors import MXNetValueError


def sample_zipfian(
    F: Any, true_classes: Any, num_sampled: int, range_max: int, **place: Any
) -> tuple[Any, Any, Any]:
    """`F` is `nd` or `sym`, and `place` may hold a context."""
    if num_sampled < 1 or range_max < 1:
        raise MXNetValueError("rand_zipfian: num_sampled and range_max must be positive")
    span = math.log1p(range_max)

    def expected_count(classes: Any) -> Any:
        return F.log1p(1 / (classes.astype("float64") + 1)) * (num_sampled / span)

    exponents = F.random.uniform(0, span, shape=(num_sampled,), dtype="float64", **place)
    drawn = F.clip(F.expm1(exponents), 0, range_max - 1).astype("int64")
    return drawn, expected_count(true_classes), expected_count(drawn)
