"""NDArray and the functions on dense arrays, gathered from the files that define them."""

import numpy as np

from mxnet.ndarray.arithmetic import (
    add,
    divide,
    equal,
    greater,
    greater_equal,
    lesser,
    lesser_equal,
    logical_and,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modulo,
    multiply,
    not_equal,
    power,
    subtract,
    true_divide,
)
from mxnet.ndarray.creation import arange, array, empty, eye, full, linspace, ones, zeros
from mxnet.ndarray.dense import NDArray
from mxnet.ndarray.dlpack import from_dlpack, from_numpy, to_dlpack_for_read, to_dlpack_for_write
from mxnet.ndarray.functions import (
    all_finite,
    concatenate,
    histogram,
    moveaxis,
    multi_all_finite,
    onehot_encode,
    split_v2,
    waitall,
)
from remx.core.dtypes import NAMES

__all__ = [
    "NDArray",
    "add",
    "all_finite",
    "arange",
    "array",
    "concatenate",
    "divide",
    "empty",
    "equal",
    "eye",
    "from_dlpack",
    "from_numpy",
    "full",
    "greater",
    "greater_equal",
    "histogram",
    "lesser",
    "lesser_equal",
    "linspace",
    "logical_and",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "modulo",
    "moveaxis",
    "multi_all_finite",
    "multiply",
    "not_equal",
    "onehot_encode",
    "ones",
    "power",
    "split_v2",
    "subtract",
    "to_dlpack_for_read",
    "to_dlpack_for_write",
    "true_divide",
    "waitall",
    "zeros",
]

# The numbers that MXNet's files and attributes use, which programs look up here.
_DTYPE_MX_TO_NP = {-1: None} | {flag: np.dtype(name).type for flag, name in enumerate(NAMES[:-1])}
_DTYPE_NP_TO_MX = {dtype: flag for flag, dtype in _DTYPE_MX_TO_NP.items()}
_STORAGE_TYPE_ID_TO_STR = dict(enumerate(("undefined", "default", "row_sparse", "csr"), -1))
_STORAGE_TYPE_STR_TO_ID = {stype: number for number, stype in _STORAGE_TYPE_ID_TO_STR.items()}
_GRAD_REQ_MAP = {"null": 0, "write": 1, "add": 3}
# The built-in, for programs in which the operator `slice` hides it.
py_slice = slice
