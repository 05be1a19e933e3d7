"""The element types that arrays may have, and the numbers that files know them by."""

from typing import Any

import numpy as np

from remx.core.errors import MXNetError, MXNetTypeError

DType = np.dtype[Any]

float16, float32, float64 = np.dtype("float16"), np.dtype("float32"), np.dtype("float64")
uint8, int8, int32, int64 = (
    np.dtype("uint8"),
    np.dtype("int8"),
    np.dtype("int32"),
    np.dtype("int64"),
)
bool_, int16, uint64 = np.dtype("bool"), np.dtype("int16"), np.dtype("uint64")

# A name's position is its flag in .params files and in `__dtype__` attributes.
NAMES = (
    *("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"),
    *("int16", "uint16", "uint32", "uint64", "bfloat16"),
)
_BFLOAT16_STRUCTURE = np.dtype([("bfloat16", np.uint16)])
_NATIVE = {np.dtype(name): np.dtype(name) for name in NAMES[:-1]}


def bfloat16() -> DType:
    try:
        import ml_dtypes
    except ModuleNotFoundError:
        advice = "`pip install ml_dtypes` brings it; on musl Linux that needs a C++ compiler"
        raise MXNetError(f"bfloat16 needs the package ml_dtypes. {advice}") from None
    return np.dtype(ml_dtypes.bfloat16)


def as_dtype(spelling: Any) -> DType:
    """The dtype that a name, a NumPy type or a Python type stands for."""
    if isinstance(spelling, str) and spelling == "bfloat16":
        return bfloat16()
    try:
        dtype = np.dtype(spelling)
    except (TypeError, ValueError, SyntaxError):  # NumPy parses a string with commas
        raise MXNetTypeError(
            f"{spelling!r} is not a dtype; use one of {', '.join(NAMES)}"
        ) from None
    native = _NATIVE.get(dtype if dtype.isnative else dtype.newbyteorder())
    if native is not None:
        return native
    # MXNet programs spell bfloat16 as a structured dtype with one field of that name.
    if dtype.name == "bfloat16" or dtype.names == ("bfloat16",):
        return bfloat16()
    raise MXNetTypeError(f"arrays cannot hold {dtype}; use one of {', '.join(NAMES)}")


def user_dtype(dtype: DType) -> Any:
    """What MXNet programs compare a `dtype` with: a scalar class, or for bfloat16 a structure."""
    return dtype.type if dtype.kind != "V" else _BFLOAT16_STRUCTURE


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_floating(dtype: DType) -> bool:
    return dtype.kind not in "iub"


def working_dtype(dtype: DType) -> DType:
    """What to compute in: 16-bit floats are too narrow to accumulate."""
    return float32 if dtype.itemsize == 2 and is_floating(dtype) else dtype


def largest_finite(dtype: DType) -> float:
    return (2 - 2.0**-7) * 2.0**127 if is_bfloat16(dtype) else float(np.finfo(dtype).max)


def dtype_flag(dtype: DType) -> int:
    return NAMES.index(dtype.name)


def dtype_from_flag(flag: int) -> DType:
    if not 0 <= flag < len(NAMES):
        raise MXNetTypeError(f"{flag} is not a dtype flag")
    return as_dtype(NAMES[flag])
