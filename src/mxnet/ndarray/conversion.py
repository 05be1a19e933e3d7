"""Python and NumPy data as the engine's values."""

from typing import Any

import numpy as np

from remx.core.dtypes import DType
from remx.core.errors import MXNetTypeError
from remx.core.memory import row_major_copy
from remx.core.quiet import quietly
from remx.core.tensor import Tensor


def tensor_from(source: Any, dtype: DType) -> Tensor:
    """A copy of a number, nested sequences or anything with `__array__`. Integers wrap around."""
    try:
        array = np.asarray(source)
        if source is None or array.dtype.kind in "cmM":
            raise TypeError("its elements are not real numbers")
        return Tensor.adopt(quietly(row_major_copy, array, dtype))
    except (TypeError, ValueError, OverflowError) as error:
        raise MXNetTypeError(
            f"this {type(source).__name__} cannot be made an array of {dtype}: {error}"
        ) from None
