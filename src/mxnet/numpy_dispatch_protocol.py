"""Which of NumPy's functions, given `mx.np` arrays, run those of `mx.np`."""

from typing import TypeVar

from mxnet._numpy.interop import FUNCTIONS as _NUMPY_ARRAY_FUNCTION_LIST  # noqa: F401
from mxnet._numpy.interop import UFUNCS as _NUMPY_ARRAY_UFUNC_LIST  # noqa: F401

T = TypeVar("T")


def with_array_function_protocol(func: T) -> T:
    """Marks code that needs NumPy's dispatch, which every supported release of NumPy has."""
    return func


with_array_ufunc_protocol = with_array_function_protocol
